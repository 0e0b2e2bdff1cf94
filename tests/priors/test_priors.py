"""Each untrained encoder against a direct loop over its equations, in float64."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import dtk
from dtk import priors
from dtk.io import parsing
from tests.support import CASES

WIDTH, DIM = 5, 16
WORDS = ["the", "chef", "cooks", "a", "hot", "soup", "and", "12", "*", "RD", "co"]
VECTORS = dict(zip(WORDS, np.random.RandomState(0).randn(len(WORDS), WIDTH), strict=True))
TREES = [
    "(S (NP (DT the) (NN chef)) (VP (VBZ cooks) (NP (DT a) (JJ hot) (JJ hot) (NN soup))))",
    "(NP (NN soup))",
    "(ROOT (S (NP a chef) and (X (Y (Z zzz))) (NP the soup)))",
    "(NP (DT the) (NN soup))",
    "(NP (DT a) (NN chef))",
]
POOLS = {"max": np.max, "mean": np.mean, "min": np.min, "sum": np.sum}
MAKERS = {
    "boe": lambda seed=0, **options: priors.BOE(VECTORS, **options),
    "borep": lambda **options: priors.BOREP(VECTORS, DIM, **options),
    "lstm": lambda **options: priors.RandLSTM(VECTORS, DIM, **options),
    "esn": lambda **options: priors.ESN(VECTORS, DIM, **options),
    "cnn": lambda **options: priors.CNN(VECTORS, DIM, **options),
    "attention": lambda **options: priors.SelfAttention(VECTORS, DIM, **options),
    "treelstm": lambda **options: priors.TreeLSTM(VECTORS, DIM, **options),
    "dtk": lambda **options: priors.DTK(None, DIM, **options),
    "dtk-words": lambda **options: priors.DTK(VECTORS, DIM, **options),
}
each_prior = pytest.mark.parametrize("name", MAKERS)


def words_of(tree):
    return [x for child in tree.children for x in words_of(child)] or [tree.label]


def embedded(tree):
    return [np.float32(VECTORS.get(word, np.zeros(WIDTH))) for word in words_of(tree)]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def boe(w, prior, tree):
    return embedded(tree)


def borep(w, prior, tree):
    return [word @ w["projection"] for word in embedded(tree)]


def cnn(w, prior, tree):
    ends = [np.zeros(WIDTH)] * prior.padding
    words, k = ends + embedded(tree) + ends, prior.window
    words += [np.zeros(WIDTH)] * (k - len(words))
    taps = w["projection"].reshape(k, WIDTH, DIM)
    return [sum(words[t + j] @ taps[j] for j in range(k)) for t in range(len(words) - k + 1)]


def both_ways(step, tree):
    halves = []
    for way, order in enumerate([1, -1]):
        h, c, states = np.zeros(DIM // 2), 0, []
        for word in embedded(tree)[::order]:
            h, c = step(way, word, h, c)
            states.append(h)
        halves.append(states[::order])
    return np.hstack(halves)


def esn(w, prior, tree):
    def step(way, word, h, c):
        return np.tanh(word @ w["input_weights"][way] + h @ w["recurrent_weights"][way]), c

    return both_ways(step, tree)


def lstm(w, prior, tree):
    def step(way, word, h, c):
        sums = word @ w["input_weights"][way] + h @ w["recurrent_weights"][way] + w["bias"][way]
        i, f, u, o = np.split(sums, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(u)
        return sigmoid(o) * np.tanh(c), c

    return both_ways(step, tree)


def attention(w, prior, tree):
    x = np.array(borep(w, prior, tree)) * (np.sqrt(DIM) if prior.scale_words else 1)
    for t in range(len(x) * prior.positions):
        for i in range(DIM // 2):
            angle = t / 10000 ** (2 * i / DIM)
            x[t, 2 * i : 2 * i + 2] += np.sin(angle), np.cos(angle)
    for query, key, value, output in w["attention_weights"]:
        mixed = np.zeros_like(x)
        for head in np.split(np.arange(DIM), prior.heads):
            for t in range(len(x)):
                scores = np.exp((x @ key)[:, head] @ (x[t] @ query)[head] / np.sqrt(len(head)))
                mixed[t, head] = scores @ (x @ value)[:, head] / scores.sum()
        x = x + mixed @ output
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    return x


def treelstm(w, prior, tree, leaf_states=None):
    words, states = iter(lstm(w, prior, tree) if leaf_states is None else leaf_states), []

    def cell(sums, *memories):
        i, u, o, *forgets = np.split(sums + w["tree_bias"][: len(sums)], len(sums) // DIM)
        c = sigmoid(i) * np.tanh(u) + sum(map(np.multiply, map(sigmoid, forgets), memories))
        states.append(sigmoid(o) * np.tanh(c))
        return states[-1], c

    def visit(nodes):
        if len(nodes) == 1:
            children = nodes[0].children
            return visit(children) if children else cell(next(words) @ w["leaf_weights"])
        cut = 1 if prior.binarize == "right" else -1
        (hl, cl), (hr, cr) = visit(nodes[:cut]), visit(nodes[cut:])
        return cell(hl @ w["left_weights"] + hr @ w["right_weights"], cl, cr)

    visit([tree])
    return states


@pytest.mark.parametrize(
    ("loop", "options"),
    [
        (boe, {}),
        (borep, {}),
        (lstm, {}),
        (esn, {"input_scale": 0.7}),
        (cnn, {}),
        (cnn, {"window": 5}),
        (cnn, {"padding": 2}),
        (cnn, {"window": 5, "padding": 1}),
        (attention, {}),
        (attention, {"scale_words": True}),
        (attention, {"positions": False, "heads": 2, "layers": 3}),
        (treelstm, {}),
        (treelstm, {"binarize": "left"}),
    ],
)
def test_an_encoder_equals_a_loop_over_its_equations(loop, options):
    for pooling, pool in POOLS.items():
        prior = MAKERS[loop.__name__](pooling=pooling, **options)
        weights = {name: x.double().numpy() for name, x in prior.state_dict().items()}
        states = [np.float64(loop(weights, prior, dtk.Tree.parse(tree))) for tree in TREES]
        expected = np.array([pool(x, axis=0) for x in states])
        assert expected.shape == (len(TREES), prior.dim)
        np.testing.assert_allclose(prior.encode(TREES), expected, atol=2e-5)
        np.testing.assert_allclose(prior.double().encode(TREES), expected, atol=1e-12)


@pytest.fixture
def crossing(write):
    """A sentence whose arcs cross, since the soup depends on the chef."""
    heads = {"the": 2, "chef": 3, "cooks": 0, "a": 5, "soup": 2}
    rows = [
        f"{number}\t{word}\t_\tN\t_\t_\t{head}\t{'dep' if head else 'root'}\t_\t_\n"
        for number, (word, head) in enumerate(heads.items(), 1)
    ]
    return dtk.read(write("crossing.conllu", "".join(rows) + "\n"))


def test_an_encoder_of_words_follows_the_sentence_where_arcs_cross(crossing):
    prior = MAKERS["lstm"]()
    assert words_of(crossing[0]) == ["the", "chef", "a", "soup", "cooks"]
    for given in (crossing, list(crossing)):
        np.testing.assert_array_equal(prior.encode(given), prior.encode(["the chef cooks a soup"]))


def test_the_tree_lstm_gives_each_leaf_its_own_words_state_where_arcs_cross(crossing):
    prior = MAKERS["treelstm"](pooling="sum").double()
    weights = {name: x.numpy() for name, x in prior.state_dict().items()}
    in_order = lstm(weights, prior, dtk.Tree.parse("(X the chef cooks a soup)"))
    expected = np.sum(treelstm(weights, prior, crossing[0], in_order[[0, 1, 3, 4, 2]]), axis=0)
    among_others = prior.encode(dtk.read(TREES[:2]) + crossing + dtk.read(TREES[2:]))
    np.testing.assert_allclose(among_others[2], expected, atol=1e-12)


def test_the_lstm_is_torchs():
    prior, theirs = MAKERS["lstm"](), torch.nn.LSTM(WIDTH, DIM // 2, bidirectional=True)
    state = {}
    for way, end in enumerate(["l0", "l0_reverse"]):
        state[f"weight_ih_{end}"] = prior.input_weights[way].T
        state[f"weight_hh_{end}"] = prior.recurrent_weights[way].T
        state[f"bias_ih_{end}"], state[f"bias_hh_{end}"] = prior.bias[way], 0 * prior.bias[way]
    theirs.load_state_dict(state)
    words = torch.tensor(np.array(embedded(dtk.Tree.parse(TREES[0]))))
    torch.testing.assert_close(prior(TREES[0]), theirs(words)[0].amax(0))


@pytest.mark.parametrize(
    "kernel", [{"kernel": "subset-tree"}, {"kernel": "partial-tree", "gap": 1}]
)
@pytest.mark.parametrize("vectors", [None, VECTORS], ids=["hashed", "words"])
def test_dtks_prior_is_its_encoder(vectors, kernel):
    settings = {"decay": 0.3, "method": "spectral", "seed": 4, **kernel}
    encoder = dtk.Encoder(32, normalize=True, word_vectors=vectors, **settings)
    assert np.array_equal(priors.DTK(vectors, 32, **settings).encode(TREES), encoder.encode(TREES))


@each_prior
def test_a_vector_does_not_depend_on_its_batch(name, monkeypatch):
    prior, trees = MAKERS[name](), [*TREES, "()", "(L" + " hot soup" * 30 + ")"]
    alone = np.stack([prior.encode(tree) for tree in trees])
    np.testing.assert_allclose(prior.encode(trees), alone, atol=1e-5)
    monkeypatch.setattr(prior, "_batch_numbers", 7 * DIM, raising=False)
    np.testing.assert_allclose(prior.encode(trees[::-1] * 2), [*alone[::-1]] * 2, atol=1e-5)


@pytest.mark.parametrize("pooling", POOLS)
def test_a_cnn_of_window_1_is_borep(pooling):
    cnn, borep = (
        MAKERS[x](pooling=pooling, seed=3, **y) for x, y in [("cnn", {"window": 1}), ("borep", {})]
    )
    np.testing.assert_allclose(cnn.encode(TREES), borep.encode(TREES), atol=1e-6)


@pytest.mark.parametrize("positions", [False, True])
def test_attention_sees_order_only_through_positions(positions):
    a, b = MAKERS["attention"](positions=positions).encode(["the hot soup", "soup the hot"])
    assert np.abs(a - b).max() > 0.05 if positions else np.allclose(a, b, atol=1e-5)


def test_the_tree_lstm_sees_brackets_and_no_labels():
    a, b, c = MAKERS["treelstm"]().encode(
        ["(X a (X hot soup))", "(Y (Z a) hot soup)", "(X (X a hot) soup)"]
    )
    assert np.allclose(a, b, atol=1e-6)
    assert not np.allclose(a, c, atol=1e-3)


def test_the_tree_lstm_cleans_words_as_the_paper_does():
    dirty, clean = "(X so-up, 1,2 R2D2 ? -LRB- -RCB- co.)", "(X soup 12 RD * * * co)"
    assert np.array_equal(*map(MAKERS["treelstm"]().encode, [dirty, clean]))
    assert not np.allclose(*map(MAKERS["treelstm"](clean=False).encode, [dirty, clean]))


@pytest.mark.slow
def test_the_tree_lstm_takes_deep_trees_and_summed_examples():
    prior, deep = MAKERS["treelstm"](), "(X a " * 1500 + "soup" + ")" * 1500
    assert np.array_equal(prior.encode(deep), prior.encode("(X " + "a " * 1500 + "soup)"))
    summed, joined = (dtk.read([TREES[:3]], combine=how) for how in ("sum", "join"))
    assert np.array_equal(prior.encode(summed), prior.encode(joined))


def test_the_reservoir_has_its_radius_sparsity_and_input_scale():
    prior = priors.ESN(VECTORS, 200, spectral_radius=0.8, sparsity=0.75, input_scale=0.3)
    for reservoir in prior.recurrent_weights.double().numpy():
        assert np.abs(np.linalg.eigvals(reservoir)).max() == pytest.approx(0.8, rel=1e-4)
        assert (reservoir == 0).mean() == pytest.approx(0.75, abs=0.02)
    assert 0.29 < prior.input_weights.abs().max() <= 0.3


@pytest.mark.parametrize(
    ("kind", "bounds"),
    [
        (priors.CNN, {"projection": WIDTH**-0.5}),
        (priors.RandLSTM, {"input_weights": 64**-0.5, "recurrent_weights": 64**-0.5}),
        (priors.SelfAttention, {"attention_weights": (6 / (128 + 128)) ** 0.5}),
        (priors.TreeLSTM, {"leaf_weights": 128**-0.5, "right_weights": 128**-0.5}),
    ],
)
def test_weights_are_uniform_within_their_bounds(kind, bounds):
    weights = kind(VECTORS, 128).state_dict()
    for name, bound in bounds.items():
        quantiles = np.quantile(weights[name] / bound, [0, 0.25, 0.5, 0.75, 1])
        np.testing.assert_allclose(quantiles, [-1, -0.5, 0, 0.5, 1], atol=0.06)


@each_prior
def test_empty_unknown_and_short_sentences_give_finite_vectors(name):
    prior = MAKERS[name]()
    vectors = prior.encode(["", "()", [], "(X zzz qqq)", "(X soup)"])
    assert np.isfinite(vectors).all()
    assert not vectors[:3].any()
    assert vectors[4].any()
    assert prior.encode([]).shape == (0, prior.dim)
    assert not prior.encode([""]).any()


@each_prior
def test_the_seed_alone_picks_the_weights_and_global_state_is_untouched(name):
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    a, b, c = (MAKERS[name](seed=seed).encode(TREES) for seed in (1, 1, 2))
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])
    assert np.array_equal(a, b)
    assert np.allclose(a, c) == (name == "boe")


@each_prior
def test_the_same_settings_give_the_released_vectors(name):
    released = json.loads((CASES / "prior-vectors.json").read_text())
    method = {"method": "convolution"} if name.startswith("dtk") else {}
    np.testing.assert_allclose(
        MAKERS[name](seed=1, **method).encode(TREES[0]), released[name], atol=1e-4
    )


@each_prior
def test_a_prior_is_a_module_with_nothing_to_learn(name):
    prior = MAKERS[name]()
    assert not list(prior.parameters())
    for twin in (copy.deepcopy(prior), pickle.loads(pickle.dumps(prior))):
        assert torch.equal(twin(TREES), prior(TREES))
    assert prior.double()(TREES).dtype == torch.float64


@pytest.mark.parametrize("name", [name for name in MAKERS if "dtk" not in name])
def test_all_the_work_is_on_the_modules_device(name):
    """The meta device refuses an operand from the CPU, as a GPU does."""
    assert MAKERS[name]().to("meta")([*TREES, ""]).is_meta


def test_every_form_of_a_sentence_gives_the_same_vector():
    nltk = pytest.importorskip("nltk")
    prior, tree = MAKERS["lstm"](), TREES[3]
    forms = ["the  soup", ["the", "soup"], np.array(["The", "SOUP"]), tree, dtk.Tree.parse(tree)]
    expected = prior.encode(dtk.read([tree]))[0]
    for vector in prior.encode(iter([*forms, nltk.Tree.fromstring(tree)])):
        np.testing.assert_allclose(vector, expected, atol=1e-6)
    assert np.array_equal(
        prior.encode("( the soup )"), prior.encode([["(", "the", "soup", ")"]])[0]
    )


def test_a_concatenation_has_its_parts_end_to_end():
    parts = [MAKERS[name]() for name in ("dtk-words", "boe", "cnn")]
    joined = priors.Concatenation(*parts, weights=[3, 1, 0.5])
    assert (joined.dim, joined.needs_trees) == (2 * DIM + WIDTH, True)
    expected = np.hstack([x.encode(TREES) * w for x, w in zip(parts, [3, 1, 0.5], strict=True)])
    assert np.array_equal(joined.encode(TREES), expected)
    assert priors.Concatenation(*parts[1:]).encode("a soup").shape == (DIM + WIDTH,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: priors.BOREP(None), "BOREP needs word vectors"),
        (lambda: priors.BOREP(VECTORS, 0), "dim must be an integer"),
        (lambda: priors.BOREP(VECTORS, None), "dim must be an integer"),
        (lambda: priors.RandLSTM(VECTORS, 7), "multiple of 2"),
        (lambda: priors.SelfAttention(VECTORS, 12), "multiple of 8"),
        (lambda: MAKERS["boe"](pooling="avg"), "max, mean, min, sum"),
        (lambda: MAKERS["cnn"](window=0), "window must be"),
        (lambda: MAKERS["esn"](sparsity=1), "below 1"),
        (lambda: MAKERS["esn"](sparsity=0.9999), "leaves no reservoir"),
        (lambda: MAKERS["esn"](spectral_radius=float("nan")), "spectral_radius must be"),
        (lambda: MAKERS["dtk"]().encode([TREES[0], "the soup"]), "sentence 1 is text"),
        (lambda: MAKERS["treelstm"]().encode([["the", "soup"]]), "sentence 0 is text"),
        (lambda: MAKERS["boe"]().encode(["a", None]), "sentence 1: expected"),
        (lambda: MAKERS["boe"]().encode([TREES]), "sentence 0 is a list of words, but one is"),
        (lambda: MAKERS["boe"]().encode([[b"a"]]), "sentence 0: expected"),
        (lambda: MAKERS["boe"]().encode(["a", "(S (N (A b))"]), "sentence 1: "),
        (lambda: MAKERS["boe"]().encode(Path("a.txt")), "expected a sentence"),
        (lambda: MAKERS["boe"](pooling="sum").half().encode("a the " * 10**5), "overflows"),
        (lambda: priors.Concatenation([MAKERS["boe"]()]), "one or more priors"),
        (lambda: priors.Concatenation(MAKERS["boe"](), weights=[1, 2]), "for each part"),
        (lambda: priors.Concatenation(*[MAKERS["boe"]()] * 2, weights=3), "for each part"),
        (lambda: MAKERS["cnn"](padding=3), "padding must be"),
        (lambda: priors.batcher(MAKERS["dtk"]()), "needs trees"),
        (
            lambda: priors.batcher(MAKERS["boe"]())({}, [[b"a"], [b"caf\xe9"]]),
            r"sentence 1: the word b'caf\\xe9' is not UTF-8",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(dtk.InputError, match=message):
        call()


def test_the_batcher_takes_sentevals_lists_of_words():
    batch = [["a", "chef"], [], ["The", "soup"], ["a", "chef"]]
    prior = MAKERS["lstm"]()
    assert np.array_equal(priors.batcher(prior)({}, batch), prior.encode(batch))
    prior = priors.Concatenation(MAKERS["treelstm"](), prior)
    batcher = priors.batcher(prior, trees=dtk.read(TREES))
    expected = prior.encode([TREES[4], "", TREES[3], TREES[4]])
    np.testing.assert_allclose(batcher({}, batch), expected, atol=1e-6)
    with pytest.raises(dtk.InputError, match="'hot chef' has no tree"):
        batcher({}, [["hot", "chef"]])


@pytest.mark.parametrize("name", ["lstm", "dtk-words"])
def test_the_batcher_takes_words_as_bytes(name):
    batcher = priors.batcher(MAKERS[name](), trees=[*TREES, "(NP (NN crème))"])
    texts = ["a chef", "", "crème"]
    vectors = batcher({}, [text.encode().split() for text in texts])
    assert np.array_equal(vectors, batcher({}, [text.split() for text in texts]))
    assert vectors[0].any()


def test_the_batcher_centres_given_and_parsed_trees_alike(monkeypatch):
    given, parsed = "(root (det (D the)) (N chef))", "(root (det (D a)) (N soup))"
    monkeypatch.setattr(parsing, "parse_texts", lambda _, x: [parsing.Parsed(parsed)] * len(x))
    prior = priors.DTK(dim=DIM, kernel="partial-tree")
    centred = dtk.read([given, parsed], dependencies="words")
    batcher = priors.batcher(prior, trees=[given], parser="spacy", dependencies="words")
    with pytest.warns(dtk.InputWarning, match="given trees for 1 sentence"):
        vectors = batcher({}, [["the", "chef"], ["a", "soup"]])
    np.testing.assert_array_equal(vectors, prior.encode(centred))
    with pytest.raises(dtk.InputError, match="the parser's would not be"):
        priors.batcher(prior, trees=centred, parser="spacy")


def test_a_centred_tree_gives_its_words_in_order_or_says_that_it_cannot():
    cnn = priors.CNN(VECTORS, DIM, window=2)
    trees = dtk.read(["(root (nsubj (det (D the)) (N chef)) (V cooks))"], dependencies="words")
    np.testing.assert_array_equal(cnn.encode(trees), cnn.encode(["the chef cooks"]))
    unordered = dtk.read([str(trees[0])], dependencies="words")
    for given in (unordered, list(unordered)):
        with pytest.warns(dtk.InputWarning, match="reads each head first"):
            np.testing.assert_array_equal(cnn.encode(given), cnn.encode(["cooks chef the"]))
    with pytest.warns(dtk.InputWarning, match="reads each head first"):
        priors.Concatenation(cnn, priors.DTK(dim=DIM)).encode(unordered)
    with pytest.warns(dtk.InputWarning, match="found only by a text"):
        priors.batcher(priors.DTK(dim=DIM), trees=unordered)
    with pytest.raises(dtk.InputError, match="tree 0 is centred on words"):
        priors.TreeLSTM(VECTORS, DIM).encode(trees)
