import multiprocessing
import threading

import pytest

import dtk
from dtk.base import cached_property
from dtk.trees import treebank


def test_a_value_is_made_once_for_each_object():
    class Box:
        @cached_property
        def content(self):
            """What it holds."""
            return []

    first, second = Box(), Box()
    assert first.content is first.content is not second.content
    assert Box.content.__doc__ == "What it holds."


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_gets_the_columns_that_another_thread_was_making_at_the_fork(monkeypatch):
    trees = dtk.read("label,tree\nyes,(S (V go))\n")
    has_begun, may_finish = threading.Event(), threading.Event()
    columns_of = treebank.columns_of

    def held_up_once(rows):
        if not has_begun.is_set():
            has_begun.set()
            may_finish.wait()
        return columns_of(rows)

    def check():
        assert trees.columns["label"] == ["yes"]

    monkeypatch.setattr(treebank, "columns_of", held_up_once)
    busy = threading.Thread(target=check)
    busy.start()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    try:
        assert has_begun.wait(30)
        child.start()
        child.join(30)
        assert child.exitcode == 0
    finally:
        may_finish.set()
        busy.join()
