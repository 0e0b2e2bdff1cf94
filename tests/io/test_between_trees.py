"""A score, a sentence or tags that go with no tree are a bad tree, and so keep their row."""

import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from dtk.base import core
from tests.support import texts

SENTENCES = ["Owls nap", "Bees hum", "Elk roam", "Cats purr", "Frogs leap"]
TREES = [f"(S (NP (N {n})) (VP (V {v})))" for n, v in map(str.split, SENTENCES)]
A, B, C = TREES[:3]

# What a parser writes for a sentence, and for one that fails.
LAYOUTS = [
    ("{tree}", "-1.0"),
    ("{tree}", "-1"),
    ("{tree}", "-Infinity"),
    ("{tree}\n", "[0.0]\n"),
    ("{tree}", "(p=0.0)"),
    ("-2.5 {tree}", "-1.0"),
    ("(p=0.5) {tree}", "(p=0.0)"),
    ("{tree} -2.5", "-1.0"),
    ("-2.5\n{tree}", "-1.0"),
    ("-2.5\n{tree}", "-1.0\nnull"),
    ("-2.5\n{tree}", "null"),
    ("(p=0.5)\n{tree}", "(p=0.0)"),
    ("-2.5\n-7.25\n{tree}\n", "-1.0\n"),
    ("# a comment\n-2.5\n  {tree}", "# a comment\n-1.0"),
    ("{tree}\n-2.5", "-1.0"),
    ("{tree}\n-2.5", "null\n-1.0"),
    ("{words}\n-2.5\n{tree}", "Moths flutter by\n-1.0"),
    ("-2.5\n{words}\n{tree}", "-1.0\nMoths flutter by"),
    ("{words}\n{tree}", "Moths flutter by\n-1.0"),
    ("<s> {tree} </s>", "<s> </s>"),
    ("<s> {tree} </s>", "<s> Moths flutter by </s>"),
    ("<s id=1>{tree}</s>", "<s id=2/>"),
    ("<P>\n<S ID=1>\n{tree}\n</S>\n</P>", "<P>\n<S ID=2>\n</S>\n</P>"),
    ("<S ID=1>\n{tree}\n</S>", "<S ID=2>\n-1.0\n</S>"),
    ("<s> {words} </s>\n{tree}", "<s> Moths flutter by </s>"),
    (
        "<sentence>\n<parse>{tree}</parse>\n</sentence>",
        "<sentence>\n<parse></parse>\n</sentence>",
    ),
]
# Their last score could also be the last tree's, if the first tree were the one that failed.
AMBIGUOUS_AT_THE_END = [LAYOUTS[i] for i in (8, 11, 12, 13, 16)]


def written(layout, rows):
    """A row is an index into TREES, or None for a failure."""
    sound, failed = layout
    parts = [failed if i is None else sound.format(tree=TREES[i], words=SENTENCES[i]) for i in rows]
    return "\n".join(parts) + "\n"


def read(path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dtk.InputWarning)
        return dtk.read(path, format="brackets", on_error="zero", **options)


@pytest.mark.parametrize("count", [1, 2, 5, 5000])
@pytest.mark.parametrize("layout", sorted({sound for sound, _ in LAYOUTS}))
def test_what_every_tree_has_is_no_row(layout, count, write):
    if count == 1 and layout.startswith("-2.5\n-7"):
        count = 3  # one tree cannot show that it has two scores
    rows = [i % 5 for i in range(count)]
    assert texts(dtk.read(write("t.txt", written((layout, ""), rows)))) == [TREES[i] for i in rows]


@pytest.mark.parametrize(
    "rows", [[0, None, 1], [0, 1, None], [0, None, None, 1, 2], [0, None, 1, None, 2]], ids=str
)
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_failure_keeps_its_row(layout, rows, write):
    path = write("t.txt", written(layout, rows))
    if rows[-1] is None and layout in AMBIGUOUS_AT_THE_END:
        with pytest.raises(dtk.InputError, match=r"write \(\) in place of the tree"):
            read(path)
        path = write("t.txt", written(layout, rows[:-1]) + "()\n")
    assert texts(read(path)) == ["()" if i is None else TREES[i] for i in rows]
    path = write("t.txt", written(layout, rows))
    with pytest.raises(dtk.InputError, match=r"line \d"):
        dtk.read(path, format="brackets")


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        (f"{A}\n-1.0\n{B}\n", 2, [A, "()", B]),
        (f"-1.0\n{A}\n{B}\n", 1, ["()", A, B]),
        (f"-1.0\n-2.5\n{A}\n", 1, ["()", A]),
        (f"-2.5\n{A}\n-1.0\n-2.5\n{B}\n", 3, [A, "()", B]),
        (f"{A}\n-2.5\n-1.0\n{B}\n-2.5\n", 3, [A, "()", B]),
        (f"<s></s>\n<s>{A}</s>\n<s>{B}</s>\n", 1, ["()", A, B]),
        (f"-2.5\n{A}\n(())\n-1.0\n-2.5\n{B}\n-2.5\n{C}\n", 4, [A, "()", "()", B, C]),
        (f"Owls nap\n{A}\nBees hum too\nBees hum\n{B}\n", 3, [A, "()", B]),
        (f"Owls nap\n{A}\nBees hum\n{B}\nBees hum too\nElk roam\n{C}", 5, [A, B, "()", C]),
    ],
)
def test_the_error_names_the_line(text, line, expected, write):
    path = write("t.txt", text)
    with pytest.raises(dtk.InputError, match=f"line {line}: "):
        dtk.read(path, format="brackets")
    assert texts(read(path)) == expected


