"""`device="cuda"` where it cannot work. tests/cuda/ has the rest."""

import importlib.util
import os

import pytest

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


def test_a_build_without_cuda_says_so():
    hide = """
    import importlib.util
    find = importlib.util.find_spec
    importlib.util.find_spec = lambda name: None if name == "dtk._cuda" else find(name)"""
    printed = python(hide + CODE)
    assert printed.count("dtk was built without CUDA") == 2
    assert printed.endswith("(8,)")


def test_the_real_module_loads_and_finds_no_device():
    if os.environ.get("DTK_CUDA") != "ON" and not importlib.util.find_spec("dtk._cuda"):
        pytest.skip("dtk was built without CUDA")
    printed = python(CODE, CUDA_VISIBLE_DEVICES="")
    assert printed.count("NVIDIA driver") == 2
    assert printed.endswith("(8,)")
