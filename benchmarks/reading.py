"""Print how fast each format is read, beside conllu and nltk, all taken in this run."""

import argparse
import csv
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import conllu
import nltk
import numpy as np

import dtk
from benchmarks import contenders
from benchmarks.contenders import Contender, laps
from dtk.apps.bench.timing import ratio
from dtk.io import paths

BRACKETS = "brackets, one file"
_LEAST_BYTES = 5_000_000


def as_conllu(number: int, tree: dtk.Tree) -> str:
    """The tree's words and tags, with each phrase's first word as its head."""
    words: list[str] = []
    stack = [(tree, 0, "root")]  # a node, the word that it depends on, and its relation
    while stack:
        node, above, relation = stack.pop()
        if node.children and node.children[0].children:
            head = len(words) + 1
            first, *others = node.children
            stack += [(child, head, child.label.lower()) for child in reversed(others)]
            stack.append((first, above, relation))
            continue
        form = "_".join(node.words)
        fields = [len(words) + 1, form, form.lower(), node.label, node.label, "_", above]
        words.append("\t".join(map(str, [*fields, relation, "_", "_"])) + "\n")
    return f"# sent_id = {number}\n# text = {' '.join(tree.words)}\n{''.join(words)}\n"


def write_files(treebank: str, folder: Path) -> dict[str, Path]:
    """The same trees in each format."""
    trees = [tree for tree in dtk.read(treebank) if tree.children]
    files = paths.expand([treebank])
    if all(file.endswith((".mrg", ".ptb")) for file in files):
        brackets = b"\n".join(Path(file).read_bytes() for file in files)  # in their own layout
    else:
        brackets = "".join(f"{tree}\n" for tree in trees).encode()
    copies = 1 + _LEAST_BYTES // len(brackets)
    trees *= copies
    made = {BRACKETS: folder / "t.mrg", "TSV": folder / "t.tsv", "CoNLL-U": folder / "t.conllu"}
    made[BRACKETS].write_bytes(b"\n".join([brackets] * copies))
    with made["TSV"].open("w", encoding="utf-8", newline="") as file:
        rows = ([i % 2, " ".join(tree.words), tree] for i, tree in enumerate(trees))
        csv.writer(file, "excel-tab", lineterminator="\n").writerows(
            [["label", "text", "tree"], *rows]
        )
    made["CoNLL-U"].write_text("".join(map(as_conllu, range(len(trees)), trees)), "utf-8")
    return made


def with_nltk(path: Path) -> list[object]:
    with path.open(encoding="utf-8", newline="") as file:
        return [
            nltk.Tree.fromstring(row["tree"]) for row in csv.DictReader(file, dialect="excel-tab")
        ]


def with_conllu(path: Path) -> list[object]:
    with path.open(encoding="utf-8") as file:
        return list(conllu.parse_tree_incr(file))


def readers(files: dict[str, Path]) -> Iterator[tuple[Contender, int]]:
    """Each with its number of trees. A peer is first checked to give dtk's trees."""
    peers: dict[str, tuple[str, Callable[[Path], list[object]]]] = {
        "TSV": ("csv and nltk", with_nltk),
        "CoNLL-U": ("conllu", with_conllu),
    }
    for name, path in files.items():
        size, trees = path.stat().st_size, dtk.read(path)
        for threads in (1, 2):
            run = functools.partial(dtk.read, path, threads=threads)
            yield Contender(name, threads, size, run), len(trees)
        if name in peers:
            peer, read = peers[name]
            if dtk.read(read(path)) != trees:
                raise AssertionError(f"{peer} reads other trees from {path.name}")
            yield (
                Contender(f"{name}, by {peer}", 1, size, functools.partial(read, path)),
                len(trees),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--conllu", type=Path, help="a real file, in place of the treebank's")
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = write_files(flags.treebank, Path(folder))
        entries = list(readers(files | {"CoNLL-U": flags.conllu or files["CoNLL-U"]}))
        size = sum(Path(file).stat().st_size for file in paths.expand([flags.treebank]))
        for threads in (1, 2):
            run = functools.partial(dtk.read, flags.treebank, threads=threads)
            entries.append((Contender("the treebank as it is", threads, size, run), len(run())))
        rates = laps([contender for contender, _ in entries], flags.rounds)
    print(f"\nReading, median of {flags.rounds} rounds; {contenders.machine()}")
    print(f"{'':26} threads    MB/s     trees/s  × brackets' MB/s")
    for contender, trees in entries:
        own = rates[contender.name, contender.threads]
        rate, share = float(np.median(own)), ratio(own, rates[BRACKETS, 1])
        print(
            f"{contender.name:26}{contender.threads:8}{rate / 1e6:8.1f}"
            f"{rate / contender.items * trees:12,.0f}{share:18.2f}"
        )


if __name__ == "__main__":
    main()
