"""Print how long reading source code takes, beside tree-sitter's own parse, all in this run.

Parsing is the time in `Parser.parse` during a `dtk.read` on one thread. Converting is all the rest
of that call: it lists and reads the files, walks and frees the trees, and names and packs the rows.
"""

import argparse
import statistics
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import dtk
from benchmarks import contenders
from dtk.base.errors import held_notices
from dtk.base.settings import thread_count
from dtk.io.languages import Language


def read_seconds(folder: str, threads: int) -> float:
    started = time.perf_counter()
    with held_notices():
        dtk.read(folder, format="code", threads=threads)
    return time.perf_counter() - started


def one_round(folder: str, threads: int) -> tuple[float, ...]:
    """Gives the megabytes, the seconds of parsing and of converting, their ratio, and the gain."""
    make_parser, sizes, times = Language.parser, [], []

    def timed_parser(*arguments: object) -> object:
        parser = make_parser(*arguments)

        def parse(text: bytes) -> object:
            started = time.perf_counter()
            tree = parser.parse(text)
            times.append(time.perf_counter() - started)
            sizes.append(len(text))
            return tree

        return SimpleNamespace(parse=parse)

    with mock.patch.object(Language, "parser", timed_parser):
        one = read_seconds(folder, 1)
    parse, convert = sum(times), one - sum(times)
    return sum(sizes) / 1e6, parse, convert, convert / parse, one / read_seconds(folder, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", default=[str(Path(dtk.__file__).parent)])
    parser.add_argument("--threads", type=int, default=thread_count(None))
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    print(f"{contenders.machine()}; medians of {flags.rounds} rounds")
    print(f"| Folder | MB | Parsing | Converting | Ratio | Gain from {flags.threads} threads |")
    for folder in flags.folders:
        rounds = [one_round(folder, flags.threads) for _ in range(flags.rounds)]
        medians = map(statistics.median, zip(*rounds, strict=True))
        print("| {} | {:.0f} | {:.1f} s | {:.1f} s | {:.2f} | {:.1f} |".format(folder, *medians))


if __name__ == "__main__":
    main()
