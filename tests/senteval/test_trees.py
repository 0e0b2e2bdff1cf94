"""Where `dtk senteval` gets a sentence's tree: its row, `--trees` or a parser."""

import numpy as np
import pytest

import dtk
from dtk.apps.priors.tree_source import Cache, TreeSource, digest, without_trees
from dtk.apps.senteval import protocol
from dtk.apps.senteval.tasks import read_tables, tree_keys
from dtk.io import parsing
from dtk.io.options import Options
from dtk.io.parsers import Parser, version_of
from dtk.trees.forests import word_lists
from tests.models import tiny_spacy
from tests.senteval.support import FILLERS, QUICK, saying

pytestmark = pytest.mark.usefixtures("own_cache", "vectors")


def test_a_sentence_is_parsed_once_but_a_failure_is_tried_and_named_each_time(run, folder, parsed):
    command = ["senteval", folder, *QUICK, "--tasks", "MR,CR", "--parser", "spacy"]
    assert run(*command, "--encoders", "boe")[0] == 0
    assert parsed == []
    for encoder in ("dtk", "treelstm"):
        status, _, errors = run(*command, "--encoders", encoder)
        assert status == 0
        assert "1 failed parse; the first is data/CR/custrev.neg, line 30: too hard" in errors
    assert parsed == [*saying("good"), *saying("bad"), *["is was bad"] * 3]
    assert run(*command, "--encoders", "dtk", "--parser-model", "another")[0] == 0
    assert len(parsed) == 63 + 61


def test_a_text_that_is_too_long_is_named_before_any_parsing(run, folder, parsed):
    command = ["senteval", folder, *QUICK, "--tasks", "CR", "--encoders", "dtk-words"]
    status, _, errors = run(*command, "--parser", "spacy", "--max-chars", 13)
    assert (status, parsed) == (1, [])
    assert "custrev.pos, line 7: the text has 14 characters" in errors


@pytest.mark.slow
def test_a_real_parser_serves_the_command_and_the_batcher(run, folder, tmp_path):
    model = tiny_spacy(tmp_path / "model")
    flags = [
        "--tasks",
        "CR",
        "--encoders",
        "dtk-words",
        "--parser",
        "spacy",
        "--parser-model",
        model,
    ]
    assert run("senteval", folder, *QUICK, *flags)[::2] == (0, "")
    prior, text = dtk.priors.DTK(dim=64), "the film was good"
    batcher = dtk.priors.batcher(prior, parser="spacy", parser_model=model)
    expected = prior.encode(pytest.importorskip("spacy").load(model)(text))
    assert np.array_equal(batcher({}, [text.split()])[0], expected)


def test_given_trees_are_found_by_their_words_or_their_text(run, folder, write, parsed):
    rows = [f"(GOOD (X {x.upper()}))" for x in saying("good")]
    write("a.mrg", "\n".join(rows[::-1]))
    write("b.tsv", "text\ttree\n" + "".join(f"{x}\t(BAD (X other))\n" for x in saying("bad")[1:]))
    command = ["senteval", folder, *QUICK, "--tasks", "CR", "--encoders", "dtk:kernel=paper"]
    status, _, errors = run(*command, "--trees", "a.mrg", "b.tsv")
    assert status == 1
    assert "custrev.neg, line 1: 'the film bad' has no tree (1 sentence in all)" in errors
    status, out, errors = run(*command, "--trees", "a.mrg", "b.tsv", "--parser", "spacy")
    assert (status, parsed) == (0, ["the film bad"])
    assert "given trees for 59 sentences and the parser's for 1" in errors
    assert float(out.split()[-1]) > 95


def test_trees_whose_labels_are_the_answers_are_refused(run, write):
    def write_six(rows):
        write("sst.tsv", "label\ttree\n" + "".join(rows.format(word) for word in "uvwxyz"))

    write_six("good\t(4 (2 a) (4 {0}))\nbad\t(0 (2 a) (0 {0}))\n")
    command = ["senteval", "sst.tsv", *QUICK[:6]]
    assert "give --hide-labels" in run(*command)[2]
    write_six("good\t(4 a) (2 {0})\nbad\t(0 a) (2 {0})\n")  # under ROOT
    assert "give --hide-labels" in run(*command)[2]
    assert run(*command, "--hide-labels")[1].split()[-1] == "50.0"


