"""Which files of a folder are read, and Parquet's folders."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dtk
from tests.support import texts

TREE = "(S (V go))"


@pytest.mark.parametrize(
    "name",
    [
        *["notes.txt", "NOTES.txt", "drivers-license.txt", "DRIVERS-LICENSE.txt", "todo.txt"],
        *["license-plates.txt", "changes.txt", "authors.txt", "notice", "how_to_read_me.txt"],
        *["version.txt", "copyright.txt", "_draft.txt", "licence_2020.csv"],
    ],
)
def test_no_file_is_passed_over_for_a_word_in_its_name(write, tmp_path, parsed, name):
    write("texts/a.txt", "Owls nap.")
    write(f"texts/{name}", "Bees hum.")
    dtk.read(tmp_path / "texts", parser="spacy", format="document")
    assert sorted(parsed) == ["Bees hum.", "Owls nap."]


@pytest.mark.parametrize(
    "name", ["README", "ReadMe.txt", "license.txt", "LICENSE-MIT", "GUM-LICENSE.txt", "AUTHORS.txt"]
)
def test_a_projects_papers_are_passed_over_unless_they_hold_trees(write, tmp_path, name):
    write("bank/a.mrg", TREE)
    write(f"bank/{name}", "(c) 2020 (see below)\nAll rights reserved.")
    with pytest.warns(dtk.InputWarning, match=f"passed over 1 file by name: {name}"):
        assert len(dtk.read(tmp_path / "bank")) == 1
    write(f"bank/{name}", TREE)
    assert len(dtk.read(tmp_path / "bank")) == 2


FRAME = pd.DataFrame(
    {
        "id": range(5),
        "year": [2020, 9, 2020, 10, 9],
        "label": ["a/b c", "neg", None, "é=1", "neg"],
        "tree": [f"(S (N w{i}))" for i in range(5)],
    }
)


def test_a_parquet_folder_reads_as_arrow_reads_it(tmp_path, write, run):
    table, folder = pa.Table.from_pandas(FRAME), tmp_path / "data"
    pq.write_to_dataset(table, folder, partition_cols=["year", "label"])
    for name in ("_metadata", "_common_metadata"):
        pq.write_metadata(table.drop_columns(["year", "label"]).schema, folder / name)
    for name in ("_SUCCESS", "._SUCCESS.crc", "_committed_1", "_temporary/0/part.parquet"):
        write(f"data/{name}", "x")
    expected = pq.read_table(folder).to_pydict()
    trees = dtk.read(folder)
    assert texts(trees) == expected.pop("tree")
    assert {name: trees.columns[name] for name in expected} == expected
    assert run("encode", "data", "--dim", 8, "-o", "out.parquet")[0] == 0
    assert pq.read_table("out.parquet", columns=[*expected]).to_pydict() == expected


def test_partitions_of_raw_text(tmp_path, parsed):
    frame = pd.DataFrame({"label": ["neg", "pos"], "text": ["It broke", "It works"]})
    frame.to_parquet(tmp_path / "data", partition_cols=["label"])
    assert dtk.read(tmp_path / "data", parser="spacy").columns["label"] == ["neg", "pos"]
    assert parsed == ["It broke", "It works"]


def test_only_the_folders_below_the_named_one_are_columns(tmp_path):
    for code in ("007", "12"):
        (tmp_path / f"lr=1/code={code}").mkdir(parents=True)
        FRAME[["tree"]][:1].to_parquet(tmp_path / f"lr=1/code={code}/part.parquet")
    for source in (tmp_path / "lr=1", tmp_path / "lr=1/*/*.parquet"):
        columns = dtk.read(source).columns
        assert ([*columns], columns["code"]) == (["file", "line", "code"], ["007", "12"])
    assert [*dtk.read(tmp_path / "lr=1/code=12/part.parquet").columns] == ["file", "line"]


def test_a_link_that_leads_nowhere_is_passed_over_by_its_name(write):
    folder = write("in/a.mrg", "(S (V go))").parent
    (folder / "notes.md").symlink_to("notes.md")
    with pytest.warns(dtk.InputWarning, match="passed over 1 file by name: notes.md"):
        assert len(dtk.read(folder)) == 1
