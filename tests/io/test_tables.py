"""One table reads alike as trees and as raw text, however it was saved."""

import csv
import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dtk
from dtk import _core
from dtk.io.options import Options
from dtk.io.reading import read_inputs
from tests.support import cases, texts

pytestmark = pytest.mark.filterwarnings("ignore::dtk.InputWarning")

TEXTS = ['The "soup" was good; hot, too', "A café | a bar", "=1+1 is\nno formula", "We left"]
TREES = ["(S (N soup) (, ,))", "(S (N café) (: ;))", '(S (N sum) (`` "))', "(S (V left))"]
FRAME = pd.DataFrame({"label": ["1", "0", "1", "0"], "text": TEXTS, "tree": TREES})


def csv_bytes(frame, above="", encoding="utf-8", **options):
    return (above + frame.to_csv(index=False, **options)).encode(encoding)


def workbook(frame, **options):
    file = io.BytesIO()
    frame.astype({"label": int}).to_excel(file, index=False, **options)
    return file.getvalue()


SAVED = {
    "plain.csv": csv_bytes,
    "excel.csv": lambda x: csv_bytes(x, encoding="utf-8-sig", lineterminator="\r\n"),
    "european.csv": lambda x: csv_bytes(x, "sep=;\n", sep=";"),
    "bars.csv": lambda x: csv_bytes(x, sep="|"),
    "quoted.csv": lambda x: csv_bytes(x, quoting=csv.QUOTE_ALL),
    "titled.csv": lambda x: csv_bytes(x, "Reviews export,\n,\n"),
    "joined.csv": lambda x: csv_bytes(x[:2]) + csv_bytes(x[2:], encoding="utf-8-sig"),
    "commas.tsv": csv_bytes,
    "unicode.txt": lambda x: csv_bytes(x, encoding="utf-16", sep="\t", lineterminator="\r\n"),
    "plain.xlsx": workbook,
    "offset.xlsx": lambda x: workbook(x, startrow=3, startcol=2),
    "lines.jsonl": lambda x: x.to_json(orient="records", lines=True),
    "array.json": lambda x: x.to_json(orient="records"),
    "indented.json": lambda x: x.to_json(orient="records", indent=2),
    "columns.json": lambda x: x.to_json(),
    "split.json": lambda x: x.to_json(orient="split"),
    "wrapped.json": lambda x: json.dumps({"data": x.to_dict("records")}, indent=1),
    "index.json": lambda x: x.to_json(orient="index"),
    "lists.json": lambda x: json.dumps(x.to_dict("list")),
    "plain.parquet": lambda x: x.to_parquet(),
}


def parse_texts(path, header=None):
    options = Options(header=header, wants_trees=False, assumes_text=True)
    return read_inputs([str(path)], options)._texts


@pytest.mark.parametrize("name", SAVED)
def test_a_table_gives_the_same_rows_however_it_is_saved(name, write):
    with_trees = write(name, SAVED[name](FRAME))
    trees = dtk.read(with_trees)
    assert texts(trees) == TREES
    assert {x: trees.columns[x] for x in ("label", "text")} == FRAME[["label", "text"]].to_dict(
        "list"
    )
    raw = write(f"raw-{name}", SAVED[name](FRAME.drop(columns="tree")))
    assert parse_texts(raw) == [" ".join(text.split()) for text in TEXTS]
    # This is how train, predict and senteval read, with or without trees.
    for path in (with_trees, raw):
        found = read_inputs([str(path)], Options(wants_trees=False))
        assert [(row["label"], row["text"]) for row in found._cells] == list(
            zip("1010", TEXTS, strict=True)
        )
        assert found._is_raw == (path == raw)


DOUBTFUL = [
    "no header, and the first label is missing",
    "no header, and the first label is a usual column name",
    "a survey's questions as the header",
]


@pytest.mark.parametrize("case", cases("texts.jsonl"), ids=lambda case: case["name"])
def test_the_reported_tables_of_text(case, write):
    path, header = write("input" + case["suffix"], case["text"]), None
    if case["name"] in DOUBTFUL:
        with pytest.raises(dtk.InputError, match=f"line 1: .*--{case['or_error']}"):
            parse_texts(path)
        header = "no header" not in case["name"]
    assert parse_texts(path, header) == case["texts"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("t.txt", "Well, it was good\nNo, it was not\n", ["Well, it was good", "No, it was not"]),
        ("t.txt", "1\tIt was good\n0\tIt was not\n", ["It was good", "It was not"]),
        ("t.csv", "text\nGood; hot\nBad; cold\n", ["Good; hot", "Bad; cold"]),
        ("t.tsv", "sentence\nGood, hot\nBad, cold\n", ["Good, hot", "Bad, cold"]),
        ("t.csv", "label, text\n1, It was good\n", ["It was good"]),
        ("t.csv", ",0,1\n0,pos,It was good\n1,neg,It was not\n", ["It was good", "It was not"]),
        ("t.csv", "My reviews,\n1,It was good\n0,It was not\n", ["It was good", "It was not"]),
        (
            "t.csv",
            ",It was good.\n0,It was not\n1,So so\n",
            ["It was good.", "It was not", "So so"],
        ),
        (
            "t.md",
            "```\n|label|text|\n|---|---|\n|1|It was good|\n|0|No|\n```\n",
            ["It was good", "No"],
        ),
        ("t.txt", "So, we left.\nOk, good question\n", ["So, we left.", "Ok, good question"]),
        ("t.txt", "It is 1,000 m.\nWe saw 2,500 owls.\n", ["It is 1,000 m.", "We saw 2,500 owls."]),
        ("t.json", '[["pos", "It was good"], [0, "So so"]]', ["It was good", "So so"]),
        ("t.tsv", f"1\tWe left.\t{TREES[3]}\n", ["We left."]),
        ("t.json", '["It was good", "It was not"]', ["It was good", "It was not"]),
    ],
)
def test_other_tables_of_text(name, text, expected, write):
    assert parse_texts(write(name, text)) == expected


CELLS = st.text('a,;"\n é', max_size=5).map(lambda cell: "x" + cell)


@given(rows=st.lists(st.lists(CELLS, min_size=1, max_size=3)), quoting=st.sampled_from([0, 1]))
def test_the_core_splits_what_the_csv_module_writes(rows, quoting):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=quoting).writerows(rows)
    found = _core.split_rows(text.getvalue().encode(), 1, True, _core.Dialect(",", 3, -1))
    assert [cells for _, cells, _, _ in found.rows()] == rows


@pytest.mark.parametrize("remark", ["(It was her treat)", "Yes; (see (Smith 2000))"])
@pytest.mark.parametrize("rows", [3, 400])
def test_a_remark_on_its_own_line_in_a_long_cell_is_no_tree(write, remark, rows):
    texts = [f"We came at {row}.\n\nThe soup, alas, was cold." for row in range(rows)]
    texts[1] = f"We came early.\n\n{remark}\n\nIt was good."
    path = write("reviews.csv", "label,sentence\r\n" + "".join(f'1,"{x}"\r\n' for x in texts))
    assert parse_texts(path) == [" ".join(text.split()) for text in texts]
