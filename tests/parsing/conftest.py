import os
import runpy
import sys
import types
from pathlib import Path

import pytest

from dtk.io import parsers


@pytest.fixture
def stand_in(monkeypatch):
    """The flags for the parser in `stand_in/`, in this process and in those that it starts."""
    folder = Path(__file__).parent / "stand_in"
    module = types.SimpleNamespace(Pipeline=runpy.run_path(str(folder / "stanza.py"))["Pipeline"])
    monkeypatch.setitem(sys.modules, "stanza", module)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    yield ["--parser", "stanza", "--parser-model", "stand-in"]
    parsers.load.cache_clear()
