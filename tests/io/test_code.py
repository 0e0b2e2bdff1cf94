"""Source code as rows, against Python's `ast`, a plain walk over tree-sitter's nodes, and git."""

import ast
import csv
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import dtk
from dtk.io import code
from dtk.io.languages import LANGUAGES, language_of

pytest.importorskip("tree_sitter_rust")

BASE = Path(dtk.__file__).parent / "base"
# Each file's text, and its functions with their first and last lines. Each comment says "note".
FILES = {
    "a.PY": (
        'class A:\n  """note"""\n  @cache\n  def f(self):  # note\n    "note"\n'
        '    def g(): return """é\n(b)\\n"""\n    return g\n    # note\nasync def h(): f"{h}"\n',
        [("A.f", 3, 8), ("h", 10, 10)],
    ),
    "a.c": (
        "static char *f(int n) { /* note */\n#if A\n#define B 1 // note\n#endif\n return 0; }\n"
        "int g(void);\nint (*h(void))(int) { return 0; } // note\n",
        [("f", 1, 5), ("h", 7, 7)],
    ),
    "a.h": (
        "namespace n { struct A {\n A() = default;\n ~A() {} // note\n"
        " operator bool() const { return 1; } };\ntemplate <class T>\nT& A::f() { return x; } }\n"
        "class EXPORT B { int g() { return 1; } };\n",
        [("n.A.~A", 3, 3), ("n.A.operator bool", 4, 4), ("n.A.f", 5, 6), ("B.g", 7, 7)],
    ),
    "A.java": (
        "class A {\n /** note */\n A() {}\n interface B { int f();\n  @X\n"
        "  default int g() { return h(x -> 1); } } } // note\n",
        [("A.A", 3, 3), ("A.B.g", 5, 6)],
    ),
    "a.jsx": (
        "const f = x => <b>{x}</b>; // note\nclass A { g() { return () => 1 } }\n"
        "A.prototype.h = function () { /* note */ };\nlet o = { k: function* () {} };\n",
        [("f", 1, 1), ("A.g", 2, 2), ("A.h", 3, 3), ("o.k", 4, 4)],
    ),
    "a.tsx": (
        "namespace N { export function f(x: number) { return <b/> } } // note\n"
        "abstract class A { abstract g(): void;\n h = (): void => {\n } }\n",
        [("N.f", 1, 1), ("A.h", 3, 4)],
    ),
    "a.go": (
        "package a\n// note\nfunc (s *S[T]) F() int {\n\treturn 1 // note\n}\n"
        "var g = func() {}\nfunc h() { go func() {}() }\n",
        [("S.F", 3, 5), ("g", 6, 6), ("h", 7, 7)],
    ),
    "a.rs": (
        "//! note\nmod m { impl<T> Tr for A<T> {\n /// note\n"
        " fn f(&self) -> u8 { /** note */ 1 } } }\n"
        "trait B { fn g(); fn h() {} }\n",
        [("m.A.f", 4, 4), ("B.h", 5, 5)],
    ),
}
BODY = "".join(f"x = g(x, {n}); " for n in range(8))


def read(source, **keywords):
    return dtk.read(source, format="code", **{"min_tokens": 0} | keywords)


def places(trees):
    return [*zip(*(trees.columns[x] for x in ("name", "line", "last_line")), strict=True)]


def walked(node, text):
    """The node's tree, or None for a comment or a docstring."""
    own = node.text.decode()
    if "comment" in node.type or own.strip('"') == "note":
        return None
    if not node.children:
        own = own.partition(" //")[0]
        is_bare = not own or (own == node.type and not node.is_named)
        return dtk.Tree(node.type, [] if is_bare else [own])
    children, position = [], node.start_byte
    for child in node.children:
        children += [text[position : child.start_byte].decode().strip(), walked(child, text)]
        position = child.end_byte
    children.append(text[position : node.end_byte].decode().strip())
    return dtk.Tree(node.type, [child for child in children if child])


