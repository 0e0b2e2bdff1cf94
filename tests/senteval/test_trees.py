"""Where `dtk senteval` gets a sentence's tree: its row, `--trees` or a parser."""

import numpy as np
import pytest

import dtk
from dtk.apps.priors import tree_source
from dtk.apps.priors.cache import Cache
from dtk.apps.priors.sentence import Sentence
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
    write("sst.tsv", "label\ttree\n" + "good\t(4 (2 a) (4 b))\nbad\t(0 (2 a) (0 b))\n" * 6)
    command = ["senteval", "sst.tsv", *QUICK[:6]]
    assert "give --hide-labels" in run(*command)[2]
    write("sst.tsv", "label\ttree\n" + "good\t(4 a) (2 b)\nbad\t(0 a) (2 b)\n" * 6)  # under ROOT
    assert "give --hide-labels" in run(*command)[2]
    assert run(*command, "--hide-labels")[1].split()[-1] == "50.0"


def test_a_trees_own_words_are_a_better_match_than_a_cell_beside_another():
    source = tree_source.TreeSource(None, 1, Cache(None))
    source.add(["(A the film)", "(B very good)"], [{"label": "very good"}, {}])
    assert source.forest({Sentence("very good"): ""}).print(0) == "(B very good)"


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
