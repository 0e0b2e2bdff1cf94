"""Parsing as a step of reading, and data frames."""

import io
import itertools
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dtk
from tests.support import texts

FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
TEXTS = ["Owls nap", "We left early"]
TREES = ["(S (W Owls) (W nap))", "(S (W We) (W left) (W early))"]


@pytest.mark.parametrize("kind", FRAMES)
def test_any_frame_gives_its_trees_and_its_other_columns(kind):
    frame = FRAMES[kind]({"y": [1, 2, 3], "tree": [*TREES, None], "tags": [["a"], [], ["b"]]})
    with pytest.warns(dtk.InputWarning, match="zeros for 1 tree"):
        trees = dtk.read(frame)
    assert texts(trees) == [*TREES, "()"]
    assert (trees.columns["y"], trees.columns["tags"]) == ([1, 2, 3], [["a"], [], ["b"]])
    for some in (frame[:2], frame["tree"][:2]):
        assert (dtk.tree_kernel(some) == dtk.tree_kernel(TREES)).all()


def test_a_polars_list_is_one_row_and_a_lazy_frame_is_named():
    frame = pl.DataFrame({"tree": [TREES, TREES[:1]]})
    assert texts(dtk.read(frame)) == [" ".join(TREES), TREES[0]]
    with pytest.raises(dtk.InputError, match="collect"):
        dtk.read(frame.lazy())


def test_a_treebank_keeps_its_cells_when_its_frame_changes():
    frame = pd.DataFrame({"y": [1, 2], "tree": TREES}, index=[0.5, 0.25])
    trees = dtk.read(frame)
    frame.loc[0.5, "y"] = 7
    assert trees.columns["y"] == [1, 2]


def test_raw_text_is_parsed_from_any_input(parsed, write):
    table = {"label": ["a", "b"], "text": TEXTS}
    csv = pd.DataFrame(table).to_csv(index=False)
    frames = [make(table) for make in FRAMES.values()]
    for source in [write("t.csv", csv), io.StringIO(csv), *frames]:
        trees = dtk.read(source, parser="spacy")
        assert (texts(trees), trees.columns["label"]) == (TREES, ["a", "b"])
    for source in [TEXTS, iter(TEXTS), pd.Series(TEXTS), write("t.txt", "\n".join(TEXTS))]:
        assert texts(dtk.read(source, parser="spacy")) == TREES


def test_documents_and_label_options(parsed, write, tmp_path):
    files = [write(f"d/{i}.txt", text.replace(" ", "\n")) for i, text in enumerate(TEXTS)]
    trees = dtk.read(tmp_path / "d", "document", parser="spacy", lowercase=True)
    assert [tree.words for tree in trees] == [text.lower().split() for text in TEXTS]
    assert trees.columns["file"] == list(map(str, files))


def test_trees_are_not_parsed_again(parsed, write):
    files = [write("a.mrg", TREES[0]), write("b.txt", TEXTS[1]), write("c.tsv", f"x\t{TREES[0]}")]
    assert texts(dtk.read(files, parser="spacy")) == [*TREES, TREES[0]]
    assert texts(dtk.read(TREES, parser="spacy")) == TREES
    assert parsed == TEXTS[1:]


@pytest.mark.parametrize("source", ["my reviews", "my reviews.csv", ["my reviews.csv"]])
def test_a_mistyped_file_is_not_parsed_as_a_text(parsed, source):
    with pytest.raises(FileNotFoundError):
        dtk.read(source, parser="spacy")


def test_a_bad_row_is_met_before_any_parsing(parsed, write):
    path = write("t.csv", "label,text\n" + "a,Owls nap\n" * 2000 + "b,We,left\nc,We left early\n")
    with pytest.raises(dtk.InputError, match="line 2002: the row has 3 cells"):
        dtk.read(path, parser="spacy")
    assert not parsed
    with pytest.warns(dtk.InputWarning, match="skipped 1 bad row"):
        trees = dtk.read(path, on_error="skip", parser="spacy")
    assert (list(trees.errors), str(trees[-1]), trees.columns["label"][-1]) == (
        [2000],
        TREES[1],
        "c",
    )


def test_raw_text_with_no_parser_names_the_option(write):
    for format in (None, "text"):
        with pytest.raises(dtk.InputError, match="name a --parser"):
            dtk.read(write("t.txt", "\n".join(TEXTS)), format)


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_backslashes_are_line_breaks_only_in_zhangs_format(parsed, write):
    path = write("t.csv", '"1","Open C:\\new\\notes"\n"2","We left"\n')
    assert dtk.read(path, parser="spacy")[0].words == ["Open", "C:\\new\\notes"]
    trees = dtk.read(path, "zhang", parser="spacy")
    assert (trees[0].words, trees.columns["label"]) == (["Open", "C:", "ew", "otes"], ["1", "2"])


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_all_arrays_of_a_json_file_are_read_alike(parsed, write):
    path = write("t.jsonl", '["pos", "It was good"]\n["pos", "Great"]\n["neg", "It was bad"]\n')
    trees = dtk.read(path, parser="spacy")
    assert (trees[1].words, trees.columns["column_0"]) == (["Great"], ["pos", "pos", "neg"])


