"""Small files that would take far more memory or time than any job needs."""

import gzip
import json
import sys

import pyarrow.parquet as pq
import pytest

import dtk
from tests.support import python, texts

TREE = "(S (V go))"
ROW = json.dumps({"tree": TREE})
WORD = "1\tGo\t_\tVERB\t_\t_\t0\troot\t_\t_\n\n"


def gzipped(start, filler):
    """Four gigabytes of the filler, in one gzip member after another."""
    return gzip.compress(start.encode()) + gzip.compress(filler.encode() * (1 << 24)) * 256


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")
@pytest.mark.parametrize(
    ("name", "start", "filler", "cause"),
    [
        ("t.gz", "", " ", "white space above the limit"),
        ("t.mrg.gz", TREE, "\n", "white space above the limit"),
        ("t.conllu.gz", WORD, "\n", "white space above the limit"),
        ("t.json.gz", "[\n", " ", "white space above the limit"),
        ("t.mrg.gz", f"{TREE}\n(S ", "a", "longer than the limit"),
        ("t.mrg.gz", f"{TREE}\n# ", "a", "longer than the limit"),
        ("t.csv.gz", f"id,tree\n1,{TREE}\n", "a", "row is longer than"),
        ("t.jsonl.gz", f'{ROW}\n{{"tree": "', "a", "row is longer than"),
        ("t.json.gz", '[\n{"tree": "', "a", "100 times its size"),
    ],
)
def test_a_file_that_unpacks_to_gigabytes_is_refused(write, name, start, filler, cause):
    program = """
        import resource, sys, dtk
        resource.setrlimit(resource.RLIMIT_AS, (1200 << 20,) * 2)
        try:
            dtk.read(sys.argv[1], threads=1)
        except dtk.InputError as error:
            print(error)
    """
    assert cause in python(program, write(name, gzipped(start, filler)), OPENBLAS_NUM_THREADS="1")


def test_much_white_space_within_the_limit_keeps_the_lines(write):
    trees = dtk.read(write("t.mrg", "(S\n (V go))" + "\n" * 3_000_000 + TREE))
    assert trees.columns["line"] == [1, 3_000_002]


def test_a_new_name_in_each_row_is_refused(write):
    lines = [json.dumps({"tree": TREE, f"key{i}": 1}) for i in range(1100)]
    assert len(dtk.read(write("t.jsonl", "\n".join(lines[:1001]))).columns) == 2 + 1001
    with pytest.raises(dtk.InputError, match=r"line 1002: .*'key1001', and the limit is 1,000"):
        dtk.read(write("t.jsonl", "\n".join(lines)))
    trees = dtk.read(write("t.conllu", "".join(f"# key{i} = 1\n{WORD}" for i in range(1100))))
    with pytest.raises(dtk.InputError, match=r"t.conllu: in its comments, .*limit is 1,000"):
        _ = trees.columns


@pytest.mark.parametrize("name", ["t.jsonl", "t.json", "t"])
@pytest.mark.parametrize("parser", [None, "spacy"])
def test_json_lines_with_a_first_line_of_ten_megabytes(write, parsed, name, parser):
    first = json.dumps({"tree": TREE, "data": [{"a": 1}], "notes": "é " * 4_000_000})
    assert texts(dtk.read(write(name, f"{first}\n{ROW}\n"), parser=parser)) == [TREE] * 2
    assert texts(dtk.read(write(name, first), parser=parser)) == [TREE]


def test_a_new_key_in_each_cell_is_stored_as_json(run, write):
    cells = [{"in": [{f"key{i}": 1}]} for i in range(1100)]
    write("t.jsonl", "\n".join(json.dumps({"tree": TREE, "about": cell}) for cell in cells))
    assert run("encode", "t.jsonl", "--dim", 8, "-o", "t.parquet")[0] == 0
    assert list(map(json.loads, pq.read_table("t.parquet")["about"].to_pylist())) == cells
