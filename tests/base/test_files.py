"""Replacing a file or a folder leaves all of the old one, or all of the new."""

import contextlib
import os
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from dtk import InputError
from dtk.base.files import claimed, replacing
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
    monkeypatch.undo()
    (hidden,) = tmp_path.iterdir()
    assert (content(hidden / "new"), content(hidden / "older")) == ("new", "old")

    make(tmp_path / "out", "folder", "another")
    with pytest.raises(InputError, match="older is an older"), claimed(tmp_path / "out"):
        pass
    shutil.rmtree(tmp_path / "out")
    with claimed(tmp_path / "out"):
        assert content(tmp_path / "out") == "old"
    assert os.listdir(tmp_path) == ["out"]


def test_a_second_claim_under_any_name_is_refused_and_spares_the_draft(tmp_path):
    (tmp_path / "link").symlink_to(".")
    with replacing(tmp_path / "out") as draft:
        make(draft, "file", "first")
        for name in ("out", "link/out", "new/../out"):
            with pytest.raises(InputError, match="another run"), claimed(tmp_path / name):
                pass
    assert content(tmp_path / "out") == "first"


def test_of_many_threads_one_writes_at_a_time(tmp_path):
    def write(number):
        with contextlib.suppress(InputError), replacing(tmp_path / "out") as draft:
            with draft.open("x") as file:
                file.write(str(number))
            assert draft.read_text() == str(number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(2000)))
    assert os.listdir(tmp_path) == ["out"]


def test_a_name_may_be_as_long_as_the_system_allows(tmp_path):
    with replacing(tmp_path / ("x" * 255)) as draft:
        make(draft, "file", "new")
    assert os.listdir(tmp_path) == ["x" * 255]


def test_a_link_in_place_of_the_hidden_folder_is_not_followed(tmp_path):
    make(tmp_path / "mine", "folder", "lock")
    (tmp_path / ".dtk-out.partial").symlink_to("mine")
    with pytest.raises(InputError, match="is in the way"), claimed(tmp_path / "out"):
        pass
    assert content(tmp_path / "mine") == "lock"


@pytest.fixture
def shared(tmp_path):
    """A file that another group may read."""
    groups = [1] if os.geteuid() == 0 else set(os.getgroups()) - {tmp_path.stat().st_gid}
    if not groups:
        pytest.skip("it needs a second group")
    make(tmp_path / "out", "file", "old")
    os.chown(tmp_path / "out", -1, min(groups))
    (tmp_path / "out").chmod(0o640)
    return tmp_path / "out"


def test_the_group_is_kept(shared):
    group = shared.stat().st_gid
    with replacing(shared) as draft:
        make(draft, "file", "new")
    assert (shared.stat().st_gid, shared.stat().st_mode & 0o777) == (group, 0o640)


def test_no_other_group_gains_its_rights(shared, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    with replacing(shared) as draft:
        make(draft, "file", "new")
    assert shared.stat().st_mode & 0o777 == 0o600


def test_an_access_list_is_kept(tmp_path):
    """Its mask shows as the group's rights, which the group itself does not have."""
    entries = [(1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    rights = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    make(tmp_path / "out", "file", "old")
    try:
        os.setxattr(tmp_path / "out", "system.posix_acl_access", rights)
    except (AttributeError, OSError):
        pytest.skip("it needs POSIX access lists")
    with replacing(tmp_path / "out") as draft:
        make(draft, "file", "new")
    assert os.getxattr(tmp_path / "out", "system.posix_acl_access") == rights


@pytest.mark.parametrize(("old", "new"), [KINDS, KINDS[::-1]])
def test_privacy_outlasts_a_change_of_kind(tmp_path, old, new):
    make(tmp_path / "out", old, "old")
    (tmp_path / "out").chmod(0o700)
    with replacing(tmp_path / "out") as draft:
        make(draft, new, "new")
    modes = {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")}
    assert modes == ({0o600} if new == "file" else {0o600, 0o700})
