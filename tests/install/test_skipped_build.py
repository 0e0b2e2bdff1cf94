"""What the build records when it leaves the CUDA back end out. Only CMake's first step is run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.install.environment import ROOT

pytestmark = pytest.mark.slow
TOO_NEW = "error: #error -- unsupported GNU version; gcc versions later than 15 are not supported!"


@pytest.fixture
def configure(tmp_path):
    """With no toolkit, and with `tmp_path` among Python's packages. It gives CMake's result."""
    pybind11 = pytest.importorskip("pybind11")
    cmake = shutil.which("cmake", path=Path(sys.executable).parent) or pytest.skip("no cmake")

    def configure(mode):
        settings = {
            "DTK_CUDA": mode,
            "CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit": "ON",
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
        }
        definitions = [f"-D{name}={value}" for name, value in settings.items()]
        return subprocess.run(
            [cmake, "-S", ROOT, "-B", tmp_path / "build", *definitions],
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
            capture_output=True,
            text=True,
        )

    return configure


def test_the_cause_is_recorded_and_is_fatal_when_cuda_is_asked_for(configure, write, tmp_path):
    record = tmp_path / "build/csrc/cuda/cuda_skipped.txt"
    assert configure("OFF").returncode == 0
    assert record.read_text() == "DTK_CUDA was OFF"

    nvcc = write("nvidia/cu13/bin/nvcc", f"#!/bin/sh\necho 'host.h:1: {TOO_NEW}' >&2\nexit 1\n")
    nvcc.chmod(0o755)
    write("nvidia/cu13/lib/libcufft.so.12", "")
    write("nvidia/cu13/include/cufft.h", "")
    assert configure("AUTO").returncode == 0
    assert record.read_text().startswith(f"{nvcc} does not work with ")
    assert TOO_NEW in record.read_text()

    for mode in ("ON", "WHEELS"):
        done = configure(mode)
        assert done.returncode != 0
        assert f"DTK_CUDA is {mode}, but" in done.stderr
