"""The last release's documented programs still run, after the changelog's upgrade steps."""

import json
import runpy
import sys

import pytest

from tests.manual import check_commands, check_python
from tests.models import tiny_transformer
from tests.support import LAST_RELEASE

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("files_of_the_examples")]

PAGES = json.loads((LAST_RELEASE / "examples.json").read_bytes())
# The changelog's steps, where an example needs one. This one showed the flaw of kerMIT's seed.
UPGRADES = {"True).encode(flat)": 'True, method="convolution").encode(flat)'}


def upgraded(code):
    for old, new in UPGRADES.items():
        code = code.replace(old, new)
    return code


def having(kind):
    return [name for name, examples in PAGES.items() if examples.get(kind)]


@pytest.mark.parametrize(
    "code",
    [pytest.param(code, id=name) for name in having("python") for code in PAGES[name]["python"]],
)
def test_a_python_example(code, capsys):
    check_python(upgraded(code), capsys)


@pytest.mark.parametrize("name", having("sh"))
def test_the_commands_of_a_page(name, run):
    check_commands(list(map(upgraded, PAGES[name]["sh"])), run)


@pytest.mark.parametrize("name", having("program"))
def test_a_tutorial(name, write, tmp_path, monkeypatch, capsys):
    flags = []
    if "transformer" in name:
        pytest.importorskip("accelerate")
        bert = tiny_transformer("bert", tmp_path / "bert", max_position_embeddings=128)
        flags = ["--transformer", bert]
    program = str(write(name, upgraded(PAGES[name]["program"])))
    monkeypatch.setattr(sys, "argv", [program, *flags])
    runpy.run_path(program, run_name="__main__")
    assert capsys.readouterr().out
