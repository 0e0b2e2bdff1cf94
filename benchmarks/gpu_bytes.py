"""Count the bytes of device memory that the CUDA back end moves for a tree, on the emulator.

A word counts once for each kernel that touches it, and an FFT reads and writes its rows once. That
is what a perfect cache within a launch, and none between launches, would leave.
"""

import argparse
import os

import dtk
from benchmarks import contenders
from benchmarks.contenders import DECAY, DIM
from dtk.encoding.encoder import METHODS
from tests.cuda.emulator import host


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", nargs="?", default=contenders.SAMPLE)
    parser.add_argument("--trees", type=int, default=256)
    flags = parser.parse_args()
    host.install(os.environ["DTK_TEST_GPU"])
    trees = dtk.read(flags.treebank)
    trees = trees[:: max(1, len(trees) // flags.trees)][: flags.trees]
    names = ("touched_bytes", "copied_bytes", "kernels", "transforms")
    for method in METHODS:
        before = [getattr(host.controls, name) for name in names]
        dtk.Encoder(DIM, DECAY, method=method, device="cuda").encode(trees)
        touched, copied, kernels, transforms = (
            getattr(host.controls, name) - start for name, start in zip(names, before, strict=True)
        )
        print(
            f"{method}, {len(trees)} trees: "
            f"{touched / len(trees) / 1e6:.2f} MB a tree on the device, "
            f"{copied / len(trees) / 1e3:.0f} kB to and from the host; "
            f"{kernels} kernels and {transforms} FFT calls; "
            f"at most {1e12 * len(trees) / touched:,.0f} trees/s for each TB/s"
        )


if __name__ == "__main__":
    main()
