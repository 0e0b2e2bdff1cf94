"""For `make wheel`: the wheel installs and encodes where no compiler can be found."""

import sys
import tempfile
from pathlib import Path

from tests.install.environment import Environment

EVERY_METHOD = """
    import shutil, dtk
    assert not any(map(shutil.which, ["cc", "c++", "gcc", "g++", "clang++", "cmake"]))
    trees = ["(NP (DT the) (NN chef))", "(NP (DT the) (NN soup))"]
    exact = dtk.tree_kernel(*trees, normalize=True)
    for encoder in (
        dtk.Encoder(method="convolution", normalize=True),
        dtk.Encoder(method="spectral", normalize=True),
        dtk.SparseEncoder(normalize=True),
    ):
        a, b = encoder.encode(trees)
        assert abs(a @ b - exact) < 0.05 < exact, (encoder, a @ b, exact)
"""


def check(wheel: Path, folder: Path) -> None:
    assert "manylinux" in wheel.name, wheel.name
    clean = Environment(folder, path=[])
    clean.install("--only-binary=:all:", wheel)
    clean.python(EVERY_METHOD)
    sample = next(folder.rglob("dtk/data/sample.tsv"))
    for method, output in {"convolution": "a.npy", "spectral": "b.npy", "sparse": "c.npz"}.items():
        clean.run("dtk", "encode", sample, "--method", method, "-o", output)
        assert clean.python(f"import dtk; print(dtk.load({output!r}).vectors.shape[0])") == "60"
    print(clean.run("dtk", "info"))
    print(f"{wheel.name} installs and encodes with no compiler")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        check(Path(sys.argv[1]).resolve(), Path(temporary))
