"""Heat scores, against the sum over every fragment."""

import collections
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
    return {
        nodes: weight * vector @ direction
        for nodes, (weight, vector) in weighted_vectors(encoder, tree, rule).items()
    }


def weighted_vectors(encoder, tree, rule):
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
    return {f[1]: (w, f[0]) for w, f in zip(weights, found, strict=True) if w}


def printed(tree, nodes):
    """The part of `tree` that those positions in preorder pick, in brackets."""
    numbers = itertools.count()

    def parts_of(node):
        number = next(numbers)
        below = [part for child in node.children for part in parts_of(child)]
        if number not in nodes:
            return below
        is_bare = not node.children and len(nodes) > 1
        return [node.label if is_bare else f"({' '.join([node.label, *below])})"]

    return parts_of(tree)[0]


def assert_is_the_enumeration(heat, shares, tolerance=1e-9):
    expected = [
        sum(s for nodes, s in shares.items() if n in nodes) for n in range(len(heat.labels))
    ]
    np.testing.assert_allclose(heat.scores, expected, rtol=0, atol=tolerance)
    assert heat.total == pytest.approx(sum(shares.values()), abs=tolerance)
    listed = heat.fragments(10**6, candidates=10**5)
    places = collections.defaultdict(list)
    for nodes in shares:
        places[printed(heat.tree, nodes)].append(nodes)
    assert sorted((f.brackets, f.nodes) for f in listed) == sorted(
        (text, min(equal)) for text, equal in places.items()
    )
    sums = {text: sum(map(shares.get, equal)) for text, equal in places.items()}
    assert {f.brackets: f.score for f in listed} == pytest.approx(sums, abs=tolerance)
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


@pytest.mark.parametrize("kernel", KERNELS)
def test_equal_fragments_are_summed_over_all_their_places(method, kernel):
    tree = dtk.Tree.parse("(S (A (B b) c) (A (B d) c) (A (B b) c))")
    encoder = dtk.Encoder(48, 0.5, kernel, method, dtype="float64")
    heat, shares = dtk.heat(encoder, tree, DIRECTION), enumerated(encoder, tree, DIRECTION, "")
    assert_is_the_enumeration(heat, shares)
    places = collections.Counter(printed(tree, nodes) for nodes in shares)
    assert {x.fragment.brackets: x.places for x in heat._listed(10**6)} == places


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_search_that_stops_early_finds_the_top_of_the_whole_list(kernel):
    encoder = dtk.Encoder(1024, kernel=kernel, method="spectral", dtype="float64")
    for direction in (np.random.default_rng(1).normal(size=1024), encoder.encode(SENTENCE)):
        heat = dtk.heat(encoder, SENTENCE, direction)
        assert heat.fragments(5) == [
            (brackets, pytest.approx(score), nodes)
            for brackets, score, nodes in heat.fragments(2000)[:5]
        ]


def test_a_large_subtree_is_found_although_it_is_light():
    tree = dtk.Tree.parse("(S (A (B b) (C c) (D d) (E e)) (F f))")
    subtrees, planted = dtk.Encoder(2**14, 1, "subtree", "spectral"), tree.children[0]
    direction = subtrees.encode(planted) - subtrees.encode(list(planted.children)).sum(axis=0)
    assert dtk.heat(dtk.Encoder(2**14), tree, direction).fragments(1)[0].brackets == str(planted)


@ALLOWS_UNRELIABLE
@pytest.mark.parametrize("kernel", ["kermit", "partial-tree"])
def test_the_search_ends_on_a_deep_or_wide_tree_whose_weights_never_fall(kernel):
    encoder = dtk.Encoder(48, 1, kernel, "spectral", normalize=True, dtype="float64")
    for tree in ("(A " * 2000 + "w" + ")" * 2000, "(A" + " (B w)" * 300 + ")"):
        assert len(dtk.heat(encoder, tree, DIRECTION).fragments(3)) == 3


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("rule", ["default", "paper"])
@settings(max_examples=8)
@given(tree=trees(max_leaves=5), normalize=st.booleans())
def test_noise_follows_the_squared_weights_that_hold_a_node(kernel, rule, tree, normalize):
    encoder = dtk.Encoder(48, 0.5, kernel, "spectral", normalize=normalize, dtype="float64")
    heat = dtk.heat(encoder, tree, DIRECTION, rule=rule)
    squares = np.zeros(len(heat.labels))
    for nodes, (weight, _) in weighted_vectors(encoder, tree, rule).items():
        squares[list(nodes)] += weight**2
    np.testing.assert_allclose(heat._shares.noise(), np.sqrt(squares * np.mean(DIRECTION**2)), 1e-9)


@pytest.mark.parametrize("kernel", ["kermit", "partial-tree"])
def test_noise_is_the_spread_of_a_score_over_seeds(method, kernel):
    """The direction is the vector of a tree that shares nothing, so every true score is zero."""
    ratios = []
    for seed in range(1, 201):
        encoder = dtk.Encoder(256, 0.4, kernel, method, seed=seed)
        heat = dtk.heat(encoder, "(S (A a) (B (C c) d))", encoder.encode("(X (Y y) (Z z))"))
        ratios.append(heat.scores / heat._shares.noise())
    np.testing.assert_allclose(np.std(ratios, axis=0), 1, atol=0.2)


def test_a_fragment_prints_with_its_stops():
    heat = dtk.heat(dtk.Encoder(48), "(S (A a) b (C (D d)))", DIRECTION)
    texts = {fragment.nodes: fragment.brackets for fragment in heat.fragments(99)}
    assert texts[0, 1, 3, 4, 5] == "(S (A) b (C (D)))"
    assert texts[0, 1, 2, 3, 4] == "(S (A a) b (C))"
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
    subtrees = SENTENCE.count("(")
    assert 10 <= len(heat.fragments(10**6, candidates=10)) <= 10 + subtrees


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
    assert run("train", "modal.tsv", "-o", "model", "--method", "spectral")[0] == 0
    model, on_top = Kermit.load("model"), []
    for heat in (model.explain(tree) for tree in gum[3500:] if "(MD " in tree):
        if heat.prediction["label"] == "True":
            parents = [node["parent"] for node in heat.to_dict(0)["nodes"]]
            tags = {parent for node, parent in enumerate(parents) if node not in parents}
            on_top.append(heat.labels[max(tags, key=heat.scores.__getitem__)] == "MD")
    print(f"MD is on top in {np.mean(on_top):.1%} of {len(on_top)}")
    assert len(on_top) > 100
    assert np.mean(on_top) >= 0.9
