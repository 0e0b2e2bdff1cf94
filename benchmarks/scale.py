"""The time and peak memory of `dtk encode` as a corpus grows (Linux)."""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dtk
from benchmarks.contenders import machine

_COMMAND = """
import re, sys, dtk.cli
assert dtk.cli.main(["encode", "--overwrite", *sys.argv[1:]]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def grow(trees: dtk.Treebank, rows: int, path: Path) -> None:
    """Each further copy of the treebank has words of its own, so the vocabulary grows in step."""
    marked = [re.sub(r"(?<!\))\)", "\0)", str(tree)) + "\n" for tree in trees]
    copies = (text.replace("\0", str(copy or "")) for copy in itertools.count() for text in marked)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(itertools.islice(copies, rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank")
    flags = parser.parse_args()
    trees = dtk.read(flags.treebank)
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        corpus = Path(name, "corpus.mrg")
        for method, dim, sizes in (
            ("convolution", 4000, (len(trees), 10 * len(trees))),
            ("spectral", 4000, (len(trees), 10 * len(trees))),
            ("spectral", 256, (100_000, 1_000_000)),
            ("sparse", 2**20, (100_000, 1_000_000)),
        ):
            output = Path(name, "out.npz" if method == "sparse" else "out.npy")
            for rows in sizes:
                grow(trees, rows, corpus)
                arguments = [str(corpus), "-o", str(output), "--method", method, "--dim", str(dim)]
                start = time.perf_counter()
                printed = subprocess.check_output([sys.executable, "-c", _COMMAND, *arguments])
                seconds, megabytes = time.perf_counter() - start, int(printed.split()[-1]) / 1024
                print(f"| {method} | {dim} | {rows:,} | {seconds:.1f} s | {megabytes:.0f} MB |")
                output.unlink()


if __name__ == "__main__":
    main()