def test_remarks_in_parentheses_are_not_a_column_of_trees(parsed, write):
    table = pd.DataFrame({"text": TEXTS, "note": ["(not so)", "(see above)"]})
    for source in (table, write("in.csv", table.to_csv(index=False))):
        assert texts(dtk.read(source, parser="spacy")) == TREES
    assert texts(dtk.read([TEXTS[0], "(no comment)"], parser="spacy"))[0] == TREES[0]


def test_flat_trees_are_not_parsed_in_silence(parsed, write):
    flat = ["(S a)", "(S b)"]
    table = pd.DataFrame({"label": ["0", "1"], "tree": flat})
    for source in (table, write("in.csv", table.to_csv(index=False))):
        with pytest.raises(dtk.InputError, match=r"--column .* --text-column"):
            dtk.read(source, parser="spacy")
        assert texts(dtk.read(source, parser="spacy", column="tree")) == flat
        assert parsed == []
        dtk.read(source, parser="spacy", text_column="tree", on_error="zero")
        assert parsed == flat
        parsed.clear()
    with pytest.raises(dtk.InputError, match="--format text"):
        dtk.read(flat, parser="spacy")


def test_a_named_column_of_text_is_parsed_even_beside_trees(parsed, write):
    table = pd.DataFrame({"text": TEXTS, "tree": ["(A (B b))", "(A (C c))"]})
    for source in (table, write("in.csv", table.to_csv(index=False))):
        assert texts(dtk.read(source, parser="spacy")) == list(table["tree"])
        assert texts(dtk.read(source, parser="spacy", text_column="text")) == TREES


def test_a_list_is_text_if_the_format_says_so(parsed):
    dtk.read(["(a (b c))"], "text", parser="spacy", on_error="zero")
    assert parsed == ["(a (b c))"]


def test_an_empty_file_among_texts_gets_a_note(parsed, write):
    write("in/a.txt", "")
    folder = Path(write("in/b.txt", "\n".join(TEXTS))).parent
    with pytest.warns(dtk.InputWarning, match="a.txt: it holds no text"):
        assert texts(dtk.read(folder, parser="spacy")) == TREES


def test_a_header_above_zhangs_layout_must_be_named(parsed, write):
    path = write("in.csv", "Class Index,Title,Description\n3,Owls,nap\n")
    with pytest.raises(dtk.InputError, match=r"line 1: .* --header"):
        dtk.read(path, "zhang", parser="spacy")
    trees = dtk.read(path, "zhang", parser="spacy", header=True)
    assert (texts(trees), trees.columns["label"]) == (TREES[:1], ["3"])


def test_names_of_files_come_from_the_table_that_dtk_parse_wrote(parsed, run, write):
    for label, number in itertools.product(("pos", "neg"), range(5)):
        write(f"in/{label}/{number}.txt", f"It is {label} word{number}")
    assert run("parse", "in", "--format", "document", "-o", "all.tsv")[0] == 0
    status, out, _ = run("train", "all.tsv", "--label-from", "folder", "-o", "model")
    assert (status, "10 examples of 2 classes" in out) == (0, True)
    for flags in ([], ["--label-from", "folder"]):
        assert "accuracy 100.0" in run("predict", "model", "all.tsv", *flags)[2]
    assert dtk.compare(dtk.read("all.tsv"), split_by="folder").names == ["neg", "pos"]


def test_a_column_of_trees_may_be_called_file(parsed, run, write):
    files = [write(f"{number}.txt", text) for number, text in enumerate(TEXTS)]
    assert run("parse", *files, "--tree-column", "file", "-o", "out.parquet")[0] == 0
    assert list(pd.read_parquet("out.parquet")) == ["text", "dtk_file", "file", "file_word_order"]


def test_a_word_order_that_does_not_fit_is_a_bad_row(write):
    path = write("in.tsv", "tree\ttree_word_order\n(S a b)\t2 0 1\n(S c d)\t1 0\n")
    with pytest.raises(dtk.InputError, match="line 2: 'tree_word_order' does not give a place"):
        dtk.read(path)
    for on_error, words in {"zero": [[], ["d", "c"]], "skip": [["d", "c"]]}.items():
        with pytest.warns(dtk.InputWarning, match="1 bad tree"):
            assert [tree.words for tree in dtk.read(path, on_error=on_error)] == words
