"""The client's share of the CPU time of `dtk encode --scheduler`, with two workers (Linux)."""

import argparse
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from distributed import LocalCluster

import dtk
from benchmarks.contenders import machine
from benchmarks.scale import grow

JOBS = {
    "spectral, dim 4000": "-o out.npy --method spectral --dtype float16",
    "spectral, dim 256": "-o out.npy --method spectral --dim 256",
    "sparse": "-o out.npz --method sparse",
}


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def run(job: str, corpus: Path, cluster: LocalCluster) -> tuple[float, float, float, float]:
    """The CPU seconds of the client, the scheduler and the workers, and the time that passed."""
    workers = [psutil.Process(worker.pid) for worker in cluster.workers.values()]

    def so_far() -> tuple[float, float, float, float]:
        client = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return client, time.process_time(), cpu_seconds(workers), time.perf_counter()

    before = so_far()
    with tempfile.TemporaryDirectory(dir=corpus.parent) as folder:
        command = [sys.executable, "-m", "dtk", "encode", str(corpus), *job.split()]
        command += ["--scheduler", cluster.scheduler_address]
        quiet = os.environ | {"OMP_NUM_THREADS": "1"}  # idle BLAS threads spin at the start
        subprocess.run(command, cwd=folder, env=quiet, check=True, stdout=subprocess.DEVNULL)
        client, scheduler, busy, seconds = (b - a for a, b in zip(before, so_far(), strict=True))
    return client, scheduler, busy, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank")
    parser.add_argument("--trees", type=int, default=1_000_000)
    parser.add_argument("--files", type=int, default=100, help="with 1, the client reads it")
    flags = parser.parse_args()
    trees = dtk.read(flags.treebank)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
    ):
        corpus, whole, tiny = (Path(folder, x) for x in ("corpus", "whole.mrg", "tiny.mrg"))
        grow(trees, flags.trees, whole)
        corpus.mkdir()
        with whole.open("rb") as lines:
            for number in range(flags.files):
                part = itertools.islice(lines, -(-flags.trees // flags.files))
                (corpus / f"{number:06}.mrg").write_bytes(b"".join(part))
        grow(trees, 1, tiny)
        print(f"{flags.trees:,} trees in {flags.files:,} files; {machine()}")
        print("| Method | Time | Client | to start | Scheduler | Workers | Share | Workers fed |")
        for name, job in JOBS.items():
            start = min(run(job, tiny, cluster)[0] for _ in range(3))
            client, scheduler, workers, seconds = run(job, corpus, cluster)
            share = client / (client + scheduler + workers)
            times = " s | ".join(f"{x:.1f}" for x in (seconds, client, start, scheduler, workers))
            print(f"| {name} | {times} s | {share:.1%} | {workers / (client - start):.0f} |")


if __name__ == "__main__":
    main()
