"""The package as a whole: what it loads, its docstrings and its environment."""

import ast
import doctest
import importlib.metadata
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
WITH_EXAMPLES = [
    x
    for x in sorted(PACKAGE.rglob("*.py"))
    if b"  >>> " in x.read_bytes() or b"\n>>> " in x.read_bytes()
]


@pytest.mark.parametrize("file", WITH_EXAMPLES, ids=lambda file: str(file.relative_to(PACKAGE)))
def test_the_docstrings_examples_hold(file):
    name = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
    module = importlib.import_module(name.removesuffix(".__init__"))
    # doctest's own finder would pass over what gives a public module as its own.
    runner, kinds = doctest.DocTestRunner(), (ast.Module, ast.ClassDef, ast.FunctionDef)
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, kinds) and (text := ast.get_docstring(node)):
            runner.run(doctest.DocTestParser().get_doctest(text, vars(module), name, str(file), 0))
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_inspect_finds_the_source_of_each_public_function_and_method(module):
    module = importlib.import_module(module)
    for name in module.__all__:
        value = getattr(module, name)
        for member in vars(value).values() if inspect.isclass(value) else [value]:
            if inspect.isfunction(member) and not member.__name__.startswith("_"):
                assert f"def {member.__name__}(" in inspect.getsource(member)


def test_the_distribution_has_a_name_of_its_own():
    assert importlib.metadata.version("dtk-trees") == dtk.__version__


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
    code = "import dtk; dtk.Encoder(method='convolution').encode('(A b)')"
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | {name: "lots"}, capture_output=True, text=True)
    assert f"dtk.InputError: {name} must be" in done.stderr
