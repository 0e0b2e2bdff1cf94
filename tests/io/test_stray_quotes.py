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
    "title,text": "Title of {label},{text}",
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
        "Pros:\nBattery,screen and size",
        "One\n\nTwo\n\n1,2,3\n\nFour",
    ],
)
def test_prose_of_several_lines_is_one_cell(write, text, text_first, label):
    rows = [["label", "text"], [label, '"It broke"'], [label, f'"{text}"']]
    path = write(
        "t.csv", "".join(",".join(row[::-1] if text_first else row) + "\n" for row in rows)
    )
    assert parse_texts(path) == ["It broke", " ".join(text.split())]


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_real_reviews_with_their_line_breaks(data, tmp_path):
    with open(data / "texts/yelp-b.csv", newline="", encoding="utf-8") as file:
        rows = [[x.replace("\\n", "\n") for x in row] for row in csv.reader(file)][1:]
    for order in (1, -1):
        with open(tmp_path / "t.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(row[::order] for row in rows)
        assert len(parse_texts(tmp_path / "t.csv", header=False)) == len(rows)
