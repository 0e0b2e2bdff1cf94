"""For `make test-cuda-wheels`: the documented command builds the CUDA back end with no toolkit.

It needs no GPU. A toolkit is hidden under an empty folder, in a mount namespace of this process.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.install.environment import ROOT, Environment

# torch pins its CUDA libraries in this way. The release differs from the build's on purpose.
TORCHS_PINS = "cuda-toolkit[cudart,cufft]==13.2.*"
LOADED_CUFFT = """
    import dtk._cuda
    print(*{line.split()[-1] for line in open("/proc/self/maps") if "libcufft" in line})
"""


def hide_toolkits() -> None:
    for toolkit in {x.resolve() for x in [*Path("/usr/local").glob("cuda*"), Path("/opt/cuda")]}:
        if toolkit.is_dir():
            subprocess.run(["mount", "-t", "tmpfs", "empty", toolkit], check=True)
    if subprocess.run("nvcc --version", shell=True, capture_output=True).returncode == 0:
        sys.exit("nvcc still runs; take its folder out of PATH")


def nvidias_wheels(environment: Environment) -> set[str]:
    listed = environment.run("pip", "list", "--format=freeze").splitlines()
    return {line for line in listed if line.startswith(("nvidia", "cuda-toolkit"))}


def check(folder: Path) -> None:
    clean = Environment(folder, path=os.environ["PATH"].split(os.pathsep))
    clean.install(TORCHS_PINS)
    pinned = nvidias_wheels(clean)

    clean.install(f"{ROOT}[cuda13]")
    with_cupy = nvidias_wheels(clean)
    assert pinned < with_cupy
    assert any(wheel.startswith("nvidia-cuda-nvrtc") for wheel in with_cupy), "CuPy cannot compile"
    info = clean.run("dtk", "info")
    assert "nvcc 12 or later was not found" in info, info
    assert "DTK_CUDA=WHEELS pip install '.[cuda13]'" in info, info

    clean.install(f"{ROOT}[cuda13]", DTK_CUDA="WHEELS")
    assert nvidias_wheels(clean) == with_cupy
    assert Path(clean.python(LOADED_CUFFT)).is_relative_to(folder)
    module = next(folder.rglob("dtk/_cuda.*.so"))
    assert "pip-build-env" not in clean.run("readelf", "--dynamic", module)
    info = clean.run("dtk", "info", CUDA_VISIBLE_DEVICES="")
    assert "NVIDIA driver" in info, info
    print(info)
    print("the CUDA back end builds from NVIDIA's wheels, and loads the environment's cuFFT")


if __name__ == "__main__":
    if sys.argv[1:] != ["--in-namespace"]:
        again = [sys.executable, "-m", "tests.install.check_cuda_wheels", "--in-namespace"]
        os.execvp("unshare", ["unshare", "--map-root-user", "--mount", *again])
    hide_toolkits()
    with tempfile.TemporaryDirectory() as temporary:
        check(Path(temporary).resolve())
