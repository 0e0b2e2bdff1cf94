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
        (" é ", " é ", " é "),
        ("a,b", '"a,b"', "a,b"),
        ("a\tb", "a\tb", '"a\tb"'),
        ('a"b', '"a""b"', '"a""b"'),
        ("a\rb", '"a\rb"', '"a\rb"'),
        ("a\r\n", '"a\r\n"', '"a\r\n"'),
        ("a\0b\ud800", r"a\x00b\ud800", r"a\x00b\ud800"),
        (b"a\xff", r"a\xff", r"a\xff"),
        ([1, "é"], '"[1, ""é""]"', '"[1, ""é""]"'),
        (-1.5, "-1.5", "-1.5"),
        (" =1+1", "' =1+1", " =1+1"),
        ("@a,b", '"\'@a,b"', "@a,b"),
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


def test_tabs_in_cells_of_several_lines_get_one_note(tmp_path):
    row = {"x": "a\tb\nc"}
    with pytest.warns(dtk.InputWarning, match="became spaces") as notes:
        assert written(tmp_path / "t.tsv", row, row) == b'x\n"a b\nc"\n"a b\nc"\n'
    assert len(notes) == 1
