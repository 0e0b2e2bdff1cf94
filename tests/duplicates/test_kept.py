"""--kept copies the input without its duplicates. The oracle is a file made without them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
from pathlib import Path

import pytest

import dtk
from dtk.apps.duplicates import kept
from dtk.cli import duplicates as command
from dtk.io import parsing
from dtk.trees.tree import Printed
from tests.support import random_sentences, texts

WORDS = ["Owls nap", "Bees hum", "Owls nap", "Café shuts", "Bees hum", "Cats purr", "Owls nap"]
ALL, KEPT = list(enumerate(WORDS)), [(0, WORDS[0]), (1, WORDS[1]), (3, WORDS[3]), (5, WORDS[5])]


def tree(words, gap=" "):
    noun, verb = words.split()[:2]
    return f"(S (NP-SBJ (NNS {noun})){gap}(VP (VBP {verb})))"


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def sentence(number, words):
    noun, verb = words.split()
    return (
        f"# sent_id = {number}\n# a remark\n1-2\t{noun}{verb}" + "\t_" * 8 + "\n"
        f"1\t{noun}\tx\tNOUN\t_\tA=B\t2\tnsubj\t_\t_\n2\t{verb}\tx\tVERB\t_\t_\t0\troot\t_\tM={number}\n\n"
    )


def each(line, top=""):
    return lambda rows: top + "".join(line(*row) for row in rows)


TREES = {
    "a.mrg": each(lambda i, x: tree(x) + "\n"),
    "titled.txt": each(lambda i, x: tree(x) + "\r\n", top="My trees\r\n"),
    "indented.mrg": each(lambda i, x: "( " + tree(x, "\n    ") + " )\n"),
    "spaced.mrg": each(lambda i, x: tree(x, "\n  ") + "\n\n"),
    "comments.mrg": each(lambda i, x: f"# id {i} :)\n{tree(x)}\n"),
    "sentences.mrg": each(lambda i, x: f"{x}\n{tree(x)}\n\n"),
    "a.conllu": each(sentence),
    "a.dat": each(lambda i, x: f"{i} |BT| {tree(x)} |ET| 1:0.50\n"),
    "a.jsonl": each(lambda i, x: f'{{"n":1.10,  "tree": {json.dumps(tree(x))}, "i": [{i}]}}\n'),
    "bare.tsv": each(lambda i, x: f'0{i}\t"{x}\t{tree(x)}\n'),
    "a.csv": lambda rows: table(
        [["note", "tree", "n"], *([f'=1+{i}\n"b"', tree(x, "\n"), "007"] for i, x in rows)]
    ),
    "semicolons.csv": lambda rows: (
        "\ufeffExport\n\n"
        + table([["id", "tree"], *([f"-x{i}", tree(x)] for i, x in rows)], delimiter=";")
    ),
}
TEXTS = {
    "lines.txt": ("text", each(lambda i, x: f"{x}  (no. {i})\r\n")),
    "prose.txt": ("paragraphs", each(lambda i, x: f"{x}\n  on day {i}.\n\n")),
    "raw.csv": ("csv", each(lambda i, x: f'{i},"{x}\nat ""{i}"""\n', top="id,text\n")),
    "raw.jsonl": ("jsonl", each(lambda i, x: json.dumps({"text": x, "i": i}) + "\n")),
    "zhang.csv": ("zhang", each(lambda i, x: f'"{i}","{x} \\n now"\n')),
}


@pytest.fixture
def parser(monkeypatch):
    monkeypatch.setattr(parsing, "load", lambda _: lambda batch: [Printed(tree(x)) for x in batch])
    return ["--parser", "spacy"]


@pytest.fixture
def no_long_work(monkeypatch):
    monkeypatch.setattr(command, "duplicates", lambda *_, **__: pytest.fail("it came too late"))


