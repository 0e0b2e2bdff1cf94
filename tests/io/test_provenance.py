"""Each row's file and line, and what its input carried."""

import pickle

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import dtk
from tests.support import texts

A, B, C = "(S (V go))", "(S (V wait))", "(S (V stop))"
WORD = "1\tGo\t_\tVERB\t_\t_\t0\troot\t_\t_\n"


@pytest.fixture
def files(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a, b.mrg", f"# a comment\n{A}\n\n(S\n  (V wait))\n")
    write("t.csv", f'label,tree\n"two\nlines",{C}\nno,{A}\n')
    write("u.conllu", f"# sent_id = s1\n# text = Go\n{WORD}\n{WORD}")
    return ["a, b.mrg", "t.csv", "u.conllu"]


EXPECTED = {
    "file": ["a, b.mrg"] * 2 + ["t.csv"] * 2 + ["u.conllu"] * 2,
    "line": [2, 4, 3, 4, 3, 5],
    "label": [None, None, "two\nlines", "no", None, None],
    "sent_id": [None] * 4 + ["s1", None],
    "text": [None] * 4 + ["Go", None],
}


def test_columns_survive_indexing_pickling_and_concatenation(files):
    trees, each = dtk.read(files), [dtk.read(file) for file in files]
    copies = [trees, pickle.loads(pickle.dumps(trees)), sum(each), dtk.read(each), dtk.read(trees)]
    for copy in [*copies, trees[:3] + trees[3:], dtk.read(trees, lowercase=True)]:
        assert copy.columns == EXPECTED
        for index in ([4, 2, 2, 0], slice(None, None, -2), np.arange(6) != 3):
            taken = pickle.loads(pickle.dumps(copy[index][::-1])).columns
            for name, values in EXPECTED.items():
                wanted = np.array(values, object)[index][::-1].tolist()
                assert taken.get(name, [None] * len(wanted)) == wanted
    assert texts(sum(each)) == texts(trees)


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_skipped_rows_take_their_cells_along_and_keep_their_numbers(write):
    trees = dtk.read(write("t.tsv", f"id\ttree\na\t{A}\nb\t(S (\nc\t{B}\n"), on_error="skip")
    assert (trees.columns["id"], trees.columns["line"]) == (["a", "c"], [2, 4])
    assert list((trees + trees).errors) == [1, 4]


def test_a_frame_gives_its_columns_and_no_file():
    frame = pd.DataFrame({"y": [1, 2], "tree": [A, B]}, index=[9, 3])
    assert dtk.read(frame).columns == {"file": [None] * 2, "line": [None] * 2, "y": [1, 2]}


def test_parquet_output_has_them(files, run):
    assert run("encode", *files, "--dim", 16, "-o", "out.parquet")[0] == 0
    assert pq.read_table("out.parquet").drop_columns("vector").to_pydict() == EXPECTED


def test_the_inputs_own_names_come_first(write, run):
    path = write("t.csv", f"line,tree\nTo be,{A}\n")
    run("encode", path, "--dim", 16, "-o", "out.parquet")
    for columns in (dtk.read(path).columns, pq.read_table("out.parquet").to_pydict()):
        assert (columns["line"], columns["dtk_line"]) == (["To be"], [2])


def test_a_column_that_cannot_be_pickled_does_not_stop_the_trees():
    trees = dtk.read(pd.DataFrame({"f": [lambda: 0], "y": [1], "tree": [A]}))
    with pytest.warns(dtk.InputWarning, match="left the column 'f' out"):
        assert list(pickle.loads(pickle.dumps(trees)).columns) == ["file", "line", "y"]