@pytest.mark.parametrize("name", FILES)
def test_each_language_has_its_functions_and_trees(name, write):
    text, functions = FILES[name]
    trees, whole = read(path := write(name, text)), read(path, unit="file")
    assert places(trees) == functions
    root = language_of(name).parser(path.suffix).parse(text.encode()).root_node
    assert [*whole] == [walked(root, text.encode())]
    assert "note" not in str(whole[0])
    for tree, source, (_, first, last) in zip(
        trees, trees.columns["source"], functions, strict=True
    ):
        assert str(tree) in str(whole[0])
        assert source in "\n".join(text.split("\n")[first - 1 : last])
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        again = read(write(name, text.replace("\n", "\r\n").encode(encoding)))
        assert (again, again.columns) == (trees, trees.columns)
    assert pickle.loads(pickle.dumps(trees)) == trees
    parse = language_of(name).parser(path.suffix).parse
    assert dtk.read(parse(text.replace("\n", "\r\n").encode())) == dtk.read(parse(text.encode()))


def test_names_and_lines_are_those_of_ast():
    def outermost(node, prefix):
        for x in ast.iter_child_nodes(node):
            if isinstance(x, ast.FunctionDef):
                if all(
                    isinstance(getattr(y, "value", None), ast.Constant) and type(y) is ast.Expr
                    for y in x.body
                ):
                    continue
                yield prefix + x.name, min(y.lineno for y in [x, *x.decorator_list]), x.end_lineno
            else:
                yield from outermost(
                    x, prefix + f"{x.name}." if type(x) is ast.ClassDef else prefix
                )

    modules = [ast.parse(file.read_bytes()) for file in sorted(BASE.glob("*.py"))]
    every, usual = read(BASE), dtk.read(BASE, format="code")
    assert places(every) == [x for module in modules for x in outermost(module, "")]
    assert [*usual] == [tree for tree in every if len(tree.words) >= 50]
    assert usual.left_out == len(every) - len(usual) > 0


def test_a_python_stub_is_no_row(write):
    bodies = ["...", '"Text."', '"Text."\n    ...  # later', "pass", "return ...", "x = 1\n    ..."]
    source = "".join(f"@overload\ndef f{i}(x):\n    {body}\n" for i, body in enumerate(bodies))
    rows = dtk.read(write("a.py", source), format="code", min_tokens=0)
    assert rows.columns["name"] == ["f3", "f4", "f5"]


def test_wrappers_give_way_to_their_functions():
    text = f"""(function () {{ function f(x) {{ {BODY} }}
      describe("a", () => {{ it("b", () => {{ {BODY} }}) }}) }})()
      function g() {{ return x => {{ {BODY} }} }}"""
    names = read(text, language="javascript").columns["name"]
    assert names == ["f", 'describe("a").it("b")', "g"]


@pytest.mark.parametrize("broken", ["def (:", "def f(x:", "def f(x)", "if ["])
def test_a_syntax_error_loses_no_code(broken):
    text = f"def a(): return 1\n{broken}\n  if hidden: {BODY}\ndef z(x): return last\n"
    trees = read(text, language="python")
    assert {"a", "hidden", "last"} <= {word for tree in trees for word in tree.words}


@pytest.mark.parametrize("indent", ["", "    "])
def test_an_unclosed_bracket_leaves_the_other_functions_whole(write, indent):
    sound = "@cache(\n  1)\n@wraps\ndef f(x):\n  def g(): return [x]\n  return g\n\n"
    top, lines = (
        "class A:\n" if indent else "import a\n",
        f"{sound}def broken(x:\n  y = (1\n{sound}",
    )
    trees = read(write("a.py", top + textwrap.indent(lines, indent) + sound))
    whole = [row for row, tree in enumerate(trees) if tree == read(write("b.py", sound))[0]]
    assert places(trees[whole]) == [("f", 2, 7), ("f", 11, 16), ("f", 18, 23)]
    assert len(trees) == 4
    assert "broken" in trees[1].words


def test_code_has_no_column_of_labels(run):
    status, _, error = run("train", BASE, "--format", "code", "-o", "model")
    assert status == 1
    assert "there is no column for the labels" in error


