"""A saved index."""

import json
import pickle
import shutil

import numpy as np
import pytest

import dtk
from tests.search.test_weighting import assert_ranks_by, brute_force
from tests.support import CASES, KERNELS, SENTENCE, corpus

CONLLU = CASES / "format-3" / "trees.conllu"
# The arcs of its third sentence cross, and it has no column of text.
CROSSING = "A talk starts on bread"


def without_checksums(folder):
    fields = json.loads((folder / "index.json").read_bytes())
    del fields["files"], fields["checksum"]
    (folder / "index.json").write_text(json.dumps(fields))
    return folder


def as_released(folder, trees, **reading):
    """Turns the index of these trees into format 1, whose postings are hashed vectors."""
    fields = json.loads((without_checksums(folder) / "index.json").read_bytes())
    del fields["weighting"], fields["lengths"]["posting_hashes.npy"]
    (folder / "posting_hashes.npy").unlink()
    fields["encoder"] |= {"dim": 1024, "detail": 4}
    settings = {name: x for name, x in fields["encoder"].items() if name != "method"}
    vectors = dtk.SparseEncoder(**settings).encode(dtk.read(trees, **reading)).tocsc()
    arrays = {"starts": np.int64(vectors.indptr), "rows": vectors.indices, "values": vectors.data}
    for name, array in arrays.items():
        np.save(folder / f"posting_{name}.npy", array)
        fields["lengths"][f"posting_{name}.npy"] = len(array)
    (folder / "index.json").write_text(json.dumps(fields | {"format_version": 1}))
    return folder


@pytest.fixture
def folder(sample, tmp_path):
    dtk.Index(sample, weighting="kernel").save(tmp_path / "index")
    return tmp_path / "index"


@pytest.mark.parametrize("reading", [{}, {"dependencies": "words", "drop_words": True}], ids=str)
def test_it_answers_as_before_and_needs_no_other_file(tmp_path, reading):
    source = shutil.copy(CONLLU, tmp_path / "trees.conllu")
    trees = dtk.read(source)
    index = dtk.Index(trees, 0.7, "partial-tree", gap=0.6, **reading)
    index.save(tmp_path / "a")
    source.unlink()
    dtk.Index.load(tmp_path / "a").save(tmp_path / "a", overwrite=True)
    opened = dtk.Index.load(tmp_path / "a")
    assert (opened.settings, len(opened)) == (index.settings, len(trees))
    assert opened.hits(trees) == index.hits(trees)
    assert opened.hits(trees)[0].file == str(source)


def test_rows_of_several_trees_failed_parses_and_odd_cells_survive(tmp_path):
    import pandas as pd

    cells = {
        "when": pd.to_datetime(["2020-01-02"] * 3),
        "none": [pd.NA] * 3,
        "n": [np.int8(1), "\ud800", [1, 2]],
    }
    table = pd.DataFrame({"tree": ["(A b) (C d)", "()", "(A b)"], **cells})
    with pytest.warns(dtk.InputWarning, match="no fragments"):
        index = dtk.Index(table, combine="sum")
    index.save(tmp_path / "index")
    hits = dtk.Index.load(without_checksums(tmp_path / "index")).hits([["(A b)", "(C d)"]])
    assert [(hit.row, hit.score) for hit in hits] == [
        (0, pytest.approx(1)),
        (2, pytest.approx(0.5**0.5)),
    ]
    assert hits[0].columns == {"when": "2020-01-02 00:00:00", "n": 1}


def test_it_is_mapped_and_holds_no_pickle(folder):
    index = dtk.Index.load(folder)
    arrays = [*index._postings, index._trees.text, index._trees.starts]
    assert all(isinstance(array.base, np.memmap) for array in arrays)
    for file in folder.iterdir():
        if file.name != "index.json":
            assert np.load(file, allow_pickle=False).ndim == 1


def test_format_1_opens_and_answers_as_it_did():
    index, trees = dtk.Index.load(CASES / "index-1"), dtk.read(CONLLU)
    compared = dtk.read(CONLLU, dependencies="words", lowercase=True)
    exact = dtk.tree_kernel(compared, kernel="partial-tree", normalize=True)
    np.testing.assert_allclose(index.search(trees, 99)[0], -np.sort(-exact))
    (hit,) = index.hits(trees[0], k=1)
    assert (hit.file, hit.line) == ("trees.conllu", trees.columns["line"][0])
    assert hit.tree.words == dtk.read(CONLLU, dependencies="words")[0].words


