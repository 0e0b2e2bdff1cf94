"""Time the dense methods beside a build of an earlier commit, and threads beside processes."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks import contenders
from benchmarks.contenders import DECAY, DIM, check_vectors
from benchmarks.table import ratio
from dtk.encoding.encoder import METHODS

ROOT = Path(__file__).parent.parent
FIRST_RELEASE = "e381965"


def build(commit: str) -> Path:
    """The folder into which that commit of this repository is installed, once."""
    folder = ROOT / "build" / f"commit-{commit}"
    if not folder.exists():
        with tempfile.TemporaryDirectory() as source:
            subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, source], check=True)
            subprocess.run(["git", "-C", source, "checkout", "--quiet", commit], check=True)
            install = ["pip", "install", "--quiet", "--no-deps", "--target", folder, source]
            environment = os.environ | {"DTK_CUDA": "OFF"}
            subprocess.run([sys.executable, "-m", *install], check=True, env=environment)
    return folder


class Worker(subprocess.Popen[str]):
    """A process that runs `turns.py` with the dtk in `folder`, or else with the installed one."""

    def __init__(self, treebank: str, folder: Path | None = None) -> None:
        self._treebank = treebank
        python, environment = [sys.executable], dict(os.environ)
        if folder:
            python.append("-S")  # or an editable install would come first
            packages = [str(folder), sysconfig.get_path("platlib")]
            environment["PYTHONPATH"] = os.pathsep.join(packages)
        script, pipe = Path(__file__).with_name("turns.py"), subprocess.PIPE
        super().__init__([*python, script], stdin=pipe, stdout=pipe, text=True, env=environment)

    def start_turn(self, method: str, threads: int, save_as: str | None = None) -> None:
        settings = {"dim": DIM, "decay": DECAY, "method": method, "threads": threads}
        request = {"treebank": self._treebank, "settings": settings, "save_as": save_as}
        print(json.dumps(request), file=self.stdin, flush=True)

    def rate(self) -> float:
        return float(self.stdout.readline())


def turn(workers: list[Worker], method: str, threads: int) -> float:
    """The trees a second of these workers, all at once."""
    for worker in workers:
        worker.start_turn(method, threads)
    return sum(worker.rate() for worker in workers)


def vectors_of(worker: Worker, method: str) -> np.ndarray:
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        worker.start_turn(method, 1, save_as=file.name)
        worker.rate()
        return np.load(file.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--commit", default=FIRST_RELEASE)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--threads", type=int, default=2, help="the count to compare with one")
    parser.add_argument("--rounds", type=int, default=9)
    flags = parser.parse_args()

    print(f"{flags.treebank}: dim {DIM}, decay {DECAY}; {contenders.machine()}\n")
    print(
        f"{'':12}{flags.commit + ', trees/s':>18}{'now':>9}{'ratio':>7}{'largest change':>16}"
        f"{f'{flags.threads} threads':>11}{'× processes':>13}"
    )
    with contextlib.ExitStack() as stack:
        earlier = stack.enter_context(Worker(flags.treebank, build(flags.commit)))
        ours = [stack.enter_context(Worker(flags.treebank)) for _ in range(flags.threads)]
        for method in flags.methods:
            expected, vectors = vectors_of(earlier, method), vectors_of(ours[0], method)
            change = check_vectors(method, vectors, expected)
            rates = defaultdict(list)
            for _ in range(flags.rounds):
                rates["earlier"].append(turn([earlier], method, 1))
                rates["now"].append(turn(ours[:1], method, 1))
                rates["threads"].append(turn(ours[:1], method, flags.threads))
                rates["processes"].append(turn(ours, method, 1))
            print(
                f"{method:12}{np.median(rates['earlier']):18,.0f}{np.median(rates['now']):9,.0f}"
                f"{ratio(rates['now'], rates['earlier']):7.2f}{change:16.1e}"
                f"{np.median(rates['threads']):11,.0f}"
                f"{ratio(rates['threads'], rates['processes']):13.2f}"
            )


if __name__ == "__main__":
    main()
