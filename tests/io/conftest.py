import pytest

from dtk.io import parsing
from dtk.trees.tree import Printed


@pytest.fixture
def parsed(monkeypatch):
    """Replaces spaCy with a parser of flat trees, and lists the texts that it is given."""
    seen = []

    def parse(batch):
        seen.extend(batch)
        return [Printed(f"(S {' '.join(f'(W {x})' for x in text.split())})") for text in batch]

    monkeypatch.setattr(parsing, "load", lambda parser: parse)
    return seen
