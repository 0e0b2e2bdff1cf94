"""Heat scores, against the sum over every fragment."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import dtk
from dtk.nn import Kermit
from tests import fragments
from tests.support import ALLOWS_UNRELIABLE, BINDINGS, KERNELS, SENTENCE, trees

DIRECTION = np.random.default_rng(0).normal(size=48)


def enumerated(encoder, tree, direction, rule):
    """Each fragment's nodes, by position in preorder, with its score."""
    binding, numbers = BINDINGS[encoder.method](encoder.dim, encoder.seed), itertools.count()
    found = []

    def joined(number, x, parts):
        vector = binding.bind(x, binding.label("separator"))
        for part in parts:
            vector = binding.bind(vector, part[0])
        return vector, (number, *itertools.chain(*(part[1] for part in parts)))

    def choices(node):
        """Each way to stand for a node: vector, nodes, and the numbers expanded, stopped, words."""
        number, x = next(numbers), binding.label(node.label)
        if not node.children:
            return [(x, (number,), np.array([0, 0, 1]))]
        rooted = []
        for parts in itertools.product(*map(choices, node.children)):
            counts = sum(part[2] for part in parts) + np.array([1, 0, 0])
            rooted.append((*joined(number, x, parts), counts))
        stop = (x, (number,), np.array([0, 1, 0]))
        found.extend([*rooted, stop] if encoder.kernel == "paper" else rooted)
        return [stop, *rooted]

    def partial_choices(node):
        """The same with any subsequence of the children, and the number of gaps and leaves."""
        number, x = next(numbers), binding.label(node.label)
        offers, rooted = list(map(partial_choices, node.children)), [(x, (number,), 1)]
        for length in range(1, len(offers) + 1):
            for places in itertools.combinations(range(len(offers)), length):
                for parts in itertools.product(*(offers[place] for place in places)):
                    gaps = places[-1] - places[0] + 1 - length + sum(part[2] for part in parts)
                    rooted.append((*joined(number, x, parts), gaps))
        found.extend(rooted)
        return rooted

    if encoder.kernel == "partial-tree":
        partial_choices(tree)
        weights = [encoder.decay ** (len(nodes) / 2) * encoder.gap**n for _, nodes, n in found]
    else:
        choices(tree)
        weights = [fragments.weight(encoder.kernel, encoder.decay, *n) for *_, n in found]
    if rule == "paper":
        weights = np.sign(weights)
    elif encoder.normalize:
        weights /= np.linalg.norm(sum(w * f[0] for w, f in zip(weights, found, strict=True)))
    return {f[1]: w * f[0] @ direction for w, f in zip(weights, found, strict=True) if w}


def assert_is_the_enumeration(heat, shares, tolerance=1e-9):
    expected = [
        sum(s for nodes, s in shares.items() if n in nodes) for n in range(len(heat.labels))
    ]
    np.testing.assert_allclose(heat.scores, expected, rtol=0, atol=tolerance)
    assert heat.total == pytest.approx(sum(shares.values()), abs=tolerance)
    listed = heat.fragments(10**6, candidates=10**5)
    assert {f.nodes: f.score for f in listed} == pytest.approx(shares, abs=tolerance)
    assert [abs(f.score) for f in listed] == sorted((abs(f.score) for f in listed), reverse=True)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("rule", ["default", "paper"])
@settings(max_examples=12)
@given(tree=trees(max_leaves=5), normalize=st.booleans())
def test_scores_are_sums_over_fragments(method, kernel, rule, tree, normalize):
    encoder = dtk.Encoder(48, 0.5, kernel, method, normalize=normalize, dtype="float64")
    heat = dtk.heat(encoder, tree, DIRECTION, rule=rule)
    assert_is_the_enumeration(heat, enumerated(encoder, tree, DIRECTION, rule))
    if rule == "default":
        assert heat.total == pytest.approx(DIRECTION @ encoder.encode(tree), abs=1e-9)


def test_a_fragment_prints_with_its_stops():
    heat = dtk.heat(dtk.Encoder(48), "(S (A a) b (C (D d)))", DIRECTION)
    printed = {fragment.nodes: fragment.brackets for fragment in heat.fragments(99)}
    assert printed[0, 1, 3, 4, 5] == "(S (A) b (C (D)))"
    assert printed[0, 1, 2, 3, 4] == "(S (A a) b (C))"
    assert heat.labels == list("SAabCDd")


@pytest.mark.parametrize(
    ("kernel", "tree"), [("kermit", SENTENCE), ("partial-tree", "(S (NN chef) a the)")]
)
def test_with_word_vectors_the_fragments_still_add_up(method, kernel, tree):
    vectors = {"chef": [1, 2], "NN": [2, 1], "the": [0, 1]}
    encoder = dtk.Encoder(
        48, 0.4, kernel, method, dtype="float64", word_vectors=vectors, normalize=True
    )
    found = dtk.heat(encoder, tree, DIRECTION).fragments(10**6, candidates=10**4)
    assert sum(f.score for f in found) == pytest.approx(DIRECTION @ encoder.encode(tree))