def test_format_2_opens_and_answers_as_it_did():
    index, trees = dtk.Index.load(CASES / "index-2"), dtk.read(CONLLU)
    exact = dtk.tree_kernel(trees, normalize=True)
    np.testing.assert_allclose(index.search(trees, 99)[0], -np.sort(-exact))
    (hit,) = index.hits(trees[2], k=1)
    assert (hit.sentence, hit.file, hit.line) == (CROSSING, "trees.conllu", 16)


def test_format_3_opens_and_answers_as_it_did():
    index, trees = dtk.Index.load(CASES / "index-3"), dtk.read(CONLLU)
    rows = [[tree] for tree in trees]
    assert_ranks_by(brute_force(rows, rows, "idf"), *index.search(trees, 99))


def test_an_old_index_keeps_the_kernels_score_when_it_is_saved_again(tmp_path):
    trees = dtk.read(corpus(500))
    dtk.Index(trees, weighting="kernel").save(tmp_path / "old")
    dtk.Index.load(as_released(tmp_path / "old", trees)).save(tmp_path / "new")
    exact = -np.sort(-dtk.tree_kernel(trees[::50], trees, normalize=True))[:, :10]
    for name in ("old", "new"):
        np.testing.assert_allclose(dtk.Index.load(tmp_path / name).search(trees[::50])[0], exact)


def test_an_old_index_keeps_a_column_that_is_empty(tmp_path):
    import pandas as pd

    table = pd.DataFrame({"tree": [SENTENCE], "note": [None]})
    dtk.Index(table, weighting="kernel").save(tmp_path / "old")
    dtk.Index.load(as_released(tmp_path / "old", [SENTENCE])).save(tmp_path / "new")
    assert json.loads((tmp_path / "new/index.json").read_bytes())["columns"] == ["note"]


def test_a_large_old_index_says_how_to_load_faster(monkeypatch):
    monkeypatch.setattr("dtk.apps.search.index._TREES_BUILT_QUICKLY", 2)
    with pytest.warns(dtk.InputWarning, match="built again at each load.*--save"):
        dtk.Index.load(CASES / "index-1")


@pytest.mark.parametrize("reading", [{}, {"drop_words": True}, {"dependencies": "words"}], ids=str)
def test_a_hit_follows_its_sentence_where_arcs_cross(tmp_path, reading):
    trees = dtk.read(CONLLU)
    built = dtk.Index(trees, **reading)
    built.save(tmp_path / "a")
    dtk.Index.load(tmp_path / "a").save(tmp_path / "b")
    indexes = [built, dtk.Index.load(tmp_path / "a"), dtk.Index.load(tmp_path / "b")]
    for index in indexes + pickle.loads(pickle.dumps(indexes)):
        (hit,) = index.hits(trees[2], k=1)
        assert (hit.sentence, " ".join(hit.tree.words)) == (CROSSING, CROSSING)


def test_a_word_order_that_does_not_fit_is_damage(tmp_path):
    folder = without_checksums(shutil.copytree(CASES / "index-2", tmp_path / "index"))
    file = folder / "trees.npy"
    file.write_bytes(file.read_bytes().replace(b'"word_order":[0,', b'"word_order":[9,'))
    with pytest.raises(dtk.InputError, match=r"damaged.*tree 2: its word order"):
        dtk.Index.load(folder).search(dtk.read(CONLLU))


def test_saving_replaces_only_an_index_and_only_if_told_to(folder):
    index = dtk.Index([SENTENCE])
    with pytest.raises(dtk.InputError, match="exists; replace it"):
        index.save(folder)
    index.save(folder, overwrite=True)
    assert len(dtk.Index.load(folder)) == 1
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(dtk.InputError, match="holds more than an index"):
        index.save(folder, overwrite=True)


def fill(name, value):
    return lambda folder: np.save(folder / name, np.full_like(np.load(folder / name), value))


def describe(**changes):
    def damage(folder):
        file = folder / "index.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    return damage


