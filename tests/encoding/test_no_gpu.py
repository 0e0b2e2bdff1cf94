"""`device="cuda"` where it cannot work. tests/cuda/ has the rest."""

import importlib.util
import os
from pathlib import Path

import pytest

from dtk.base import core
from tests.support import python

CODE = """
    import dtk
    from dtk.cli import main
    try:
        dtk.Encoder(device="cuda")
    except dtk.InputError as error:
        print(error)
    main(["info"])
    print(dtk.Encoder(8).encode("(A b)").shape)
"""


def test_a_build_without_cuda_gives_the_cause_that_it_recorded(write):
    record = write("cuda_skipped.txt", "cuFFT was not found")
    hide = """
    import importlib.util, sys, dtk._core
    dtk._core.__file__ = sys.argv[1]
    find = importlib.util.find_spec
    importlib.util.find_spec = lambda name: None if name == "dtk._cuda" else find(name)"""
    printed = python(hide + CODE, record.with_name("_core.so"))
    assert printed.count("dtk was built without CUDA, as cuFFT was not found. ") == 2
    assert printed.count("DTK_CUDA=WHEELS pip install") == 2
    assert printed.endswith("(8,)")


def test_the_installed_build_has_the_module_or_the_cause():
    has_module = importlib.util.find_spec("dtk._cuda") is not None
    assert has_module != Path(core.__file__).with_name("cuda_skipped.txt").exists()


def test_a_missing_cufft_names_its_wheel():
    unloadable = """
    import sys
    from dtk.encoding import devices
    def load():
        raise ImportError("libcufft.so.12: cannot open shared object file")
    sys.modules["dtk._cuda"], devices.cuda_module = sys, load"""
    assert python(unloadable + CODE).count("run `pip install 'nvidia-cufft==12.*'`") == 2


def test_the_real_module_loads_and_finds_no_device():
    if os.environ.get("DTK_CUDA") != "ON" and not importlib.util.find_spec("dtk._cuda"):
        pytest.skip("dtk was built without CUDA")
    printed = python(CODE, CUDA_VISIBLE_DEVICES="")
    assert printed.count("NVIDIA driver") == 2
    assert printed.endswith("(8,)")
