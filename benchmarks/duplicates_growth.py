"""The time and peak memory of finding duplicates, for 100,000 rows and for a million (Linux).

python -m benchmarks.duplicates_growth gum/
python -m benchmarks.duplicates_growth --format code sources/
"""

import argparse
import collections
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import dtk
from benchmarks.contenders import machine
from benchmarks.recombined import recombined

_SIZES = 100_000, 1_000_000
# It takes the format and the settings, and the inputs on its standard input.
_JOB = """
import re, sys, time, dtk
start = time.perf_counter()
trees = dtk.read(sys.stdin.read().splitlines(), format=sys.argv[1])
read = time.perf_counter()
found = dtk.duplicates(trees, drop_words="drop_words" in sys.argv)
times = f"{read - start:.1f} s to read | {time.perf_counter() - read:.1f} s"
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e9
print(f"| {' '.join(sys.argv[1:])} | {times} | {peak:.1f} GB | {found} |")
"""


def measure(files: list[str], *arguments: str) -> None:
    command = [sys.executable, "-c", _JOB, *arguments]
    subprocess.run(command, input="\n".join(files), text=True, check=True)


def of_sentences(inputs: list[str]) -> None:
    """Recombines a treebank's phrases into distinct trees."""
    trees = dtk.read(inputs)
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "corpus.mrg")
        for rows in _SIZES:
            with corpus.open("w", encoding="utf-8") as file:
                file.writelines(f"{tree}\n" for tree in recombined(trees, rows))
            measure([str(corpus)], "brackets")
            measure([str(corpus)], "brackets", "drop_words")


def of_code(inputs: list[str]) -> None:
    """Draws files at random, until they have so many functions."""
    functions = collections.Counter(dtk.read(inputs, format="code")._files())
    files = random.Random(0).sample(sorted(functions), len(functions))
    chosen, total = [], 0
    for rows in _SIZES:
        while files and total < rows:
            chosen.append(files.pop())
            total += functions[chosen[-1]]
        measure(sorted(chosen), "code")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--format", choices=["code"])
    flags = parser.parse_args()
    print(machine(), flush=True)
    (of_code if flags.format else of_sentences)(flags.inputs)


if __name__ == "__main__":
    main()
