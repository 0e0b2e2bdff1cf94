"""The bytes of the tables that `parse`, `predict` and `explain` write."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dtk
from dtk.storage.writing import table_writer


def written(path, *rows):
    with table_writer(path, list(rows[0])) as write:
        for row in rows:
            write(row)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("value", "in_csv", "in_tsv"),
    [
        (None, "", ""),
        (" é ", '" é "', '" é "'),
        ("a,b", '"a,b"', "a,b"),
        ("a\tb", "a\tb", '"a\tb"'),
        ('a"b', '"a""b"', '"a""b"'),
        ("a\rb", '"a\rb"', '"a\rb"'),
        ("a\r\n", '"a\r\n"', '"a\r\n"'),
        ("a\0b\ud800", r"a\x00b\ud800", r"a\x00b\ud800"),
        (b"a\xff", r"a\xff", r"a\xff"),
        ([1, "é"], '"[1, ""é""]"', '"[1, ""é""]"'),
        (-1.5, "-1.5", "-1.5"),
        (" =1+1", "' =1+1", "' =1+1"),
        ("'+", "''+", "''+"),
        ("'tis", "'tis", "'tis"),
        ([float("nan")], "[null]", "[null]"),
        ("@a,b", '"\'@a,b"', "'@a,b"),
    ],
)
def test_a_cell(tmp_path, value, in_csv, in_tsv):
    row = {"x": value, "y": 1}
    assert written(tmp_path / "t.csv", row) == f"x,y\n{in_csv},1\n".encode()
    assert written(tmp_path / "t.tsv", row) == f"x\ty\n{in_tsv}\t1\n".encode()


@given(st.lists(st.text("a ,\"'\\\r\n\x0b\u2028", max_size=5), min_size=1, max_size=3))
def test_any_row_reads_back(tmp_path, cells):
    row = {f"c{i}": cell for i, cell in enumerate(cells)}
    for name, separator in (("t.csv", ","), ("t.tsv", "\t")):
        written(tmp_path / name, row, row)
        with open(tmp_path / name, newline="", encoding="utf-8") as file:
            assert list(csv.DictReader(file, delimiter=separator)) == [row, row]


def test_tabs_that_would_make_rows_of_a_cell_get_one_note(tmp_path):
    row = {"x": "a", "y": "b\nc\td"}
    with pytest.warns(dtk.InputWarning, match="became spaces") as notes:
        assert written(tmp_path / "t.tsv", row, row) == b"x\ty\n" + b'a\t"b\nc d"\n' * 2
    assert len(notes) == 1


CELLS = st.text("a1 ,;'\"+-=@#\n", max_size=5)


@given(rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4))
@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.jsonl"])
def test_dtk_reads_its_own_tables_back_unchanged(tmp_path, name, rows):
    tree = "(S (N Owls) (, ,))"
    written(tmp_path / name, *({"+label": a, "text": b, "tree": tree} for a, b in rows))
    found = dtk.read(tmp_path / name).columns
    assert list(zip(found["+label"], found["text"], strict=True)) == rows


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_labels_survive_parsing_twice(run, write, stand_in, name):
    labels = ["+", "-", "'+", "=x", "@y", "-1", "'tis"]
    write("in.csv", "label,text\n" + "".join(f"{label},Owls nap\n" for label in labels))
    assert run("parse", "in.csv", "-o", name, *stand_in)[0] == 0
    assert run("parse", name, "--tree-column", "new", "-o", f"again-{name}", *stand_in)[0] == 0
    assert dtk.read(name).columns["label"] == labels
    assert dtk.read(f"again-{name}", column="new").columns["label"] == labels


def test_the_apostrophes_of_another_programs_table_stay(write):
    path = write("t.csv", "label,tree\n+,(S (V go))\n'+,(S (V go))\n")
    assert dtk.read(path).columns["label"] == ["+", "'+"]


def test_json_has_no_nan(tmp_path):
    row = {"a": float("nan"), "b": [1.5, {"c": -float("inf")}], "d": "NaN"}
    expected = b'{"a": null, "b": [1.5, {"c": "-Infinity"}], "d": "NaN"}\n'
    assert written(tmp_path / "t.jsonl", row) == expected
