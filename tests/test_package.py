"""The package as a whole: what it loads, its docstrings and its environment."""

import doctest
import importlib
import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dtk

from tests.support import PUBLIC_MODULES, python

PACKAGE = Path(dtk.__file__).parent
WITH_EXAMPLES = [file for file in sorted(PACKAGE.rglob("*.py")) if b">>>" in file.read_bytes()]


@pytest.mark.parametrize("file", WITH_EXAMPLES, ids=lambda file: str(file.relative_to(PACKAGE)))
def test_the_docstrings_examples_hold(file):
    name = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
    failed, attempted = doctest.testmod(importlib.import_module(name.removesuffix(".__init__")))
    assert attempted
    assert not failed


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_inspect_finds_the_source_of_each_public_class_and_function(module):
    module = importlib.import_module(module)
    for name in set(module.__all__) - {"InputError", "InputWarning", "RangeError", "__version__"}:
        first_lines = inspect.getsource(getattr(module, name)).splitlines()[:2]
        assert any(line.startswith((f"class {name}", f"def {name}(")) for line in first_lines)


def test_encoding_loads_no_optional_package():
    code = """
        import sys, dtk
        dtk.Encoder().encode("(A b)")
        print(*{"torch", "scipy", "pandas", "pyarrow", "nltk", "dask"} & {*sys.modules})
    """
    assert python(code) == ""


def test_an_unbuilt_checkout_says_what_to_do(tmp_path):
    ignore = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(Path(dtk.__file__).parent, tmp_path / "dtk", ignore=ignore)
    command = [sys.executable, "-S", "-c", "import dtk"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "make setup" in done.stderr


@pytest.mark.parametrize("name", ["DTK_SIMD", "DTK_FFTW", "DTK_CACHE_MB"])
def test_a_bad_environment_variable_is_named(name):
    command = [sys.executable, "-c", "import dtk; dtk.Encoder().encode('(A b)')"]
    done = subprocess.run(command, env=os.environ | {name: "lots"}, capture_output=True, text=True)
    assert f"dtk.InputError: {name} must be" in done.stderr