def test_an_error_in_a_docstring_stops_nothing(write):
    trees = read(write("a.py", 'def f():\n    "He said "hi" to me"\n\ndef g():\n    return 1\n'))
    assert places(trees) == [("f", 1, 2), ("g", 4, 5)]


@pytest.mark.parametrize(
    ("name", "head"),
    [
        ("a.c", "TEST(A, b)"),
        ("a.c", "main()"),
        ("a.cpp", 'TEST_CASE("adds")'),
        ("a.h", "int f(x) int x;"),
    ],
)
def test_a_function_that_a_macro_heads_is_not_lost(write, name, head):
    sound = "int ok(int x) { return x; }\n"
    trees = read(write(name, f"{sound}{head} {{ check(needle, 1); }}\n{sound}"))
    assert ["needle" in tree.words for tree in trees] == [False, True, False]


def test_files_of_next_to_nothing_are_programs(write):
    (go,) = read(write("a.go", "package a\nconst a = 1"), unit="file")
    assert go.words == ["package", "a", "const", "a", "=", "1"]
    for text in ";", "{}":
        (java,) = dtk.read(write("a.java", text), unit="file", hide_words="content")
        assert "".join(java.words) == text


def test_a_file_among_texts_is_refused(write):
    with pytest.raises(dtk.InputError, match=r"a\.py is a file among texts"):
        dtk.read([str(write("a.py", "x = 1\n")), "y = 2\n"], language="python")