@ALLOWS_UNRELIABLE
def test_a_text_of_any_length_has_scores_and_a_bounded_list(method):
    tree = "(ROOT" + f" {SENTENCE}" * 100 + ")"
    encoder = dtk.Encoder(48, 1, method=method, seed=1, normalize=True)
    heat = dtk.heat(encoder, tree, DIRECTION * 1e200)
    assert heat.total == pytest.approx(1e200 * DIRECTION @ encoder.encode(tree), rel=1e-3)
    inner = str(tree).count("(")
    assert inner <= len(heat.fragments(10**6, candidates=10)) <= 2 * inner


def test_a_summed_example_and_a_failed_parse():
    summed, failed = dtk.read([["(A a)", "(B b)"], "(C c)"], combine="sum")[0], "()"
    encoder = dtk.Encoder(48)
    apart = [dtk.heat(encoder, tree, DIRECTION).scores for tree in summed.children]
    np.testing.assert_allclose(dtk.heat(encoder, summed, DIRECTION).scores, np.ravel(apart), 1e-5)
    empty = dtk.heat(encoder, failed, DIRECTION)
    assert (len(empty.scores), empty.total, empty.fragments()) == (0, 0, [])
    assert empty.to_svg().startswith("<svg")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([SENTENCE], DIRECTION), "one tree"),
        ((SENTENCE, DIRECTION[:5]), "48 real numbers"),
        ((SENTENCE, DIRECTION * math.inf), "inf or NaN"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(dtk.InputError, match=message):
        dtk.heat(dtk.Encoder(48), *arguments)


def lrp(model, vector, index):
    """LRP-ε as it is usually written: the relevance of each input of each layer."""
    layers = [layer for layer in [*model.mlp, model.head] if isinstance(layer, torch.nn.Linear)]
    weights, biases = ([getattr(x, n).detach().numpy() for x in layers] for n in ("weight", "bias"))
    inputs = [vector]
    for w, b in zip(weights[:-1], biases[:-1], strict=True):
        inputs.append(np.maximum(w @ inputs[-1] + b, 0))
    relevance = weights[-1][index] * inputs[-1]
    for w, b, x in list(zip(weights, biases, inputs, strict=True))[-2::-1]:
        z = w @ x + b
        relevance = (w * x / (z + 1e-9 * np.sign(z))[:, None]).T @ relevance
    return relevance


@pytest.mark.parametrize("mlp", ["none", "funnel"])
@pytest.mark.parametrize("rule", ["default", "paper"])
def test_a_models_heat_is_lrp_over_the_fragments(method, mlp, rule):
    torch.manual_seed(0)
    encoder = dtk.Encoder(48, method=method, normalize=True, dtype="float64")
    model, tree = (
        Kermit(encoder, ["a", "b", "c"], mlp=mlp).double(),
        dtk.Tree.parse("(S (A a) (B (C c) d))"),
    )
    heat = model.explain(tree, label="b", rule=rule)
    assert model.training
    vector = encoder.encode(tree)
    nudged = np.where(vector == 0, 1e-30, vector)  # a spectral coordinate may be exactly zero
    relevance = lrp(model, nudged, 1)
    direction = relevance if rule == "paper" else relevance / nudged
    assert_is_the_enumeration(heat, enumerated(encoder, tree, direction, rule))
    logit, about = model.eval()(tree)[0, 1].item(), heat.prediction
    assert about["logit"] == pytest.approx(logit) == about["syntax"] + about["bias"]


@pytest.mark.slow
@pytest.mark.parametrize("mlp", ["none", "funnel", "diamond"])
def test_with_no_hidden_bias_the_fragments_add_up_to_syntaxs_part(mlp):
    torch.manual_seed(0)
    model = Kermit(dtk.Encoder(48), 2, mlp=mlp)
    for layer in model.mlp[::3]:
        torch.nn.init.zeros_(layer.bias)
    heat = model.explain(SENTENCE)
    shares = sum(fragment.score for fragment in heat.fragments(10**6, candidates=10**4))
    assert shares == pytest.approx(heat.prediction["syntax"], rel=1e-3)


def test_a_planted_cause_comes_out_on_top(data, run, tmp_path):
    """Among the tags of the held-out sentences that are rightly found to have a modal."""
    gum = [str(tree) for tree in dtk.read(sorted((data / "gum").glob("*.ptb")))]
    (tmp_path / "modal.tsv").write_text(
        "label\ttree\n" + "".join(f"{'(MD ' in tree}\t{tree}\n" for tree in gum[:3500]), "utf-8"
    )
    assert run("train", "modal.tsv", "-o", "model")[0] == 0
    model, on_top = Kermit.load("model"), []
    for heat in (model.explain(tree) for tree in gum[3500:] if "(MD " in tree):
        if heat.prediction["label"] == "True":
            parents = [node["parent"] for node in heat.to_dict(0)["nodes"]]
            tags = {parent for node, parent in enumerate(parents) if node not in parents}
            on_top.append(heat.labels[max(tags, key=heat.scores.__getitem__)] == "MD")
    print(f"MD is on top in {np.mean(on_top):.1%} of {len(on_top)}")
    assert len(on_top) > 100
    assert np.mean(on_top) >= 0.9
