"""Print how long reading source code takes, beside tree-sitter's own parse, all in this run.

Parsing is `Parser.parse` alone, on bytes in memory. Converting is all that `dtk.read` adds on one
thread: it lists and reads the files, walks the trees, and names and packs the rows.
"""

import argparse
import statistics
import time
from pathlib import Path

import dtk
from benchmarks import contenders
from dtk.base.errors import held_notices
from dtk.base.settings import thread_count
from dtk.io import paths
from dtk.io.languages import language_of, suffix_of
from dtk.io.options import Options


def parse_seconds(files: list[str]) -> tuple[float, float]:
    """Times tree-sitter's parsing of the files, and its freeing of their trees."""
    parsing = freeing = 0.0
    for file in files:
        parser, text = language_of(file).parser(suffix_of(file)), Path(file).read_bytes()
        started = time.perf_counter()
        tree = parser.parse(text)
        parsed = time.perf_counter()
        del tree
        parsing, freeing = parsing + parsed - started, freeing + time.perf_counter() - parsed
    return parsing, freeing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=str(Path(dtk.__file__).parent))
    parser.add_argument("--language")
    parser.add_argument("--threads", type=int, default=thread_count(None))
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    reading = {"format": "code", "language": flags.language}
    files, rows = paths.expand([flags.folder], Options(**reading)), set()

    def read(threads: int) -> float:
        started = time.perf_counter()
        with held_notices():
            rows.add(len(dtk.read(flags.folder, threads=threads, **reading)))
        return time.perf_counter() - started

    rounds = [(*parse_seconds(files), read(1), read(flags.threads)) for _ in range(flags.rounds)]
    parse, free, one, many = map(statistics.median, zip(*rounds, strict=True))
    convert = one - parse - free
    (functions,) = rows
    print(f"\nSource code, median of {flags.rounds} rounds; {contenders.machine()}")
    print(f"{len(files):,} files, {sum(files.sizes()) / 1e6:.1f} MB, {functions:,} functions")
    print(f"{'tree-sitter parses':24}{parse:8.2f} s")
    print(f"{'tree-sitter frees':24}{free:8.2f} s")
    print(f"{'dtk converts':24}{convert:8.2f} s  {convert / parse:.2f} × the parse")
    print(f"{'all, on 1 thread':24}{one:8.2f} s")
    print(f"{f'all, on {flags.threads} threads':24}{many:8.2f} s  {one / many:.2f} × as fast")


if __name__ == "__main__":
    main()