def test_workers_import_nothing_from_the_current_folder(write, tmp_path, monkeypatch):
    write("random.py", "open('ran', 'w')\ndef f(): return 1\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    monkeypatch.setattr(code, "_BYTES_WORTH_PROCESSES", 0)
    assert places(read(tmp_path, threads=2)) == [("f", 2, 2)]
    assert not (tmp_path / "ran").exists()


def test_awkward_files_do_not_stop_a_run(write, tmp_path):
    write("deep.py", "def deep(): return " + "(" * 20_000 + "1" + ")" * 20_000)
    write("empty.py", "")
    write("gbk.c", "int gbk() { /* 中文 */ return 0; } // 注释".encode("gbk"))
    write("long.py", "".join(f"def long(): return '{'é ' * 40_000}{x}'\n" for x in "ab"))
    write("min.js", "function m(a){return a+1}" * 3000)
    write("video.ts", bytes(range(256)) * 20)
    with pytest.warns(dtk.InputWarning, match="1 file of binary data.*video.ts"):
        trees = read(tmp_path)
    assert trees.columns["name"] == ["deep", "gbk", "long", "long", *["m"] * 3000]
    assert trees[2] != trees[3]
    assert pickle.loads(pickle.dumps(trees[:4])) == trees[:4]


def test_a_string_in_another_encoding_warns(write):
    path = write("a.py", "def f(): return 'é'".encode("latin-1"))
    with pytest.warns(dtk.InputWarning, match="--encoding"):
        read(path)
    assert "é" in read(path, encoding="latin-1")[0].words


@pytest.mark.skipif(not shutil.which("git"), reason="git is the oracle")
def test_a_folder_has_the_files_that_git_sees(write, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    write(".gitignore", "gen_*\r\n/s/top.py\nout/\n!s/out/a.py\n!\n")
    write("s/t/.gitignore", "!gen_kept.py\n/b.py\n")
    for name in ["a", "top", "gen_a", "out/a", "t/top", "t/b", "t/u/b", "t/gen_kept", "t/gen_b"]:
        write(f"s/{name}.py", "def f(): pass")
    git = ["git", "ls-files", "-o", "--exclude-per-directory=.gitignore", "s/*.py"]
    seen = subprocess.check_output(git, cwd=tmp_path, text=True).split()
    write("s/.venv/a.py", "def f(): pass")
    for link, target in {
        "0.py": "a.py",
        "0": "t",
        "t/loop": "..",
        "up": "..",
        "x.py": "x.py",
    }.items():
        (tmp_path / "s" / link).symlink_to(target)
    assert read(tmp_path / "s").columns["file"] == [str(tmp_path / x) for x in seen]
    assert len(read([tmp_path / "s/gen_a.py", tmp_path / "s/out"])) == 2


def test_the_format_and_the_language_are_told_or_asked_for(write, tmp_path, monkeypatch):
    text = f"int f(int x) {{ {BODY} }}\n"
    assert len(dtk.read(write("src/a.c", text))) == 1
    assert [*dtk.read(write("trees.c", "(S (V go))"))] == [dtk.Tree.parse("(S (V go))")]
    with pytest.raises(dtk.InputError, match="--format code"), pytest.warns(dtk.InputWarning):
        dtk.read(tmp_path / "src")
    with pytest.raises(dtk.InputError, match=r"1\.txt.*--language"):
        read(write("1.txt", text))
    for source in tmp_path / "*.txt", io.BytesIO(text.encode()), [text]:
        assert dtk.read(source, language="c") == dtk.read(tmp_path / "src/a.c")
    with pytest.warns(dtk.InputWarning, match="left out 1 function"):
        read(tmp_path / "src", min_tokens=999)
    monkeypatch.setitem(sys.modules, "tree_sitter", None)
    with pytest.raises(ImportError, match="extra 'code'"):
        read(tmp_path / "src")
    assert {language_of(name).name for name in FILES} == {*LANGUAGES}


def test_threads_and_processes_give_the_same_rows(monkeypatch):
    monkeypatch.setattr(code, "_GROUP_BYTES", 5000)
    alone, threaded, started = read(BASE, threads=1), read(BASE, threads=3), []
    monkeypatch.setattr(code, "_BYTES_WORTH_PROCESSES", 0)
    start = subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *x, **y: started.append(start(*x, **y)) or started[-1]
    )
    for trees in threaded, read(BASE, threads=2):
        assert (trees, trees.columns) == (alone, alone.columns)
    assert [process.returncode is None for process in started] == [False, False]


@pytest.mark.slow
def test_the_commands_read_code(run, write):
    for n in range(24):
        body = f"if x > {n}: x = -x" if n % 2 else f"for y in x: x += y * {n}"
        write(f"src/{'ab'[n % 2]}/{n}.py", f"def f{n}(x):\n  {body}\n  {BODY}\ndef g(): pass\n")
    as_code, query = ["--format", "code"], "src/a/2.py"

    def output(*arguments):
        status, out, err = run(*arguments)
        assert status == 0, err
        return out + err

    encode = ["encode", "src", *as_code, "-o", "v.npz"]
    assert "left out 24 functions" in output(*encode)
    assert "24 done before" in output(*encode, "--resume")
    assert "min_tokens was None and is now 0" in run(*encode, "--resume", "--min-tokens", 0)[2]
    inputs = json.loads(Path("v.npz.json").read_text())["inputs"]
    assert [(x["bytes"], x["examples"]) for x in inputs] == [
        (os.path.getsize(x["path"]), 1) for x in inputs
    ]
    assert "12" in output("find", "src", "(unary_operator - (identifier x))", *as_code, "--count")
    output("search", "src", *as_code, "--unit", "file", "--save", "index")
    for corpus in ["index"], ["src", *as_code]:
        output("search", *corpus, query, "-k", 1, "-o", "hits.csv", "--overwrite")
        hit = next(csv.DictReader(io.StringIO(Path("hits.csv").read_text("utf-8-sig"))))
        assert (hit["file"], float(hit["score"])) == (query, pytest.approx(1, abs=1e-3))
    output("compare", "src/a", "src/b", *as_code)
    output("train", "src", *as_code, "--unit", "file", "--label-from", "folder", "-o", "model")
    assert "24 predictions" in output("predict", "model", "src", *as_code, "-o", "p.jsonl")
    row = json.loads(Path("p.jsonl").read_text().splitlines()[0])
    assert (row["file"], row["name"], row["prediction"]) == ("src/a/0.py", "0.py", "a")
    output("explain", "model", query)
    output("bench", "src", *as_code, "--seconds", 0.1, "--method", "sparse", "--threads", 1)
    assert "needs no --parser" in run("parse", "src", *as_code)[2]
