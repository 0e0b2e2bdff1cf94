"""The classifiers and the protocol, against scikit-learn and against what must hold of any."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from dtk.apps.senteval import logistic, protocol
from dtk.apps.senteval.logistic import Logistic
from dtk.apps.senteval.mlp import MLP
from dtk.apps.senteval.protocol import Features, dense_features


def problem(rows, width, classes, noise=1.0):
    """Features of very unequal variance, and labels that are noisily linear in them."""
    random = np.random.RandomState(0)
    x = (
        random.randn(rows, width)
        / np.arange(1, width + 1)
        @ np.linalg.qr(random.randn(width, width))[0]
    )
    x /= np.sqrt(x.var(axis=0).sum())
    y = (4 * x @ random.randn(width, classes) + noise * random.randn(rows, classes)).argmax(axis=1)
    return x, y


def dense(x):
    return Features(torch.as_tensor(x, dtype=torch.float32))


def splits_of(train, validation=0, test=0):
    return ["train"] * train + ["validation"] * validation + ["test"] * test


def theirs(x, y, penalty):
    return LogisticRegression(C=1 / penalty, tol=1e-9, max_iter=5000).fit(x, y)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("rows", "width"), [(300, 40), (50, 120)])
def test_each_fit_is_scikit_learns(rows, width, classes, monkeypatch):
    monkeypatch.setattr(logistic, "_RANK", 16)
    x, y = problem(rows, width, classes)
    masks, penalties = np.random.RandomState(1).rand(3, rows) < 0.8, [10, 0.3, 0.01]
    ours = Logistic(dense(x), torch.tensor(y), classes)
    start = torch.zeros(3, 1 if classes == 2 else classes, width + 1)
    fits = ours.fit(torch.tensor(masks), torch.tensor(penalties), start, logistic._TOLERANCE)
    assert ours.unfinished_fits == 0
    for weights, mask, penalty in zip(fits.numpy(), masks, penalties, strict=True):
        expected = theirs(x[mask], y[mask], penalty).coef_
        assert np.linalg.norm(weights[:, :-1] - expected) < 0.02 * np.linalg.norm(expected)


class ScikitLearn:
    unfinished_fits = 0
    penalties = Logistic.penalties

    def __init__(self, x, y):
        self.x, self.y = x, y

    def predict(self, trained_on, penalties, rough):
        rows = [mask.nonzero().flatten().numpy() for mask in trained_on]
        fits = [
            theirs(self.x[r], self.y[r], float(p)) for r, p in zip(rows, penalties, strict=True)
        ]
        return torch.tensor(np.array([fit.predict(self.x) for fit in fits]))


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(600,), (400, 0, 200), (300, 150, 150)])
def test_the_protocol_scores_as_with_scikit_learn(sizes):
    (x, y), splits = problem(600, 30, 3), splits_of(*sizes)
    ours = Logistic(dense(x), torch.tensor(y[: sizes[0]]), 3)
    a, b = (
        protocol.evaluate(classifier, torch.tensor(y), protocol.make_trials(y, splits, 4, 0))
        for classifier in (ours, ScikitLearn(x, y))
    )
    assert a.accuracy == pytest.approx(b.accuracy, abs=1)
    assert a.validation == pytest.approx(b.validation, abs=1)
    assert 60 < a.accuracy < 95


@pytest.mark.slow
def test_a_nested_score_is_that_of_plain_loops(monkeypatch):
    monkeypatch.setattr(ScikitLearn, "penalties", (30, 1, 0.01))
    x, y = problem(120, 60, 2, noise=3)
    folds, scores = protocol.stratified_folds(y, 4, 7), []

    def score(left_out, fold, penalty):
        rows = ~np.isin(folds, left_out)
        return theirs(x[rows], y[rows], penalty).score(x[folds == fold], y[folds == fold])

    for i in range(4):
        merits = [np.mean([score([i, j], j, p) for j in range(4) if j != i]) for p in (30, 1, 0.01)]
        scores.append(score([i], i, (30, 1, 0.01)[np.argmax(np.round(merits, 9))]))
    trials = protocol.make_trials(y, splits_of(120), 4, 7)
    ours = protocol.evaluate(ScikitLearn(x, y), torch.tensor(y), trials)
    assert ours.accuracy == pytest.approx(100 * np.mean(scores))


def test_folds_are_stratified_even_and_shuffled_by_seed():
    labels = np.repeat([2, 0, 1], [70, 31, 2])
    folds = protocol.stratified_folds(labels, 5, 0)
    for rows in (labels >= 0, *(labels == label for label in range(3))):
        assert np.ptp(np.bincount(folds[rows], minlength=5)) <= 1
    assert not np.array_equal(folds, protocol.stratified_folds(labels, 5, 1))


@pytest.mark.parametrize("sizes", [(200,), (150, 0, 50), (100, 50, 50)])
def test_the_test_labels_have_no_part_in_choosing_or_fitting(sizes):
    (x, y), seen = problem(200, 150, 2), []
    for flipped in (False, True):
        trial = protocol.make_trials(y, splits_of(*sizes), 5, 0)[0]
        labels = torch.tensor(y ^ (trial.outer.scored & flipped))
        classifier = Logistic(dense(x), labels[: sizes[0]], 2)
        seen.append(protocol.evaluate(classifier, labels, [trial]))
    assert seen[0][1:] == seen[1][1:]
    assert seen[0].accuracy == pytest.approx(100 - seen[1].accuracy)


def test_random_labels_score_at_chance_though_they_can_be_memorised():
    random = np.random.RandomState(0)
    x, y = torch.tensor(random.randn(400, 900) / 30).float(), random.permutation(400) % 2
    trials = protocol.make_trials(y, splits_of(400), 5, 0)
    score = protocol.evaluate(Logistic(dense(x), torch.tensor(y), 2), torch.tensor(y), trials)
    assert 42 < score.accuracy < 58


@pytest.mark.parametrize(
    ("merits", "goes_on"),
    [
        ([50, 50, 50], True),
        ([70, 80, 79.5], True),
        ([70, 80, 78], False),
        ([80, 79.5, 79.6], False),
    ],
)
def test_a_search_ends_past_its_peak(merits, goes_on):
    rows = np.ones(1600, bool)  # a standard error of 1 at 80%
    split = protocol.Split(rows, rows)
    assert protocol.Trial(split, [split], merits).is_searching == goes_on
    assert protocol.Trial(protocol.Split(rows[:99], rows), [split], merits).is_searching


def test_constant_features_and_a_missing_class_give_the_most_common_label():
    y = torch.tensor([0, 2, 2, 2, 0, 2])
    classifier = Logistic(dense(torch.zeros(6, 3)), y, 3)
    predicted = classifier.predict(torch.ones(1, 6, dtype=torch.bool), torch.tensor([1e-4]), False)
    assert predicted.tolist() == [[2] * 6]


@pytest.mark.slow
def test_the_mlp_learns_what_no_line_can_and_leaves_global_state_alone(monkeypatch):
    monkeypatch.setattr(MLP, "penalties", (1e-5,))
    random = np.random.RandomState(0)
    signs = random.choice([-1, 1], (500, 2))
    x = torch.tensor(signs @ random.randn(2, 200) + random.randn(500, 200) / 2).float() / 21
    y, state = torch.tensor(signs.prod(axis=1) > 0).long(), torch.get_rng_state()
    line, network = (
        protocol.evaluate(c, y, protocol.make_trials(y.numpy(), splits_of(300, 100, 100), 3, 0))
        for c in (Logistic(dense(x), y[:300], 2), MLP(dense(x), y[:300], 2, 20, 0))
    )
    assert line.accuracy < 80
    assert network.accuracy > 95
    assert torch.equal(state, torch.get_rng_state())


def test_pair_features_are_the_difference_and_the_product_with_each_encoder_scaled_alike():
    vectors = torch.tensor(np.random.RandomState(0).randn(4, 3))
    pairs = np.array([[0, 1], [2, 1], [3, 0], [2, 2]])
    plain = np.array(
        [[*abs(vectors[u] - vectors[v]), *(vectors[u] * vectors[v])] for u, v in pairs]
    )
    plain -= plain[:3].mean(axis=0)
    plain /= np.sqrt(plain[:3].var(axis=0).sum())
    np.testing.assert_allclose(dense_features([vectors.float()], pairs, 3, 1), plain, atol=1e-5)
    joined = dense_features([vectors.float(), 50 * vectors[:, :2].float()], pairs, 3, 2)[:3]
    variances = [block.var(dim=0, correction=0).sum() for block in joined.split(6, dim=1)]
    np.testing.assert_allclose(variances, 0.5, rtol=1e-4)