def test_a_trees_own_words_are_a_better_match_than_a_cell_beside_another(write):
    table = write("t.tsv", "label\ttree\nvery good\t(A the film)\nb\t(B very good)\n")
    source = TreeSource(dtk.read(table), Options(), Cache(None))
    assert source.forest(without_trees("", {0: "very good"})).print(0) == "(B very good)"


def test_own_given_and_parsed_trees_keep_their_rows(write, parsed):
    pairs = "label\ttree\ttwo\na\t(A (B x))\tthe plot\nb\t(A (B y))\tthe film\n"
    task = read_tables({"train": str(write("t.tsv", pairs))}, Options(), "two")
    source = TreeSource(dtk.read(["(G the film)"]), Options(parser="spacy"), Cache(None))
    with pytest.warns(dtk.InputWarning, match="3 sentences and the parser's for 1, .* line 2"):
        forest = source.forest(task.sentences)
    assert [[forest.print(row) for row in pair] for pair in task.examples] == [
        ["(A (B x))", "(S (X the plot))"],
        ["(A (B y))", "(G the film)"],
    ]


def test_a_cached_parse_keeps_its_word_order_and_one_without_is_not_used(monkeypatch):
    results, words = [[parsing.Parsed("(S (X a c) b)", None, [0, 2, 1])]], ["a", "b", "c"]
    monkeypatch.setattr(parsing, "parse_texts", lambda *_: results.pop())
    options, cache = Options(parser="spacy"), Cache(None)
    cache.put([(digest("parse", version_of(Parser.of(options)), "a b c"), "(S (X a c) b)")])
    source = TreeSource(dtk.read([]), options, cache)
    for _ in ("parsed", "cached"):
        assert word_lists(source.forest(without_trees("", {0: "a b c"}))) == [words]


def test_trees_that_differ_only_in_word_order_are_two_sentences_with_two_keys(write):
    rows = [f"a\t(S (X a c) b)\t(S (X a c) b)\t{order}\n" for order in ("0 2 1", "", "0 2 1")]
    table = write("t.tsv", "label\tone\ttwo\ttwo_word_order\n" + "".join(rows))
    task = read_tables({"train": str(table)}, Options(column="one"), "two")
    assert task.words == [["a", "c", "b"], ["a", "b", "c"]]
    assert task.examples.tolist() == [[0, 1], [0, 0], [0, 1]]
    assert len(set(tree_keys(task.sentences._forest))) == 2


def test_word_vectors_reach_the_words_of_centred_trees(run, write):
    """The test's verbs are new, so only their vectors can tell the class."""
    write("verbs.txt", "".join(f"{verb} {i % 2} {1 - i % 2}\n" for i, verb in enumerate("abcd")))
    for name, verbs in {"train": "ab", "test": "cd"}.items():
        rows = [f"{i}\t({v} ({x} N nsubj) V root)\n" for i, v in enumerate(verbs) for x in FILLERS]
        write(f"{name}.tsv", "label\ttree\n" + "".join(rows))
    command = ["senteval", "train.tsv", "--test", "test.tsv", "--seeds", 1, "--folds", 3]
    command += ["--encoders", "dtk-words:kernel=partial-tree", "--word-vectors", "verbs.txt"]
    assert not run(*command)[1].endswith(" 100.0\n")
    assert run(*command, "--dependencies", "words")[1].endswith(" 100.0\n")


def test_equal_rows_of_a_table_share_a_fold_and_are_counted_in_a_test(write):
    rows = [f"{'ab'[i % 2]}\tText number {i}\n" for i in range(20)]
    train = write("t.tsv", "label\ttext\n" + "".join(rows) + "".join(rows).upper())
    test = write("test.tsv", f"label\ttext\n{rows[0]}a\tAnother text\n")
    with pytest.warns(dtk.InputWarning) as notes:
        task = read_tables({"train": str(train), "test": str(test)}, Options(), None)
    assert "1 of 2 test rows are also in training" in str(notes[-1].message)
    (trial,) = protocol.make_trials(np.arange(42) % 2, task.splits, 5, 0, task.groups)
    held = [split.scored[:40].reshape(2, 20) for split in trial.inner]
    assert [(first == second).all() and first.sum() for first, second in held] == [4] * 5


def test_a_tables_numbers_in_two_spellings_need_a_choice(write):
    files = {"train": str(write("t.tsv", "label\ttext\n1.1\tOwls nap\n1.10\tBees hum\n"))}
    with pytest.raises(dtk.InputError, match=r"line 3: .*--labels-as"):
        read_tables(files, Options(), None)
    assert read_tables(files, Options(), None, "text").labels == ["1.1", "1.10"]
