"""Other libraries may write to loaded vectors, and the stored file never changes."""

import errno
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

import dtk
from tests.support import CASES


def numbers(vectors):
    return vectors if isinstance(vectors, np.ndarray) else vectors.data


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("x.npy", "spectral"),
        ("x.npz", "sparse"),
        ("x.parquet", "spectral"),
        ("x.parquet", "sparse"),
    ],
)
@pytest.mark.filterwarnings("error:The given NumPy array is not writable")
def test_estimators_and_torch_take_them(run, name, method):
    run("encode", "--sample", "--dim", 512, "--method", method, "-o", name)
    stored, vectors = Path(name).read_bytes(), dtk.load(name).vectors
    copy, model = vectors.copy(), KMeans(3, random_state=0, copy_x=False)
    assert_array_equal(model.fit_predict(vectors), model.fit_predict(copy.copy()))
    normalize(vectors, copy=False)
    torch.from_numpy(numbers(vectors)).zero_()
    assert not numbers(vectors).any()
    assert Path(name).read_bytes() == stored
    assert_array_equal(numbers(dtk.load(name).vectors), numbers(copy))


@pytest.mark.parametrize("name", ["dense-shards.npy", "shards.npz"])
def test_the_rows_of_shards_are_writable(name):
    shards = dtk.load(CASES / "format-2" / name).vectors
    assert all(numbers(rows).flags.writeable for rows in (shards[0], shards[:2], *shards))


@pytest.mark.slow
def test_joblibs_workers_see_a_change():
    vectors = dtk.load(CASES / "format-1" / "plain.npy").vectors
    vectors[:] = 1
    assert joblib.Parallel(2)([joblib.delayed(np.sum)(vectors)]) == [vectors.size]


def test_a_file_that_is_larger_than_memory_is_mapped_read_only(monkeypatch):
    new = np.memmap.__new__

    def refusing(cls, name, dtype, mode, *rest, **keywords):
        if mode == "c":
            raise OSError(errno.ENOMEM, "Cannot allocate memory")
        return new(cls, name, dtype, mode, *rest, **keywords)

    monkeypatch.setattr(np.memmap, "__new__", refusing)
    vectors = dtk.load(CASES / "format-1" / "plain.npy").vectors
    assert not vectors.flags.writeable
    assert_array_equal(vectors, np.load(CASES / "format-1" / "plain.npy"))
