"""Replacing a file or a folder leaves all of the old one, or all of the new."""

import os

import pytest

from dtk.base.files import replacing
from tests.support import interrupt_renames

KINDS = ["file", "folder"]


def make(path, kind, text):
    if kind == "folder":
        path.mkdir()
        path = path / text
    path.write_text(text)


def content(path):
    return " ".join(os.listdir(path)) if path.is_dir() else path.read_text()


@pytest.mark.parametrize("old", [None, *KINDS])
@pytest.mark.parametrize("new", KINDS)
def test_the_new_one_takes_the_place_and_nothing_else_is_left(tmp_path, old, new):
    target = tmp_path / "out"
    if old:
        make(target, old, "old")
    with replacing(target) as draft:
        make(draft, new, "new")
        assert content(target) == "old" if old else not target.exists()
    assert content(target) == "new"
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("kind", KINDS)
def test_it_gets_the_usual_permissions(tmp_path, kind):
    make(tmp_path / "plain", kind, "new")
    with replacing(tmp_path / "out") as draft:
        make(draft, kind, "new")
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("kind", KINDS)
def test_an_error_while_writing_keeps_the_old_one(tmp_path, kind):
    make(tmp_path / "out", kind, "old")
    with pytest.raises(OSError, match="full"), replacing(tmp_path / "out") as draft:  # noqa: PT012
        make(draft, kind, "new")
        raise OSError("the disk is full")
    assert content(tmp_path / "out") == "old"
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize(
    ("rename", "after", "expected"),
    [(0, False, "old"), (0, True, "old"), (1, False, "old"), (1, True, "new")],
)
def test_ctrl_c_at_any_rename_leaves_one_folder(tmp_path, monkeypatch, rename, after, expected):
    make(tmp_path / "out", "folder", "old")
    interrupt_renames(monkeypatch, [rename], after=after)
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as draft:
        make(draft, "folder", "new")
    assert content(tmp_path / "out") == expected
    assert os.listdir(tmp_path) == ["out"]


def test_a_second_ctrl_c_that_stops_the_way_back_deletes_neither(tmp_path, monkeypatch):
    make(tmp_path / "out", "folder", "old")
    interrupt_renames(monkeypatch, [1, 2], after=False)
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as draft:
        make(draft, "folder", "new")
    assert sorted(map(content, tmp_path.glob(".dtk-*.partial/*"))) == ["new", "old"]
