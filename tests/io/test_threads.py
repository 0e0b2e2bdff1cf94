"""Reading on several threads gives the rows, warnings and errors of one pass over each file."""

import os
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from dtk.io import small_files, streams, stretches
from tests.support import corpus, texts

PARTS = ["(", ")", "(a", "b", " ", "\n", "\n(", "\n (a b)", "\n(a b)", "\n(a\n(a b))", "é"]


def outcome(files, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            trees = dtk.read(files, **options)
            origins = map(trees._forest.origin, range(len(trees)))
            result = (texts(trees), list(origins), trees.errors)
        except dtk.InputError as error:
            result = str(error)
    return result, [str(warning.message) for warning in caught]


@pytest.mark.slow
@settings(max_examples=1000)
@given(
    contents=st.lists(st.lists(st.sampled_from(PARTS)).map("".join), min_size=1, max_size=3),
    on_error=st.sampled_from(["raise", "zero"]),
    block=st.integers(1, 200),
    threads=st.sampled_from([1, 4]),
)
def test_stretches_and_threads_change_nothing(tmp_path, contents, on_error, block, threads):
    files = [tmp_path / f"{i}.mrg" for i in range(len(contents))]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content.encode())
    options = {"on_error": on_error, "lowercase": True}
    expected = outcome(files, **options, threads=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stretches, "_BYTES_WORTH_A_THREAD", 0)
        patch.setattr(small_files, "_SMALL_BYTES", 0)
        patch.setattr(streams, "_BLOCK_BYTES", block)
        assert outcome(files, **options, threads=threads) == expected


@pytest.mark.parametrize("threads", [1, 2, 16])
def test_a_large_file_keeps_its_order_and_line_numbers(write, threads):
    lines = corpus(40_000).splitlines()
    bad = range(7, len(lines), 9001)
    for row in bad:
        lines[row] = "(S (V broken)"
    path = write("t.mrg", "A title\n" + "\n".join(lines))
    (found, origins, errors), _ = outcome(path, on_error="zero", threads=threads)
    assert found == ["()" if row in bad else line for row, line in enumerate(lines)]
    assert [line for _, line in origins] == list(range(2, len(lines) + 2))
    assert list(errors) == list(bad)


@pytest.mark.parametrize("threads", [1, 4])
def test_files_of_several_formats_warn_and_fail_in_their_order(write, threads):
    files = [
        write("0.mrg", "Title\n(A a)"),
        write("1.mrg", ""),
        write("2.tsv", "id\ttree\n1\t(B b)\n"),
        write("3.mrg", "(C c)"),
    ]
    (found, _, _), notes = outcome(files, threads=threads)
    assert found == ["(A a)", "(B b)", "(C c)"]
    assert [note.split(":")[0] for note in notes] == list(map(str, files[:2]))
    files += [write("4.mrg", "(D (d"), write("5.mrg", "Title\n(E e)"), write("6.mrg", b"(F \xff)")]
    assert outcome(files, threads=threads) == (
        f"{files[4]}, line 1: the tree that starts here lacks a closing bracket",
        notes,
    )


def test_a_word_may_be_cut_inside_a_character(write):
    """On one long line, a block ends inside one of these words."""
    for padding in range(3):
        path = write("t.mrg", " " * padding + f"(S {'語' * 300})" * 5000)
        assert set(texts(dtk.read(path, lowercase=True))) == {f"(S {'語' * 300})"}


def test_a_file_may_be_closed_before_its_trees_are_parsed(write):
    (found, _, _), _ = outcome(write("t.mrg", "PAR1\n(A a)"), format="brackets", threads=2)
    assert found == ["(A a)"]


def test_no_thread_outlives_a_reading_that_fails(write):
    path, before = write("t.mrg", "(S ))\n" + corpus(40_000)), len(os.listdir("/proc/self/task"))
    with pytest.raises(dtk.InputError, match="line 1") as kept:
        dtk.read(path, threads=4)
    assert len(os.listdir("/proc/self/task")) <= before, kept
