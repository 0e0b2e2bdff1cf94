"""Time the whole `dtk encode` command on a large corpus, beside an earlier commit's (Linux)."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import dtk
from benchmarks import release
from benchmarks.contenders import machine
from benchmarks.reading import as_conllu
from benchmarks.scale import grow
from dtk.apps.bench.timing import ratio

METHODS = {
    "sparse": ("npz", ["--method", "sparse"]),
    "spectral, dim 256": ("npy", ["--method", "spectral", "--dim", "256"]),
}
INPUTS = ["one file", "small files", "TSV", "CoNLL-U"]
TREES_A_FILE = 50

_PLAIN = "import sys, dtk.cli; sys.exit(dtk.cli.main())"
# The processor time of each part that only one thread can do, as a share of the job's.
_SHARES = """
import json, time, dtk.cli, dtk.cli.encode, dtk._core as core
from dtk.io.digests import Digests
from dtk.storage.output import Job
seconds = {"hashing": 0.0, "writing": 0.0}
def timed(name, work):
    def run(*arguments):
        start = time.thread_time()
        work(*arguments)
        seconds[name] += time.thread_time() - start
    return run
Digests._hash_block, Job._keep = timed("hashing", Digests._hash_block), timed("writing", Job._keep)
time.sleep(0.3)  # until BLAS's threads have stopped spinning
own, whole = time.thread_time() - core.seconds_in_parallel_work(), time.process_time()
assert dtk.cli.main() == 0
seconds["calling"] = time.thread_time() - core.seconds_in_parallel_work() - own
print(json.dumps({name: x / (time.process_time() - whole) for name, x in seconds.items()}))
"""


def write_input(kind: str, trees: dtk.Treebank, rows: int, folder: Path) -> Path:
    """Writes so many trees. In brackets, their vocabulary grows with them."""
    path = folder / {"TSV": "t.tsv", "CoNLL-U": "t.conllu"}.get(kind, "t.mrg")
    if path.suffix != ".mrg":
        trees_with_words = [tree for tree in trees if tree.children]
        texts = [
            f"{i % 2}\t{tree}\n" if kind == "TSV" else as_conllu(i, tree)
            for i, tree in enumerate(trees_with_words)
        ]
        with path.open("w", encoding="utf-8") as file:
            file.writelines(itertools.islice(itertools.cycle(texts), rows))
        return path
    grow(trees, rows, path)
    if kind == "one file":
        return path
    (folder / "files").mkdir()
    with path.open("rb") as file:
        for number in range(-(-rows // TREES_A_FILE)):
            text = b"".join(itertools.islice(file, TREES_A_FILE))
            (folder / "files" / f"{number:06}.mrg").write_bytes(text)
    return folder / "files"


def timed(commands: list[list[str]], suffix: str, folder: Path) -> tuple[float, str]:
    """Runs the commands at once. Gives the seconds until all have ended, and the last's output."""
    with tempfile.TemporaryDirectory(dir=folder) as outputs:
        os.sync()
        time.sleep(1)  # for the disk to finish with the last output
        start = time.perf_counter()
        running = [
            subprocess.Popen([*x, "-o", f"{i}.{suffix}"], cwd=outputs, stdout=subprocess.PIPE)
            for i, x in enumerate(commands)
        ]
        printed = [process.communicate()[0].decode() for process in running]
        assert not any(process.returncode for process in running)
        return time.perf_counter() - start, printed[-1]


def measure(path: Path, method: str, earlier: Path, threads: int, rounds: int) -> str:
    suffix, flags = METHODS[method]

    def command(count: int, build: Path | None = None, code: str = _PLAIN) -> list[str]:
        start = [*release.python_with(build), "-c", code]
        return [*start, "encode", str(path), *flags, "--threads", str(count)]

    runs = {
        "earlier": [command(threads, earlier)],
        "now": [command(threads)],
        "alone": [["taskset", "-c", "0", *command(1)]],  # or it hashes and writes on a second core
        "processes": [command(1)] * threads,
    }
    seconds, shares = defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        for name, commands in runs.items():
            seconds[name].append(timed(commands, suffix, path.parent)[0] / len(commands))
        printed = timed([command(threads, code=_SHARES)], suffix, path.parent)[1]
        for name, share in json.loads(printed.splitlines()[-1]).items():
            shares[name].append(share)
    cells = [f"{statistics.median(seconds[name]):.2f}" for name in ("earlier", "now")]
    cells += [f"{ratio(seconds[x], seconds['now']):.2f}" for x in ("earlier", "alone", "processes")]
    cells += [f"{statistics.median(shares[x]):.1%}" for x in ("calling", "hashing", "writing")]
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank")
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--commit", default=release.RELEASE)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    trees, earlier = dtk.read(flags.treebank), release.build(flags.commit)
    print(f"{flags.rows:,} trees, {flags.threads} threads; {machine()}\n")
    print(
        f"| Input | Method | {flags.commit}, s | Now, s | Ratio | × one core | × processes "
        "| Calling thread | Hashing | Writing |"
    )
    for kind in flags.inputs:
        with tempfile.TemporaryDirectory() as folder:
            path = write_input(kind, trees, flags.rows, Path(folder))
            for method in METHODS if path.suffix in ("", ".mrg") else ["sparse"]:
                cells = measure(path, method, earlier, flags.threads, flags.rounds)
                print(f"| {kind} | {method} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
