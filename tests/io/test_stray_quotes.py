"""A stray quotation mark that swallows rows is an error, and a cell of several lines is not."""

import csv
import itertools

import pytest

import dtk
from tests.io.test_tables import parse_texts

TEXTS = ["It broke", '"Great phone', "Too slow", "Works well", 'The screen is 6"', "So so"]
LAYOUTS = {
    "label,text": "{label},{text}",
    "text,label": "{text},{label}",
    "id,text,stars": "r{row}, {text}, {stars}",
    "id;label;text": "{row};{label};{text}",
    "text,label,tree": "{text},{label},{tree}",
}


def table(header, texts):
    labels = itertools.cycle(["pos", "neg", "mixed"])
    return f"{header}\n" + "".join(
        LAYOUTS[header].format(row=row, text=text, label=label, stars=row % 2, tree=tree) + "\n"
        for row, (text, label) in enumerate(zip(texts, labels, strict=False))
        for tree in ["" if text == TEXTS[1] else "(S (V go))"]
    )


@pytest.mark.parametrize("above", [0, 3000])
@pytest.mark.parametrize("header", LAYOUTS)
def test_swallowed_rows_are_an_error(write, header, above):
    path = write("t.csv", table(header, ["It is fine"] * above + TEXTS))
    cause = f"line {above + 3}: a quotation mark .* to line {above + 6}, .*--multiline"
    with pytest.raises(dtk.InputError, match=cause):
        dtk.read(path, on_error="zero") if "tree" in header else parse_texts(path)


def test_two_rows_in_one_and_the_flag_that_allows_it(write, parsed):
    path = write("t.csv", 'label,text\npos,"Great phone\nneg,The screen is 6"\n')
    with pytest.raises(dtk.InputError, match="line 2: a quotation mark"):
        dtk.read(path, parser="spacy")
    assert len(dtk.read(path, parser="spacy", multiline=True)) == 1
    assert parsed == ["Great phone neg,The screen is 6"]


@pytest.mark.parametrize("label", ["pos", "1"])
@pytest.mark.parametrize("text_first", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "Great phone.\nWell, it broke",
        "It was cheap, really\nand it broke, too",
        "The price:\n1,000 dollars",
        "It was $1,200\nToo much",
        "Dear Sir,\nthanks",
        'Would I go back?\npos,as they say, ""never""',
        "Pros:\nBattery,screen and size",
        "One\n\nTwo\n\n1,2,3\n\nFour",
    ],
)
def test_prose_of_several_lines_is_one_cell(write, text, text_first, label):
    rows = [["label", "text"], [label, '"It broke"'], [label, f'"{text}"']]
    path = write(
        "t.csv", "".join(",".join(row[::-1] if text_first else row) + "\n" for row in rows)
    )
    assert parse_texts(path) == ["It broke", " ".join(text.replace('""', '"').split())]


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_real_reviews_with_their_line_breaks(data, tmp_path):
    with open(data / "texts/yelp-b.csv", newline="", encoding="utf-8") as file:
        rows = [[x.replace("\\n", "\n") for x in row] for row in csv.reader(file)][1:]
    titled = [[" ".join(row[-1].split()[:3]), row[-1]] for row in rows]
    unlabelled = [["", row[-1]] for row in rows]
    for cells, order in itertools.product([rows, titled, unlabelled], (1, -1)):
        with open(tmp_path / "t.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(row[::order] for row in cells)
        assert len(parse_texts(tmp_path / "t.csv", header=False)) == len(rows)


@pytest.mark.parametrize(
    "rows",
    [
        "pos,a b,x\n" * 1100 + 'neg,"Great phone,x\nneg,bad,x\nneg,The screen is 6",x\n',
        'pos,Great phone,by Ann\npos,Good screen,"\nneg,Bad battery,"\n',
        'pos,Great phone,x\n",Good screen,y\n",Fine too,z\n',
    ],
    ids=["a class that comes late", "ditto marks last", "ditto marks first"],
)
def test_other_rows_that_were_swallowed(write, rows):
    with pytest.raises(dtk.InputError, match="over lines that look like rows"):
        parse_texts(write("t.csv", "label,text,note\n" + rows))


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_a_tab_in_a_quoted_cell_of_tsv(write, parsed):
    path = write("t.tsv", 'label\ttext\nspam\t"Dear Bob,\n\tRegards"\nham\tBad\n')
    with pytest.raises(dtk.InputError, match=r"line 3: .*--multiline"):
        dtk.read(path, parser="spacy")
    assert dtk.read(path, parser="spacy", multiline=True).columns["label"] == ["spam", "ham"]
    assert parsed == ["Dear Bob, Regards", "Bad"]
