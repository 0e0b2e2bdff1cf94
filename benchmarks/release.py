"""Time reading and encoding, and the torch layer, beside a build of an earlier commit."""

import argparse
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import contenders
from dtk.apps.bench.measure import check_vectors
from dtk.apps.bench.timing import ratio
from dtk.encoding.encoder import METHODS

ROOT = Path(__file__).parent.parent
RELEASE = "a9f6993"  # 0.2.0
JOBS = [*METHODS, "sparse", *(f"layer-{method}" for method in METHODS)]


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


def python_with(folder: Path | None) -> list[str]:
    """The start of a command that runs Python with the dtk in `folder`, or the installed one."""
    if not folder:
        return [sys.executable]
    packages = os.pathsep.join([str(folder), sysconfig.get_path("platlib")])
    return ["env", f"PYTHONPATH={packages}", sys.executable, "-S"]  # or an editable one comes first


class Worker(subprocess.Popen[str]):
    """A process that runs `turns.py`."""

    def __init__(self, treebank: str, folder: Path | None = None) -> None:
        script, pipe = Path(__file__).with_name("turns.py"), subprocess.PIPE
        command = [*python_with(folder), script, treebank]
        super().__init__(command, stdin=pipe, stdout=pipe, text=True)

    def turn(self, job: str, save_as: str | None = None) -> float:
        print(json.dumps({"job": job, "save_as": save_as}), file=self.stdin, flush=True)
        return float(self.stdout.readline())

    def vectors(self, job: str) -> np.ndarray:
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            self.turn(job, file.name)
            return np.load(file.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--commit", default=RELEASE)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--rounds", type=int, default=9)
    flags = parser.parse_args()

    print(f"{flags.treebank}: one thread; {contenders.machine()}\n")
    print(f"{'':18}{flags.commit + ', trees/s':>18}{'now':>9}{'ratio':>7}{'largest change':>16}")
    with Worker(flags.treebank, build(flags.commit)) as earlier, Worker(flags.treebank) as ours:
        for job in flags.jobs:
            expected, vectors = earlier.vectors(job), ours.vectors(job)
            change = check_vectors(job, vectors, expected)
            rounds = [(earlier.turn(job), ours.turn(job)) for _ in range(flags.rounds)]
            before, now = zip(*rounds, strict=True)
            print(
                f"{job:18}{np.median(before):18,.0f}{np.median(now):9,.0f}"
                f"{ratio(now, before):7.2f}{change:16.1e}"
            )


if __name__ == "__main__":
    main()
