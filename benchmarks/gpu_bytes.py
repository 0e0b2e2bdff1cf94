"""Count the bytes of device memory that the CUDA back end moves for a tree, on the emulator.

A word counts once for each kernel that touches it, and an FFT reads and writes its rows once. That
is what a perfect cache within a launch, and none between launches, would leave.
"""

import argparse
import functools
import os

import dtk
from benchmarks import contenders
from benchmarks.contenders import DECAY, DIM
from benchmarks.gpu_host import Call, backward_pass
from dtk.encoding.encoder import METHODS
from tests.cuda.emulator import host


def report(name: str, call: Call, trees: int) -> None:
    counters = ("touched_bytes", "copied_bytes", "kernels", "transforms")
    before = [getattr(host.controls, counter) for counter in counters]
    call()
    touched, copied, kernels, transforms = (
        getattr(host.controls, counter) - start
        for counter, start in zip(counters, before, strict=True)
    )
    sizes = " | ".join(f"{count / trees / 1e3:,.0f} kB" for count in (touched, copied))
    print(f"| {name} | {sizes} | {kernels} | {transforms} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--trees", type=int, default=256)
    flags = parser.parse_args()
    host.install(os.environ["DTK_TEST_GPU"])
    trees = dtk.read(flags.treebank)
    trees = trees[:: max(1, len(trees) // flags.trees)][: flags.trees]
    print(f"{len(trees)} trees at dim {DIM}; the backward pass is for learned tags and decay\n")
    print("| Method | Pass | Device traffic a tree | To and from the host | Kernels | FFT calls |")
    print("| --- " * 6 + "|")
    for method in METHODS:
        encoder = dtk.Encoder(DIM, DECAY, method=method, device="cuda", threads=1)
        report(f"{method} | forward", functools.partial(encoder.encode, trees), len(trees))
        if method == "spectral":  # convolution's would take the emulator several minutes
            report(f"{method} | backward", backward_pass(encoder, trees), len(trees))


if __name__ == "__main__":
    main()
