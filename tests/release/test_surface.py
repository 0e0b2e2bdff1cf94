"""Every released name, parameter, position, default and flag is still there."""

import copy
import functools
import importlib
import json
import pickle

import pytest

import dtk
from dtk.cli import predict
from tests.release import surface
from tests.support import FIRST_RELEASE, RELEASES, python


def recorded(release):
    groups = ("names", "flags")
    return {group: json.loads((release / f"{group}.json").read_bytes()) for group in groups}


def found_breaks(release=FIRST_RELEASE):
    return list(surface.breaks(recorded(release), surface.describe()))


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_the_released_surface_is_whole(release):
    assert found_breaks(release) == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_the_paths_by_which_a_release_pickled_its_names_still_lead_to_them(release):
    now = dict(surface.public_names())
    for name, entry in recorded(release)["names"].items():
        if "pickled_as" in entry:
            module, path = entry["pickled_as"]
            found = functools.reduce(getattr, path.split("."), importlib.import_module(module))
            assert found is now[name], name


@pytest.mark.slow
@pytest.mark.parametrize(
    "reference",
    [
        "dtk._tree\nfrom_printed",
        "dtk._settings\nWeights",
        "dtk.io.paths\nMissingInputError",
        "dtk.store.shards\nShardedArray",
    ],
)
def test_a_pickled_path_resolves_before_dtk_is_imported(reference):
    data = f"c{reference}\n.".encode()
    printed = python(f"import pickle; print(pickle.loads({data!r}).__name__)")
    assert printed == pickle.loads(data).__name__ == reference.split()[1]


def test_a_removed_name_or_member_is_a_break(monkeypatch):
    monkeypatch.delattr(dtk, "tree_kernel")
    monkeypatch.delattr(dtk.Heat, "to_svg")
    assert found_breaks() == ["dtk.Heat.to_svg: it is gone", "dtk.tree_kernel: it is gone"]


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ("u, v, seed=0, *, threads=None, new=1", None),
        ("u, v, seed=0, threads=None", None),
        ("u, v, seed=0", "the parameter threads is gone"),
        ("v, u, seed=0, *, threads=None", "u is no longer at position 0"),
        ("u, v, new=1, seed=0, *, threads=None", "seed is no longer at position 2"),
        ("u, v, *, seed=0, threads=None", "seed was POSITIONAL_OR_KEYWORD and is KEYWORD_ONLY"),
        ("u, v, seed=1, *, threads=None", "the default of seed was 0 and is 1"),
        ("u, v, seed, *, threads=None", "the default of seed was 0 and is None"),
        ("u, v, seed=0, *, new, threads=None", "the new parameter new has no default"),
    ],
)
def test_which_changes_to_a_signature_are_breaks(monkeypatch, parameters, cause):
    changed = eval(f"lambda {parameters}: None", {"__name__": "dtk"})
    monkeypatch.setattr(dtk, "shuffled_convolution", changed)
    assert found_breaks()[:1] == ([f"dtk.shuffled_convolution: {cause}"] if cause else [])


def test_a_removed_flag_is_a_break(monkeypatch):
    monkeypatch.setattr(predict, "configure", lambda parser: None)
    assert "dtk predict --overwrite: it is gone" in found_breaks()


@pytest.mark.parametrize(
    "change",
    [{"default": "'skip'"}, {"choices": ["raise", "zero"]}, {"required": True}, {"nargs": "+"}],
)
def test_a_changed_flag_is_a_break(change):
    released = recorded(FIRST_RELEASE)
    now = copy.deepcopy(released)
    now["flags"]["dtk encode --on-error"] |= change
    assert len(list(surface.breaks(released, now))) == 1
