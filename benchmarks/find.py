"""Times `dtk find` beside reading the same trees, and beside nltk's tgrep.

python -m benchmarks.find gum/
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nltk.tgrep import tgrep_compile
from nltk.tree import ParentedTree

import dtk
from benchmarks.contenders import machine
from benchmarks.scale import grow

# Each fragment, and the same in tgrep's language.
FRAGMENTS = {
    "(PRN (, ,) (S) (, ,))": "PRN <1 (/^,$/ <: /^,$/) <2 S <3 (/^,$/ <: /^,$/) !<4 /./",
    "(PP-TMP (IN) (NP (CD)))": "PP-TMP <1 IN <2 (NP <: CD) !<3 /./",
    "(NP (DT) (NN))": "NP <1 DT <2 NN !<3 /./",
}
# Reading that keeps no tree, which is faster than `dtk.read`.
_READING = """
import sys
from dtk.base.settings import thread_count
from dtk.io.options import Options
from dtk.io.reading import read_batches
print(sum(map(len, read_batches(sys.argv[1], Options(), thread_count(None)))), "trees")
"""


def timed(arguments: list[str], output: Path) -> tuple[float, str]:
    """Runs Python with its output in a file. Gives the seconds and the last line."""
    with output.open("w+b") as file:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], stdout=file, check=True)
        seconds = time.perf_counter() - start
        file.seek(max(file.tell() - 200, 0))
        return seconds, file.read().splitlines()[-1].decode()


def against_reading(corpus: Path, folder: Path, repeats: int) -> None:
    """Prints each job's best time. The jobs take turns, each in a process of its own."""
    jobs = {"reading": ["-c", _READING, str(corpus)]}
    for fragment in FRAGMENTS:
        command = ["-m", "dtk", "find", str(corpus), fragment]
        jobs |= {f"counting {fragment}": [*command, "--count"], f"listing {fragment}": command}
    turns = [[timed(x, folder / "out.txt") for x in jobs.values()] for _ in range(repeats)]
    best = [min(results) for results in zip(*turns, strict=True)]
    for name, (seconds, found) in zip(jobs, best, strict=True):
        print(f"| {name} | {seconds:.2f} s | {seconds / best[0][0]:.2f} × reading | {found} |")


def against_tgrep(corpus: Path) -> None:
    """Prints the times of reading and of matching, on one thread, and checks each tree's count."""
    start = time.perf_counter()
    ours = dtk.read(corpus, threads=1)
    middle = time.perf_counter()
    theirs = list(map(ParentedTree.fromstring, re.findall(".+", corpus.read_text("utf-8"))))
    end = time.perf_counter()
    print(
        f"| reading {len(ours):,} trees | dtk {middle - start:.4f} s | nltk {end - middle:.2f} s |"
    )
    for fragment, pattern in FRAGMENTS.items():
        start = time.perf_counter()
        counts = dtk.find(ours, fragment, threads=1)
        middle, matches = time.perf_counter(), tgrep_compile(pattern)
        expected = [sum(map(bool, map(matches, tree.subtrees()))) for tree in theirs]
        end = time.perf_counter()
        assert counts.tolist() == expected
        times = f"dtk {middle - start:.4f} s | tgrep {end - middle:.2f} s"
        print(f"| {fragment} | {times} | both {sum(expected):,} times |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank")
    parser.add_argument("--trees", type=int, default=1_000_000)
    parser.add_argument("--tgrep-trees", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    flags = parser.parse_args()
    trees = dtk.read(flags.treebank)
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        corpus = Path(name, "corpus.mrg")
        grow(trees, flags.trees, corpus)
        against_reading(corpus, Path(name), flags.repeats)
        grow(trees, flags.tgrep_trees, corpus)
        against_tgrep(corpus)


if __name__ == "__main__":
    main()
