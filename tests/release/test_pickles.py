"""What a release pickled opens whole, and gives the answers that it gave then."""

import json
import pickle
import sys

import numpy as np
import pytest
import torch

import dtk
from tests.release import kept
from tests.support import FIRST_RELEASE, RELEASES

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def each(pattern):
    files = [file for release in RELEASES for file in sorted(release.glob(pattern))]
    return pytest.mark.parametrize("file", files, ids=lambda x: f"{x.parent.name}-{x.stem}")


def recorded(file):
    record = json.loads((file.parent / "answers.json").read_bytes())[file.stem]
    if file.stem == "heat":
        record["answer"][-1] = summed(record["answer"][-1])
    return record


def summed(fragments):
    """The first release listed a fragment once for each place. Its first place now has the sum."""
    by_brackets = {}
    for brackets, score, nodes in fragments:
        _, earlier, first = by_brackets.get(brackets, (brackets, 0.0, nodes))
        by_brackets[brackets] = brackets, earlier + score, min(first, nodes)
    return list(by_brackets.values())


def flat(value):
    if isinstance(value, dict):
        value = list(value.items())
    return [x for item in value for x in flat(item)] if isinstance(value, list | tuple) else [value]


def assert_answers(answer, file):
    assert flat(kept.plain(answer)) == [
        pytest.approx(value, rel=1e-4, abs=1e-5) if isinstance(value, float) else value
        for value in flat(recorded(file)["answer"])
    ]


@each("*.pickle")
def test_a_released_pickle_gives_its_answers(file, monkeypatch):
    if np.lib.NumpyVersion(np.__version__) < "1.26.1" and b"numpy._core" in file.read_bytes():
        pytest.skip("it holds arrays that NumPy 2 pickled, which this NumPy cannot open")
    monkeypatch.chdir(file.parent)
    opened = pickle.loads(file.read_bytes())
    ask = kept.PICKLES[file.stem][1]
    assert_answers(ask(opened), file)
    assert_answers(ask(pickle.loads(pickle.dumps(opened))), file)


@each("*.pickle")
@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_a_new_object_has_the_released_attributes(file, monkeypatch):
    monkeypatch.chdir(file.parent)
    made = kept.PICKLES[file.stem][0]()
    assert [name for name in recorded(file)["attributes"] if not hasattr(made, name)] == []


@pytest.mark.parametrize("name", kept.PICKLES)
@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_what_the_next_release_will_record_survives_pickling(name, monkeypatch):
    monkeypatch.chdir(FIRST_RELEASE)
    make, ask = kept.PICKLES[name]
    made = make()
    opened = pickle.loads(pickle.dumps(made))
    assert flat(kept.plain(ask(opened))) == flat(kept.plain(ask(made)))


@each("*.pt")
def test_a_released_state_dict_loads_strictly(file):
    make, ask = kept.STATE_DICTS[file.stem]
    module = make()
    module.load_state_dict(torch.load(file, weights_only=True))
    assert_answers(ask(module), file)


@each("encoder.ckpt")
def test_a_released_checkpoint_opens_with_torchs_safe_loader(file):
    with torch.serialization.safe_globals([dtk.Encoder, (dtk.Encoder, "dtk.Encoder")]):
        checkpoint = torch.load(file, weights_only=True)
    assert_answers(kept.of_encoder(checkpoint["encoder"]), file)


def test_a_released_pickle_of_a_model_can_be_saved_as_a_folder(tmp_path):
    release = FIRST_RELEASE
    pickle.loads((release / "kermit-trained.pickle").read_bytes()).save(tmp_path / "model")
    before, after = (
        json.loads((folder / "model.json").read_bytes())
        for folder in (release / "../../model-1", tmp_path / "model")
    )
    assert after == before | {"dtk_version": dtk.__version__}


def test_a_removed_path_stops_a_pickle(monkeypatch):
    monkeypatch.setitem(sys.modules, "dtk._tree", None)
    with pytest.raises(ModuleNotFoundError, match=r"dtk\._tree"):
        pickle.loads((FIRST_RELEASE / "tree.pickle").read_bytes())