def test_the_error_names_the_option(write):
    with pytest.raises(dtk.InputError, match=r"line 2: '-1.0' belongs to no tree; .*on_error zero"):
        dtk.read(write("t.txt", f"{A}\n-1.0\n{B}\n"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"(())\n-2.5\n{A}\n-2.5\n{B}\n", ["()", A, B]),
        (f"-9.5\n(())\n-2.5\n{A}\n(())\n-2.5\n{B}\n", ["()", A, "()", B]),
        (f"(())\n-9.5\n{A}\n-2.5\n{B}\n-2.5\n", ["()", A, B]),
        (f"2 s1\n-2.5\n{A}\n-3.5\n{B}\n\n1 s2\n-2.5\n{C}\n", [A, B, C]),
        (f"{A}\n  -2.5\n{B}\n{C}\n", [A, B, C]),
        (f"Owls nap\n{A}\nOwls nap\n{A}\nBees hum\n{B}\nBees hum\n{B}\n", [A, A, B, B]),
        (f"Owls nap.\nOwls nap .\n{A}\nBees hum.\nBees hum .\n{B}\n", [A, B]),
        (f"Owls nap\n{A}\n{B}\nBees hum\n", [A, B]),
        (f"<s> (X Yes) </s>\n<s>\n{A}\n</s>\n", ["(X Yes)", A]),
    ],
)
def test_what_does_go_with_a_tree_is_skipped(text, expected, write):
    trees = read(write("t.txt", text))
    assert (texts(trees), trees.errors) == (expected, {})


@pytest.mark.parametrize("trees", [2, 300])
@pytest.mark.parametrize("name", ["t.txt", "t.csv", "t.tsv"])
@pytest.mark.parametrize(
    ("failed", "sound"), [("-1.0", A), ("-1.0", f"-2.5 {A}"), ("<s></s>", f"<s>{A}</s>")]
)
def test_a_first_failure_is_no_header(failed, sound, name, trees, write):
    path = write(name, "\n".join([failed, *[sound] * trees, ""]))
    with pytest.raises(dtk.InputError, match="line 1: "):
        dtk.read(path)
    with pytest.warns(dtk.InputWarning, match="zeros for 1 bad tree"):
        assert texts(dtk.read(path, on_error="zero")) == ["()", *[A] * trees]


@pytest.mark.parametrize("on_error", ["raise", "zero"])
def test_a_score_at_each_end_leaves_open_which_is_alone(on_error, write):
    with pytest.raises(dtk.InputError, match=r"line 5: .*unless .* the first is the one too many"):
        dtk.read(write("t.txt", f"-1.0\n{A}\n-2.5\n{B}\n-2.5\n"), on_error=on_error)


def test_a_comment_that_may_be_the_first_failure_is_pointed_out(write):
    with pytest.warns(dtk.InputWarning, match="line 1: skipped a comment"):
        dtk.read(write("t.txt", f"# parse failed\n{A}\n"))


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("layout", [LAYOUTS[i] for i in (0, 8, 14, 16, 22)], ids=str)
def test_a_large_file_reads_alike_on_any_number_of_threads(layout, threads, write):
    rows = [None if row % 9001 == 7000 else row % 5 for row in range(40_000)]
    trees = read(write("t.txt", written(layout, rows)), threads=threads)
    assert texts(trees) == ["()" if i is None else TREES[i] for i in rows]


LINES = [A, A, B, "(())", "(S (V", "-1.0", "-2.5", "(p=0.1)", "null", "Owls nap", "Bees hum", ""]
LINES += ["<s>", "</s>", "<s></s>", "1 s3", "# note", f"-2.5 {A}", "  -2.5", f"  {B}"]


def transcript(pieces):
    """Gives the rows and the faults, up to the first that is fatal."""
    rows, faults = [], []
    for piece in pieces:
        if piece.fatal:
            return piece.fatal
        forest = piece.take_forest()
        rows += [(forest.origin(row), forest.print(row)) for row in range(len(forest))]
        faults += [fault for _, fault in piece.bad_rows]
    return rows, faults


@settings(max_examples=500)
@given(st.lists(st.sampled_from(LINES), min_size=1, max_size=14), st.booleans(), st.data())
def test_where_a_file_is_cut_changes_nothing(lines, recover, data):
    def in_stretches():
        file, text = core.BracketFile("", False, recover), b""
        for line in lines:
            if text and data.draw(st.booleans()):
                ending = core.Ending.at_cut if line.startswith("(") else core.Ending.anywhere
                yield file.feed(text, ending, core.guess_brackets("", False, text, ending))
                text = b""
            text += f"{line}\n".encode()
        ending = core.Ending.of_file
        yield file.feed(text, ending, core.guess_brackets("", False, text, ending))

    whole = "".join(line + "\n" for line in lines).encode()
    expected = transcript([core.BracketFile("", False, recover).feed(whole, core.Ending.of_file)])
    assert transcript(in_stretches()) == expected