def assert_reads_as_kept(given, copy, **reading):
    trees = dtk.read(given, **reading)
    keep = dtk.duplicates(trees).keep
    assert not keep.all()
    expected, back = trees[keep], dtk.read(copy, **reading)
    assert texts(back) == texts(expected)
    assert list(back.columns.items())[2:] == list(expected.columns.items())[2:]


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
@pytest.mark.parametrize("name", TREES)
def test_a_file_of_trees_loses_only_the_lines_of_its_duplicates(run, write, name):
    write(name, TREES[name](ALL))
    status, printed, error = run("duplicates", name, "--kept", f"out/{name}", "--lowercase")
    assert status == 0, error
    assert printed.endswith(f"out/{name}: 4 kept rows\n")
    assert Path("out", name).read_bytes() == TREES[name](KEPT).encode()
    assert_reads_as_kept(name, f"out/{name}")


@pytest.mark.parametrize("name", TEXTS)
def test_raw_text_stays_raw_text(run, write, parser, name):
    format, spell = TEXTS[name]
    write(name, spell(ALL))
    status, _, error = run("duplicates", name, "--kept", f"out/{name}", "--format", format, *parser)
    assert status == 0, error
    assert Path("out", name).read_bytes() == spell(KEPT).encode()
    assert_reads_as_kept(name, f"out/{name}", format=format, parser="spacy")


def test_a_folder_of_documents_loses_whole_files(run, write, parser):
    for i, words in ALL:
        write(f"in/{i}.txt", f"{words}\n\nThe end.\n")
    assert run("duplicates", "in", "--kept", "out", "--format", "document", *parser)[0] == 0
    assert {x.name: x.read_text("utf-8") for x in Path("out").iterdir()} == {
        f"{i}.txt": f"{words}\n\nThe end.\n" for i, words in KEPT
    }


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_the_encoding_stays_and_the_name_decides_the_compression(
    run, write, encoding, suffix, codec
):
    spell = TREES["a.csv"]
    write("a.csv.gz", gzip.compress(spell(ALL).encode(encoding)))
    flags = ["--encoding", encoding] * (encoding == "cp1252")
    assert run("duplicates", "a.csv.gz", "--kept", f"b.csv.{suffix}", *flags)[0] == 0
    assert run("duplicates", f"b.csv.{suffix}", "--kept", "c.csv", *flags)[0] == 0
    assert codec.decompress(Path(f"b.csv.{suffix}").read_bytes()) == spell(KEPT).encode(encoding)
    assert Path("c.csv").read_bytes() == spell(KEPT).encode(encoding)


def test_parquet_keeps_its_schema_and_its_partitions(run):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "n": pa.array(range(7), pa.int8()),
        "tree": list(map(tree, WORDS)),
        "kind": pa.array(list("ababbab")).dictionary_encode(),
        "more": [[{"a": i / 3}] for i in range(7)],
    }
    whole = pa.table(columns, metadata={"by": "me"})
    pq.write_table(whole, "a.parquet", row_group_size=3, compression="zstd")
    assert run("duplicates", "a.parquet", "--kept", "b.parquet")[0] == 0
    copy = pq.read_table("b.parquet")
    assert copy.schema.equals(pq.read_schema("a.parquet"), check_metadata=True)
    assert copy.to_pylist() == [whole.to_pylist()[i] for i, _ in KEPT]
    assert pq.read_metadata("b.parquet").row_group(0).column(0).compression == "ZSTD"
    pq.write_to_dataset(whole, "parts", ["kind"])
    assert run("duplicates", "parts", "--kept", "clean")[0] == 0
    assert_reads_as_kept("parts", "clean")


