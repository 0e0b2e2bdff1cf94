"""Reading on several threads gives the rows, warnings and errors of one pass over each file."""

import threading
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from dtk import _core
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


WORD = "{}\tw\t_\tX\t_\t_\t{}\tdep\t_\t_\n".format
ROWS = {
    "conllu": (
        WORD(1, 0) + "\n",
        [
            *(
                WORD(1, 0),
                WORD(1, 0) + WORD(2, 1) + "\n",
                WORD(2, 7),
                "\n",
                "# text = é\n",
                "junk\n",
            ),
            *("# global.columns = ID FORM UPOS HEAD DEPREL\n", "1\tv\tY\t0\troot\n\n", "\r\n"),
        ],
    ),
    "tsv": (
        "id\ttree\n0\t(A (a b))\n",
        ["1\t(S (a é))\n", '"2\n"\t(S (c d))\n', '"3\t(S (e f))\n', "4\t(S (x\n", "\n", "5\t\n"],
    ),
    "csv": (
        'A title\nid,tree\n0,"(A\n (a b))"\n',
        ['1,"(S\n(a é)\n(b c))"\n', "2,(S (c d))\n", '3,"(S (q ""))"\n', '4",(S (e f))\n', "\n"],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ROWS)
@settings(max_examples=200)
@given(
    data=st.data(),
    on_error=st.sampled_from(["raise", "zero"]),
    block=st.integers(1, 400),
    threads=st.sampled_from([1, 4]),
)
def test_nor_do_they_in_conll_and_tables(tmp_path, suffix, data, on_error, block, threads):
    top, parts = ROWS[suffix]
    path = tmp_path / f"t.{suffix}"
    path.write_bytes((top + "".join(data.draw(st.lists(st.sampled_from(parts))))).encode())
    expected = outcome(path, on_error=on_error, threads=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stretches, "_BYTES_WORTH_A_THREAD", 0)
        patch.setattr(streams, "_BLOCK_BYTES", block)
        assert outcome(path, on_error=on_error, threads=threads) == expected


LARGE = {  # a top, a row, and the lines that each takes
    "conllu": ("", "# sent_id = {0}\n1\tw{0}\t_\tX\t_\t_\t0\troot\t_\t_\n\n", 1, 3),
    "tsv": ("sent_id\ttree\n", "{0}\t(root (X w{0}))\n", 1, 1),
    "csv": ("sent_id,tree\n", '{0},"(root\n  (X w{0}))"\n', 1, 2),
}


@pytest.mark.parametrize("suffix", LARGE)
def test_other_threads_parse_conll_and_tables(write, monkeypatch, suffix):
    top, row, above, lines = LARGE[suffix]
    rows, name = range(50_000), "read_conll" if suffix == "conllu" else "read_plain_trees"
    path, parse, threads = (
        write(f"t.{suffix}", top + "".join(map(row.format, rows))),
        getattr(_core, name),
        [],
    )
    monkeypatch.setattr(_core, name, lambda *x: threads.append(threading.get_ident()) or parse(*x))
    trees = dtk.read(path, threads=3)
    assert texts(trees) == [f"(root (X w{i}))" for i in rows]
    assert trees.columns["sent_id"] == list(map(str, rows))
    assert trees.columns["line"] == [above + 1 + lines * i for i in rows]
    assert len(threads) > 3
    assert threading.get_ident() not in threads[:-1]


FILES = [
    *("(A (a b))\n", "\n( (S (a b)\n  (c d)) )\n\n(B (e f))", "(A (a e\u0301))", "()\n(A (a b))"),
    *("", "Title\n(A (a b))", "# comment\n(A (a b))", "(A (a b))\n(A (c d))\n\n(A (e f))"),
    *("\ufeff(A (a b))", "(A (a b))\r(A (c d))", "(A (a b)\\n  (c d))", "(A (a \0))", "(A (a"),
    *("(A (a \udcff))", "(ROOT (a b))\n(X (a b) (c d))", "(X (a b) (c d))", "(A (a jar(s)))"),
    *("(A (a b))\t0.5\n(A (c d))\t0.7\n", "1\t(A (a b))\n", "(A (a b))\t(B (c d))\n"),
]


@settings(max_examples=400)
@given(
    contents=st.lists(
        st.tuples(st.sampled_from(FILES[:4] * 8 + FILES), st.sampled_from(["mrg", "txt", "TSV"])),
        min_size=1,
        max_size=6,
    ),
    on_error=st.sampled_from(["raise", "skip"]),
    block=st.sampled_from([1000, 1 << 20]),
    threads=st.sampled_from([1, 3]),
)
def test_small_files_read_in_groups_as_they_do_alone(tmp_path, contents, on_error, block, threads):
    files = [tmp_path / f"{i}é.{suffix}" for i, (_, suffix) in enumerate(contents)]
    for file, (content, _) in zip(files, contents, strict=True):
        file.write_bytes(content.encode(errors="surrogateescape"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "_BLOCK_BYTES", block)
        found = outcome(files, on_error=on_error, lowercase=True, threads=threads)
        patch.setattr(small_files, "_SMALL_BYTES", 0)
        assert found == outcome(files, on_error=on_error, lowercase=True, threads=1)


def test_plain_small_files_are_opened_by_the_core_alone(write, monkeypatch):
    files = [write(f"{i:03}.mrg", f"(S (N é{i}))\n" * (1 + i % 3)) for i in range(300)]
    monkeypatch.delattr("dtk.io.input_files.Source")
    trees = dtk.read(files[0].parent)
    assert texts(trees) == [f"(S (N é{i}))" for i in range(300) for _ in range(1 + i % 3)]
    assert trees.columns["file"] == [str(x) for i, x in enumerate(files) for _ in range(1 + i % 3)]


def test_reading_goes_on_where_no_thread_can_start(write, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    path = write("t.mrg", text := corpus(20_000))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert texts(dtk.read(path, threads=4)) == text.splitlines()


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
    path, before = write("t.mrg", "(S ))\n" + corpus(40_000)), threading.active_count()
    with pytest.raises(dtk.InputError, match="line 1") as kept:
        dtk.read(path, threads=4)
    assert threading.active_count() <= before, kept
