"""Prose that is wrapped over lines."""

import re
import textwrap

import pytest

import dtk
from dtk.io import parsing
from dtk.io.options import Options
from dtk.io.reading import read_inputs
from dtk.trees.tree import Printed
from tests.support import SAMPLE, texts

SENTENCES = [line.split("\t")[1] for line in SAMPLE.read_text("utf-8").splitlines()[1:]]
PARAGRAPHS = [" ".join(SENTENCES[i : i + 6]) for i in range(0, len(SENTENCES), 6)]


def texts_in(path, **options):
    return read_inputs([str(path)], Options(wants_trees=False, **options))._texts


def wrapped(width, between="\n\n", **layout):
    return between.join(textwrap.fill(text, width, **layout) for text in PARAGRAPHS) + "\n"


@pytest.mark.parametrize("width", [40, 72, 100])
@pytest.mark.parametrize("between", ["\n\n", "\n  \n\n", "\r\n\r\n"])
def test_wrapped_prose_gives_its_paragraphs(write, width, between):
    path = write("t.txt", wrapped(width, between, initial_indent="  "))
    assert texts_in(path, joins_lines=True) == texts_in(path, format="paragraphs") == PARAGRAPHS


def test_front_matter_double_spacing_and_capitals_hide_no_wrapping(write):
    contents = "".join(f"Chapter {i}\n" for i in range(60))
    assert (
        texts_in(write("t.txt", f"{contents}\n{wrapped(72)}"), joins_lines=True)[1:] == PARAGRAPHS
    )
    assert (
        texts_in(write("t.txt", wrapped(72).replace("\n", "\n\n")), joins_lines=True) == PARAGRAPHS
    )
    assert len(texts_in(write("t.txt", wrapped(72).upper()), joins_lines=True)) == len(PARAGRAPHS)


def test_with_no_blank_lines_it_is_cut_only_where_a_paragraph_ends(write):
    found = texts_in(write("t.txt", "Title\n\n" + wrapped(72, "\n")), joins_lines=True)[1:]
    assert " ".join(found) == " ".join(PARAGRAPHS)
    assert len(found) > len(PARAGRAPHS) / 2
    assert all(text.startswith(tuple(PARAGRAPHS)) for text in found)


def test_a_reader_of_lines_asks_what_wrapped_prose_is(write, parsed):
    path = write("t.txt", text := wrapped(72, "\n"))
    with pytest.raises(dtk.InputError, match=r"wrapped.*--format paragraphs.*--format text"):
        dtk.read(path, parser="spacy")
    assert texts_in(path, format="text") == texts_in(path, format="text", joins_lines=True)
    assert texts_in(path, format="text") == text.splitlines()


@pytest.mark.parametrize(
    "lines",
    [
        SENTENCES,
        PARAGRAPHS,
        [text.lower().rstrip(".?!") for text in SENTENCES],
        [f"the cat sat on the mat with the number {i}" for i in range(50)],
        [text[:60].strip().lower() for text in PARAGRAPHS],
    ],
)
def test_a_text_on_each_line_is_not_wrapped(write, lines):
    assert texts_in(write("t.txt", "\n".join(lines))) == lines
    assert texts_in(write("t.txt", "\n\n".join(lines)), joins_lines=True) == lines


def test_a_word_that_is_broken_at_its_hyphen_is_one(write):
    path = write("t.txt", "A well-\nknown owl -\nno less.\n\nNext.")
    assert texts_in(path, format="paragraphs") == ["A well-known owl - no less.", "Next."]


def test_compare_gives_wrapped_prose_the_result_of_its_paragraphs(run, write, monkeypatch):
    trees = dict(zip(SENTENCES, texts(dtk.read(SAMPLE)), strict=True))

    def parse(batch):
        return [Printed(" ".join(y for x, y in trees.items() if x in text)) for text in batch]

    monkeypatch.setattr(parsing, "load", lambda parser: parse)
    reports = []
    for text in ("\n".join(PARAGRAPHS), "\n\n".join(PARAGRAPHS), wrapped(72), wrapped(50, "\n")):
        write("t.txt", text)
        reports.append(run("compare", "t.txt", "--parser", "spacy"))
    assert reports[0] == reports[1] == reports[2]
    assert all(re.search(rf"^t +{len(SENTENCES)} ", out, re.MULTILINE) for _, out, _ in reports)