def describe_encoder(**changes):
    def damage(folder):
        encoder = json.loads((folder / "index.json").read_bytes())["encoder"]
        describe(encoder=encoder | changes)(folder)

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "index.json").unlink(), "not an index's folder"),
        (lambda folder: (folder / "trees.npy").unlink(), "trees.npy: it is missing"),
        (lambda folder: (folder / "posting_rows.npy").write_bytes(b"\x93NUMPY"), "cut short"),
        (describe(format_version=4), "upgrade dtk"),
        (describe(lengths={}), "damaged"),
        (describe(reading={"format": "csv"}), "damaged"),
        (describe(encoder={"method": "sparse", "dim": 5}), "damaged"),
        (describe_encoder(decay=0.5), "not those of its trees"),
        (fill("posting_values.npy", 0), "not those of its trees"),
        (fill("posting_rows.npy", 0), "not those of its trees"),
        (fill("posting_starts.npy", 0), "not those of its trees"),
        (fill("posting_rows.npy", -1), "not those of its trees"),
        (fill("posting_values.npy", np.nan), "not those of its trees"),
        (fill("trees.npy", 0), "damaged.*tree"),
        (fill("tree_starts.npy", 10**12), "damaged.*tree"),
    ],
)
@pytest.mark.parametrize("is_old", [False, True])
def test_damage_to_an_index_with_no_checksums_is_an_error(folder, sample, is_old, damage, message):
    damage(as_released(folder, sample) if is_old else without_checksums(folder))
    with pytest.raises(dtk.InputError, match=message):
        dtk.Index.load(folder)


@pytest.mark.parametrize("name", ["posting_values", "posting_rows", "posting_starts", "trees"])
@pytest.mark.parametrize("is_old", [False, True])
def test_a_single_zero_is_found(tmp_path, is_old, name):
    dtk.Index(dtk.read(corpus(500)), weighting="kernel" if is_old else "idf").save(tmp_path)
    as_released(tmp_path, corpus(500)) if is_old else without_checksums(tmp_path)
    assert len(dtk.Index.load(tmp_path)) == 500
    array = np.load(tmp_path / f"{name}.npy")
    array[len(array) // 2] = 0
    np.save(tmp_path / f"{name}.npy", array)
    with pytest.raises(dtk.InputError, match="the index is damaged"):
        dtk.Index.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("rows", -1, "a row that it does not have"),
        ("starts", 10**12, "out of order"),
        ("values", np.nan, "NaN"),
        ("values", -1000, "negative"),
    ],
)
def test_damage_after_loading_is_an_error_and_no_crash(folder, name, value, message):
    index = dtk.Index.load(folder)
    np.load(folder / f"posting_{name}.npy", "r+")[:] = value
    with pytest.raises(dtk.InputError, match=f"damaged.*{message}"):
        index.search(SENTENCE)


@pytest.mark.parametrize("decay", [1e-30, 1])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.filterwarnings("ignore::dtk.InputWarning")
def test_a_sound_index_with_no_checksums_is_never_refused(sample, tmp_path, kernel, decay):
    odd = ["()", "(A)", "(A b) (C d)", "(A (-NONE- *))", "(A cafe\u0301)", "(A " * 500 + ")" * 500]
    for combine in ("sum", "join"):
        trees = [*map(str, sample), *odd]
        reading = {"combine": combine, "lowercase": True, "drop_traces": True}
        for weighting in ("idf", "kernel"):
            folder = tmp_path / combine / weighting
            built = dtk.Index(trees, decay, kernel, weighting=weighting, **reading)
            built.save(folder)
            as_released(folder, trees, **reading) if weighting == "kernel" else without_checksums(
                folder
            )
            assert dtk.Index.load(folder).hits(SENTENCE) == built.hits(SENTENCE)


def test_an_old_index_with_decomposed_accents_finds_them(tmp_path, monkeypatch):
    trees = ["(S (N cafe\u0301) (V y))", "(S (N tea) (V y))"]
    with monkeypatch.context() as old:
        old.setattr("dtk.trees.tree.composed", str)
        dtk.Index(trees, weighting="kernel").save(tmp_path / "old")
        as_released(tmp_path / "old", trees)
    assert rb"e\u0301" in (tmp_path / "old/trees.npy").read_bytes()
    dtk.Index.load(tmp_path / "old").save(tmp_path / "new")
    for name in ("old", "new"):
        scores, rows = dtk.Index.load(tmp_path / name).search(trees, k=1)
        assert (scores.ravel().tolist(), rows.ravel().tolist()) == ([1, 1], [0, 1])