def test_several_files_become_a_folder_with_the_same_layout(run, write):
    write("in/a.csv", TREES["a.csv"](ALL[:3]))
    write("in/more/a.jsonl", TREES["a.jsonl"](ALL[3:6]))
    write("in/z.mrg", TREES["a.mrg"](ALL[6:]))
    for inputs, out in (["in"], "x"), (["in/a.csv", "in/more/*", "in/z.mrg"], "y"):
        assert run("duplicates", *inputs, "--kept", out)[0] == 0
        assert sorted(x.as_posix() for x in Path(out).rglob("*.*")) == [
            f"{out}/a.csv",
            f"{out}/more/a.jsonl",
        ]
        assert Path(out, "more/a.jsonl").read_text("utf-8") == TREES["a.jsonl"](KEPT[2:])
        assert_reads_as_kept("in", out)


@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
@pytest.mark.parametrize("on_error", ["skip", "zero"])
@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("a.mrg", "(S (NP (NN open)\n"),
        ("a.mrg", "()\n"),
        ("a.jsonl", "{broken\n"),
        ("a.conllu", "# sent_id = bad\n1\tx\tx\tX\t_\t_\t0\troot\t_\t_\n7\ty\n\n"),
        ("bare.tsv", "9\tx\t(S (NP\n"),
    ],
)
def test_a_bad_row_is_no_duplicate_so_it_stays(run, write, name, bad, on_error):
    spell = TREES[name]
    write(name, spell(ALL[:3]) + bad + spell(ALL[4:]))
    status, _, error = run("duplicates", name, "--kept", f"out/{name}", "--on-error", on_error)
    assert status == 0, error
    assert Path("out", name).read_text("utf-8") == spell(KEPT[:2]) + bad + spell(KEPT[3:])
    assert_reads_as_kept(name, f"out/{name}", on_error=on_error)


def test_what_a_dropped_sentence_opened_passes_to_the_next_kept_one(run, write):
    top = "# global.columns = ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC\n"
    owls, bees, cats = (sentence(i, WORDS[i]) for i in (0, 1, 5))
    write("test.conllu", owls)
    write(
        "a.conllu",
        f"{top}# newdoc id = 1\n# meta::by = me\n# newpar\n{owls}{bees}"
        f"# newdoc id = 2\n# newpar\n{owls}# newdoc id = 3\n{cats}# newpar\n{owls}",
    )
    assert run("duplicates", "a.conllu", "--against", "test.conllu", "--kept", "b.conllu")[0] == 0
    assert Path("b.conllu").read_text("utf-8") == (
        f"{top}# newdoc id = 1\n# meta::by = me\n# newpar\n{bees}# newdoc id = 3\n{cats}"
    )


def test_a_header_stays_even_if_no_row_does(run, write):
    write("test.mrg", TREES["a.mrg"](ALL))
    write("a.csv", TREES["a.csv"](ALL))
    write("a.mrg", f"# Licence: mine\n{tree('Owls nap')}\n{tree('Elks roam')}\n")
    for suffix, left in (
        ("csv", "note,tree,n\n"),
        ("mrg", f"# Licence: mine\n{tree('Elks roam')}\n"),
    ):
        run("duplicates", f"a.{suffix}", "--against", "test.mrg", "--kept", f"b.{suffix}")
        assert Path(f"b.{suffix}").read_text("utf-8") == left


def test_near_duplicates_in_a_long_file_with_no_last_line_feed(run, write):
    write("a.mrg", "\n".join(random_sentences(6000, random.Random(0), depth=2)))
    assert run("duplicates", "a.mrg", "--kept", "b.mrg")[0] == 0
    assert_reads_as_kept("a.mrg", "b.mrg")


