"""What `dtk parse` reads and writes beyond one table, and `dtk encode --parser`."""

import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster
from numpy.testing import assert_array_equal

import dtk
from dtk.io.parsing import Parsed
from tests.support import CASES, assert_close

TEXTS = "id,text\n" + "".join(f"{i},word {i} more\n" for i in range(300))
TEXTS += "a,unparsable\nb,\nc,one,too many\nd,The End\n"


def rows_of(path):
    if path.endswith("parquet"):
        return pq.read_table(path).to_pylist()
    header, *lines = (line.split("\t") for line in Path(path).read_text().splitlines())
    return [dict(zip(header, line, strict=True)) for line in lines]


@pytest.mark.parametrize(("output", "blank"), [("out.tsv", ""), ("out.parquet", None)])
def test_a_folder_gives_every_files_columns_and_its_name(run, write, stand_in, output, blank):
    write("in/a.csv", "file,text\nmine,a b\n")
    write("in/b.jsonl", '{"sentence": "c", "tree": "oak"}\n')
    assert "--tree-column" in run("parse", "in", *stand_in, "-o", output)[2]
    assert run("parse", "in", *stand_in, "-o", output, "--tree-column", "parse")[0] == 0
    names = ["file", "text", "sentence", "tree", "dtk_file", "parse"]
    assert [list(row.items()) for row in rows_of(output)] == [
        list(zip(names, cells, strict=True))
        for cells in (
            ["mine", "a b", blank, blank, "in/a.csv", "(S-1-3 (T-0 a b))"],
            [blank, blank, "c", "oak", "in/b.jsonl", "(S-1-1 (T-0 c))"],
        )
    ]


def test_a_document_is_one_row_with_its_file(run, write, stand_in):
    write("a.txt", "one\ntwo\n")
    assert run("parse", "a.txt", *stand_in, "--format", "document", "-o", "out.parquet")[0] == 0
    expected = {"text": "one\ntwo", "file": "a.txt", "tree": "(S-1-7 (T-0 one two))"}
    assert rows_of("out.parquet") == [expected]


@pytest.mark.parametrize("command", [["parse"], ["encode", "--dim", 8]])
def test_parquet_keeps_a_parquet_inputs_types(run, stand_in, monkeypatch, command):
    monkeypatch.setattr("dtk.storage.writing._GROUP_BYTES", 5000)
    texts = [f"text {i}" if i % 500 else "far too long" for i in range(1100)]
    numbers = pa.array(range(1100), pa.int16())
    table = pa.table({"n": numbers, "at": pa.array(range(1100), pa.timestamp("us")), "text": texts})
    pq.write_table(table, "in.parquet")
    flags = ["--max-chars", 10, "--on-error", "skip", "-o", "out.parquet"]
    assert run(*command, "in.parquet", *stand_in, *flags)[0] == 0
    assert pq.ParquetFile("out.parquet").num_row_groups > 1
    written = pq.read_table("out.parquet")
    assert written.select(table.column_names).equals(
        table.take([i for i in range(1100) if i % 500])
    )
    if command == ["parse"]:
        assert all(f" {row['text']})" in row["tree"] for row in written.to_pylist())


def test_a_column_of_mixed_types_becomes_json_text(run, write, stand_in):
    write("in.jsonl", '{"text": "a", "x": 1}\n{"text": "b", "x": "one"}\n')
    status, _, err = run("parse", "in.jsonl", *stand_in, "-o", "out.parquet")
    assert (status, "'x' has no one type" in err) == (0, True)
    assert [row["x"] for row in rows_of("out.parquet")] == ["1", "one"]
    assert list(rows_of("out.parquet")[0]) == ["text", "x", "tree"]


@pytest.mark.parametrize("output", ["out.tsv", "out.jsonl", "out.parquet"])
def test_crossing_arcs_keep_their_sentence_through_the_table(run, write, monkeypatch, output):
    crossing = "(root (nsubj (det (D A)) (N man) (acl (nsubj (P who)) (V sang))) (V came))"
    parses = [Parsed(crossing, None, [0, 1, 3, 4, 2]), Parsed("(root (V Go))")]
    monkeypatch.setattr("dtk.io.parsing.parse_texts", lambda *_: parses)
    assert run("parse", write("in.txt", "A man came who sang\nGo\n"), "-o", output)[0] == 0
    if output != "out.jsonl":
        assert [row["tree_word_order"] for row in rows_of(output)] == ["0 1 3 4 2", ""]
    assert [" ".join(tree.words) for tree in dtk.read(output)] == ["A man came who sang", "Go"]


@pytest.mark.parametrize("on_error", ["zero", "skip"])
def test_encoding_text_equals_parsing_and_then_encoding(run, write, stand_in, on_error):
    text = [write("in.csv", TEXTS).name, *stand_in, "--on-error", on_error]
    assert run("parse", *text, "-o", "trees.tsv")[0] == 0
    assert run("encode", "trees.tsv", "--lowercase", "--dim", 64, "-o", "two.npy")[0] == 0
    status, _, err = run("encode", *text, "--lowercase", "--dim", 64, "-o", "one.npy")
    assert (status, err.count("\n")) == (0, 2)
    assert "2 failed parses; the first is in.csv, line 302: too hard; one.npy.json lists" in err
    stored, record = dtk.load("one.npy"), json.loads(Path("trees.tsv.json").read_bytes())
    assert_array_equal(stored.vectors, dtk.load("two.npy").vectors, strict=True)
    for name in ("parser", "inputs", "errors", "failures", "rows"):
        assert stored.manifest[name] == record[name]
    with pytest.warns(dtk.InputWarning):
        again = stored.encoder.encode(dtk.read("in.csv", **stored.manifest["reading"]))
    assert_array_equal(stored.vectors, again)


def test_encoding_nothing_but_failed_parses_is_an_error(run, write, stand_in):
    write("in.txt", "unparsable\n")
    status, _, err = run("encode", "in.txt", *stand_in, "-o", "out.npz")
    assert (status, "no text could be parsed" in err, os.listdir()) == (1, True, ["in.txt"])


@pytest.mark.parametrize("name", ["plain.npy", "table.parquet"])
@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_format_version_5_opens_and_its_settings_give_the_same_vectors(stand_in, name):
    stored = dtk.load(CASES / "format-5" / name)
    trees = dtk.read(CASES / "parse-2" / "texts.csv", **stored.manifest["reading"])
    assert (stored.manifest["format_version"], len(stored.manifest["failures"])) == (5, 1)
    assert_close(stored.vectors, stored.encoder.encode(trees), 1e-5)


@pytest.mark.slow
def test_a_cluster_parses_the_rows_of_a_local_run(run, write, stand_in, monkeypatch):
    text = [write("in.csv", TEXTS).name, *stand_in, "--on-error", "skip", "--overwrite"]
    jobs = ["parse", *text, "-o", "out.tsv"], ["encode", *text, "--dim", 16, "-o", "out.npy"]
    notes = [run(*job)[::2] for job in jobs]
    table, vectors = Path("out.tsv").read_bytes(), dtk.load("out.npy").vectors.copy()
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster:
        monkeypatch.setenv("STAND_IN_HAS_NO_MEMORY_AT", "The End")  # here, and not on the workers
        assert [run(*job, "--scheduler", cluster.scheduler_address)[::2] for job in jobs] == notes
    assert Path("out.tsv").read_bytes() == table
    assert_array_equal(dtk.load("out.npy").vectors, vectors)
    assert os.listdir("out.npy") == ["shard-000000.npy"]
