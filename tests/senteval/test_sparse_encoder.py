"""`dtk senteval` with the sparse encoder, alone or joined."""

import itertools

import pytest

from dtk.apps.senteval import protocol, sweep
from dtk.apps.senteval.encoders import parts_of
from tests.senteval.support import FILLERS, QUICK, records_in

pytestmark = pytest.mark.usefixtures("own_cache", "vectors")


@pytest.fixture
def tree_pairs(write):
    """The label is whether two trees have the same adjective."""
    trees = [f"(S (NP {a}) (VP (JJ {b})))" for a in FILLERS[:4] for b in ("good", "bad")]
    pairs = itertools.product(trees, repeat=2)
    rows = [f"{('good' in a) == ('good' in b)}\t{a}\t{b}\n" for a, b in pairs]
    write("pairs.tsv", "label\tone\ttwo\n" + "".join(rows))
    return ["pairs.tsv", "--column", "one", "--pair-column", "two", *QUICK]


def test_the_sparse_encoder_keeps_its_width_alone_and_joined(run, tree_pairs, tmp_path):
    names = "sparse,sparse:idf=no:kernel=partial-tree:gap=0.7+dtk-words+borep,sparse:dim=999+boe"
    assert run("senteval", *tree_pairs, "--encoders", names, "-o", "r.json")[::2] == (0, "")
    found = [
        (x["dim"], x["accuracy"], len(x["penalties"])) for x in records_in(tmp_path / "r.json")
    ]
    assert found == [(2**20, 100, 3), (2**20 + 32, 100, 3), (999 + 12, 100, 3)]


@pytest.mark.slow
def test_the_mlp_takes_sparse_features_beside_dense_ones(run, tree_pairs, monkeypatch):
    monkeypatch.setattr(sweep.MLP, "penalties", (1e-3,))
    flags = ["--test", "pairs.tsv", "--validation", "pairs.tsv", "--classifier", "mlp"]
    assert run("senteval", *tree_pairs, *flags, "--encoders", "sparse+boe")[1].endswith(" 100.0\n")


def test_idf_counts_no_row_that_is_tested(run, write, monkeypatch):
    counted, fit = [], protocol.IDF.fit
    monkeypatch.setattr(
        protocol.IDF, "fit", lambda rows: counted.append(rows.shape[0]) or fit(rows)
    )
    for name, numbers in {"train": range(12), "test": range(12, 17)}.items():
        write(f"{name}.tsv", "label\ttree\n" + "".join(f"{i % 2}\t(S x{i})\n" for i in numbers))
    command = ["senteval", "train.tsv", "--encoders", "sparse", "--seeds", 1, "--folds", 3]
    assert run(*command)[0] == run(*command, "--test", "test.tsv")[0] == 0
    assert counted == [8, 8, 8, 12]


def test_each_new_setting_has_its_own_cell_in_the_cache():
    names = ["sparse", "sparse:idf=no", "sparse:detail=3", "sparse:dim=64", "dtk"]
    names += [f"{x}:kernel=partial-tree{gap}" for x in ("dtk", "sparse") for gap in ("", ":gap=1")]
    identities = {repr(parts_of(name, 64, None, None)[0].identity()) for name in names}
    assert len(identities) == len(names)