def test_code_is_kept_as_a_table_with_its_source(run, write):
    pytest.importorskip("tree_sitter_python")
    source = "def {0}(x):\n    # {0}\n    return [x + 1 for x in range(x) if x % 2]"
    other = "def h(a):\n    while a:\n        a.pop()\n    raise ValueError(a, '=1')"
    write("src/a.py", f"{source.format('f')}\n\n{source.format('g')}\n\n{other}\n")
    flags = ["--format", "code", "--min-tokens", 5]
    assert run("duplicates", "src", *flags, "--kept", "kept.jsonl")[0] == 0
    rows = list(map(json.loads, Path("kept.jsonl").read_bytes().splitlines()))
    assert [(x["file"], x["line"], x["name"], x["source"].strip()) for x in rows] == [
        ("src/a.py", 1, "f", source.format("f")),
        ("src/a.py", 9, "h", other),
    ]
    assert dtk.read("kept.jsonl") == dtk.read("src", format="code", min_tokens=5)[[0, 2]]
    assert "name a .jsonl file" in run("duplicates", "src", *flags, "--kept", "kept.csv")[2]


OWLS = tree("Owls nap")


@pytest.mark.usefixtures("no_long_work")
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.mrg",
            f"{OWLS}\n{OWLS} {OWLS}\n",
            "a.mrg, line 2: --kept copies lines, and this one has",
        ),
        ("a.mrg", "(S (NN a)\n  (NN b)) (S (NN c)\n  (NN d))\n", "give each its own"),
        ("a.mrg", f"Owls nap\n{OWLS}\n" * 3, "line 3: --kept copies lines, and this one may go"),
        ("a.json", json.dumps([{"tree": OWLS}] * 2, indent=1), "convert it to JSON Lines"),
        ("a.jsonl", json.dumps({"sentences": [{"parse": OWLS}] * 2}), "shares its lines"),
        ("a.conllu", f"<doc>\n{sentence(0, 'Owls nap')}</doc>\n", "remove the tags"),
    ],
)
def test_rows_that_lines_do_not_separate_are_refused_at_once(run, write, name, content, message):
    write(name, content)
    status, _, error = run("duplicates", name, "--kept", f"b{Path(name).suffix}")
    assert (status, message in error, os.listdir()) == (1, True, [name]), error


@pytest.mark.usefixtures("no_long_work")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("- --kept b.mrg", "save standard input as a file"),
        ("in/a.mrg --kept b.csv", "must end in .mrg"),
        ("in/a.mrg --kept in/a.mrg --overwrite", "is an input"),
        ("in/a.mrg --against c.mrg --kept c.mrg --overwrite", "is an input"),
        ("in/a.mrg --kept c.mrg", "--overwrite"),
        ("in/a.mrg c.mrg --kept b.mrg", "name a folder"),
        ("in --kept in/clean", "would be read as part of in"),
        ("in --kept . --overwrite", "is an input"),
        ("in --kept mine --overwrite", "new or empty folder"),
        ("in --kept out -o out/r.html", "for the kept rows alone"),
    ],
)
def test_an_output_that_could_do_harm_is_refused(run, write, arguments, message):
    for name in ("in/a.mrg", "c.mrg", "mine/notes.txt"):
        write(name, OWLS)
    before = sorted(Path().rglob("*"))
    status, _, error = run("duplicates", *arguments.split())
    assert (status, message in error, sorted(Path().rglob("*"))) == (1, True, before), error


def test_an_input_that_changes_meanwhile_gives_no_copy(run, write, monkeypatch):
    def changing(*arguments, **keywords):
        write("a.mrg", TREES["a.mrg"](ALL[1:]))
        return dtk.duplicates(*arguments, **keywords)

    write("a.mrg", TREES["a.mrg"](ALL))
    monkeypatch.setattr(command, "duplicates", changing)
    assert "was changed during the run" in run("duplicates", "a.mrg", "--kept", "b.mrg")[2]
    assert os.listdir() == ["a.mrg"]


def test_a_copy_that_does_not_read_back_is_not_published(run, write, monkeypatch):
    write("a.mrg", TREES["a.mrg"](ALL))
    monkeypatch.setattr(kept._File, "_copy_lines", lambda self, _, path: path.write_text(OWLS))
    assert "would not read as the kept rows" in run("duplicates", "a.mrg", "--kept", "b.mrg")[2]
    assert os.listdir() == ["a.mrg"]
