"""One of each thing that users pickle, and the answers that it gives.

Only the public interface is used, so a release can record itself with it. The released pickles name
the stand-ins below, so this module keeps its path.
"""

import contextlib
import csv
import functools
import io
import os
import pathlib
import re
import types
from unittest import mock

import numpy as np
import torch

import dtk
import dtk.cli

TREES = [
    "(S (NP (DT the) (NN chef)) (VP (VBZ cooks) (NP (NN crème))))",
    "(NP (DT the) (NN soup))",
]
# The first row has two trees, so its answers depend on how those are combined.
ROWS = [" ".join(TREES), TREES[1]]
TEXTS = ["the chef cooks crème", "the soup"]
WORDS = {"chef": [1.0, 2.0, -1.0], "soup": [0.5, -1.0, 2.0], "the": [1.0, 0.0, 1.0]}
DIM = 32
DIRECTION = np.cos(np.arange(DIM))


class Tokens(dict):
    def to(self, device):
        return self


class Tokenizer:
    """With `Transformer`, it stands in for Hugging Face's, whose pickles last only a version."""

    pad_token, model_max_length = "[PAD]", 16

    def __call__(self, texts, **_):
        ids = torch.tensor([[len(text) % 8] for text in texts])
        return Tokens(input_ids=ids, attention_mask=torch.ones_like(ids))


class WordTokenizer:
    """For the collator. Each word is a token, and its length is its id."""

    pad_token, model_max_length, is_fast = "[PAD]", 16, True
    model_input_names = ("input_ids",)

    def __call__(self, text, **_):
        spans = [word.span() for word in re.finditer(r"\S+", text)]
        return {"input_ids": [end - start for start, end in spans], "offset_mapping": spans}

    def pad(self, rows, **_):
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(x["input_ids"]) for x in rows], True)
        return {"input_ids": ids, "attention_mask": (ids > 0).long()}


class Transformer(torch.nn.Embedding):
    config = types.SimpleNamespace(hidden_size=4, num_hidden_layers=1, model_type="stand-in")
    device = "cpu"

    @property
    def base_model(self):
        return self

    def forward(self, input_ids, attention_mask):
        return types.SimpleNamespace(last_hidden_state=super().forward(input_ids))


def encoder(**settings):
    return dtk.Encoder(DIM, 0.5, **settings)


def encoder_with_word_file():
    """It names `words.txt` in the current folder, where a user's would name a full path."""
    with mock.patch.object(os.path, "abspath", str):
        return encoder(word_vectors="words.txt")


def layer():
    return dtk.nn.TreeEncoder(encoder(seed=3), learn_labels=["NP", "the"], learn_decay=True)


def kermit():
    parts = {"transformer": Transformer(8, 4), "tokenizer": Tokenizer()}
    return dtk.nn.Kermit(encoder(normalize=True), ["no", "yes"], **parts).eval()


def moved(module):
    """As after training: no number is where a new module has it."""
    with torch.no_grad():
        for tensor in (*module.parameters(), *module.buffers()):
            tensor += 0.1 * torch.randn_like(tensor)
    return module


def dense_and_sparse_priors():
    parts = dtk.priors.DTK(dim=DIM), dtk.priors.SparseDTK(dim=256, idf_from=TREES)
    return dtk.priors.Concatenation(*parts, dtk.priors.TreeLSTM(WORDS, 8))


def layer_of_high_decay():
    return dtk.nn.TreeEncoder(dtk.Encoder(DIM, 0.8), learn_labels=["NP"], learn_decay=True)


def stored_by_name(name):
    """As `encoder_with_word_file`, for shards, which name their folder."""
    with mock.patch.object(pathlib.Path, "absolute", lambda path: path):
        return dtk.load(f"../../{name}")


def heat():
    smoothed = encoder(kernel="paper", normalize=True, word_vectors=WORDS)
    return dtk.heat(smoothed, TREES[0], DIRECTION)


def prior():
    priors = dtk.priors
    classes = ["BOREP", "CNN", "ESN", "RandLSTM", "SelfAttention", "TreeLSTM"]
    parts = [getattr(priors, name)(WORDS, 8, seed=1) for name in classes]
    return priors.Concatenation(priors.BOE(WORDS), priors.DTK(WORDS, 16), *parts)


def of_encoder(kept):
    return [repr(kept), kept.encode(TREES)]


def of_layer(kept):
    out = kept(TREES)
    gradients = torch.autograd.grad(out.square().sum(), [kept.label_vectors, kept.decay_logit])
    return [kept.labels, kept.decay, out, *gradients]


def of_kermit(kept):
    explained = kept.explain(TREES[0], TEXTS[0])
    return [kept.classes, kept.reading, kept(TREES, TEXTS), explained.scores, explained.prediction]


def of_heat(kept):
    fragments = sorted(kept.fragments(1000))
    return [str(kept.tree), kept.rule, kept.labels, kept.scores, kept.total, fragments]


def of_treebank(kept):
    vectors = encoder(method="convolution").encode(kept[[0, 2]])
    return [list(map(str, kept)), list(kept.errors.items()), vectors]


def of_sparse(vectors):
    return [vectors.indptr, vectors.indices, vectors.data]


def of_collator(kept):
    batch = kept([{"tree": tree, "text": text} for tree, text in zip(TREES, TEXTS, strict=True)])
    return [batch["input_ids"], batch["word_tokens"]]


def of_comparison(kept):
    return [kept.names, kept.similarity, kept.diversity, str(kept)]


def of_stored(kept):
    vectors = kept.vectors[[0, 1]]
    rows = vectors if isinstance(vectors, np.ndarray) else of_sparse(vectors)
    return [kept.vectors.shape, rows, kept.manifest["rows"], kept.encoder.dim]


def of_hits(kept):
    return [[hit.score, hit.row, hit.sentence, str(hit.tree), hit.fragments] for hit in kept]


def of_sparse_classifier(kept):
    return [repr(kept), kept.predict_proba(ROWS), *of_heat(kept.explain(TREES[0]))]


def of_explanation(kept):
    return [*of_heat(kept), kept.prediction, kept.to_svg()]


# By name: how to make it, and what to ask of it.
PICKLES = {
    "tree": (lambda: dtk.Tree.parse(TREES[0]), lambda kept: [str(kept), kept.children[0].label]),
    "treebank": (lambda: dtk.read([TREES[0], "(A (b", TREES[1]], on_error="zero"), of_treebank),
    "encoder": (encoder, of_encoder),
    "encoder-spectral": (lambda: encoder(method="spectral", seed=7, dtype="float64"), of_encoder),
    "encoder-words": (lambda: encoder(word_vectors=WORDS), of_encoder),
    "encoder-word-file": (encoder_with_word_file, of_encoder),
    "heat": (heat, of_heat),
    "fragments": (lambda: heat().fragments(3), lambda kept: [x._asdict() for x in kept]),
    "tree-encoder": (lambda: moved(layer()), of_layer),
    "kermit": (lambda: moved(kermit()), of_kermit),
    "kermit-trained": (lambda: dtk.nn.Kermit.load("../../model-1"), of_kermit),
    "tree-vectorizer": (
        lambda: dtk.sklearn.TreeVectorizer(DIM, normalize=True).fit(),
        lambda kept: [kept.get_params()["dim"], kept.transform(TREES)],
    ),
    "priors": (prior, lambda kept: [kept.dim, kept.encode(TREES)]),
    "kernel-function": (
        lambda: functools.partial(dtk.tree_kernel, decay=0.7),
        lambda kept: kept(TREES),
    ),
    "compat": (
        lambda: (dtk.compat.DT(0.4, DIM), dtk.compat.Tree(string=TREES[0])),
        lambda kept: kept[0].dt(kept[1]),
    ),
    "encoder-partial": (lambda: encoder(kernel="partial-tree", gap=0.7), of_encoder),
    "treebank-centred": (
        lambda: dtk.read("../../format-3/trees.conllu", dependencies="words"),
        lambda kept: [list(map(str, kept)), [tree.words for tree in kept], kept.columns["line"]],
    ),
    "sparse-encoder": (
        lambda: dtk.SparseEncoder(1024, 0.5, detail=3),
        lambda kept: of_sparse(kept.encode(TREES)),
    ),
    "sparse-heat": (lambda: dtk.heat(dtk.SparseEncoder(DIM), TREES[0], DIRECTION), of_heat),
    "sparse-prior": (
        lambda: dtk.priors.SparseDTK(dim=1024, idf_from=TREES),
        lambda kept: of_sparse(kept.encode(TREES)),
    ),
    "sparse-classifier": (
        lambda: dtk.SparseClassifier.load("../../model-3"),
        lambda kept: [kept.classes, kept.predict_proba(TREES)],
    ),
    "fragment-vectorizer": (
        lambda: dtk.sklearn.FragmentVectorizer(detail=2).fit(TREES),
        lambda kept: [kept.get_feature_names_out(), *of_sparse(kept.transform(TREES))],
    ),
    "index": (lambda: dtk.Index(TREES, drop_words=True), lambda kept: kept.search(TREES, k=2)),
    "comparison": (lambda: dtk.compare({"a": TREES * 3, "b": TREES[1:] * 5}), of_comparison),
    "collator": (lambda: dtk.nn.Collator(WordTokenizer()), of_collator),
    "plain-encoder": (lambda: dtk.Encoder(DIM), lambda kept: kept.encode(ROWS)),
    "plain-sparse-encoder": (dtk.SparseEncoder, lambda kept: of_sparse(kept.encode(ROWS))),
    "plain-layer": (lambda: dtk.nn.TreeEncoder(dtk.Encoder(DIM)), lambda kept: kept(ROWS)),
    "plain-kermit": (lambda: dtk.nn.Kermit(dtk.Encoder(DIM), 2), lambda kept: kept(ROWS)),
    "plain-priors": (dense_and_sparse_priors, lambda kept: of_sparse(kept.encode(ROWS))),
    "plain-prior": (lambda: dtk.priors.DTK(dim=DIM), lambda kept: kept.encode(ROWS)),
    "plain-sparse-prior": (dtk.priors.SparseDTK, lambda kept: of_sparse(kept.encode(ROWS))),
    "plain-collator": (
        lambda: dtk.nn.Collator(WordTokenizer(), text_column=None),
        lambda kept: str(kept([{"tree": ROWS[0]}])["tree"][0]),
    ),
    "plain-tree-vectorizer": (
        lambda: dtk.sklearn.TreeVectorizer(DIM).fit(),
        lambda kept: kept.transform(ROWS),
    ),
    "unfitted-tree-vectorizer": (
        lambda: dtk.sklearn.TreeVectorizer(DIM),
        lambda kept: kept.transform(ROWS),
    ),
    "plain-fragment-vectorizer": (
        lambda: dtk.sklearn.FragmentVectorizer().fit(ROWS),
        lambda kept: of_sparse(kept.transform(ROWS)),
    ),
    "plain-index": (lambda: dtk.Index(ROWS), lambda kept: of_hits(kept.hits(ROWS))),
    "layer-of-high-decay": (lambda: moved(layer_of_high_decay()), of_layer),
    "layer-heat": (lambda: dtk.heat(moved(layer()), TREES[0], DIRECTION), of_heat),
    "classifier-of-texts": (lambda: dtk.SparseClassifier.load("sparse"), of_sparse_classifier),
    "classifier-heat": (
        lambda: dtk.SparseClassifier.load("sparse").explain(TREES[0], TEXTS[0]),
        of_explanation,
    ),
    "loaded-index": (lambda: dtk.Index.load("index"), lambda kept: of_hits(kept.hits(ROWS))),
    "hits": (lambda: dtk.Index(TREES).hits(TREES), of_hits),
    "listed-fragments": (lambda: dtk.SparseEncoder().fragments(TREES[1]), list),
    "bags": (lambda: dtk.nn.bags(dtk.SparseEncoder().encode(TREES)), list),
    "stored": (lambda: stored_by_name("format-1/plain.npy"), of_stored),
    "stored-sparse": (lambda: stored_by_name("format-2/plain.npz"), of_stored),
    "stored-shards": (lambda: stored_by_name("format-1/shards.npy"), of_stored),
    "stored-sparse-shards": (lambda: stored_by_name("format-2/shards.npz"), of_stored),
    "centred-tree": (
        lambda: dtk.read("../../format-3/trees.conllu", dependencies="words")[0],
        lambda kept: [str(kept), kept.words],
    ),
    "errors": (
        lambda: [dtk.InputError("a"), dtk.RangeError("b"), dtk.InputWarning("c")],
        lambda kept: list(map(repr, kept)),
    ),
    "compat-kernel": (lambda: dtk.compat.TreeKernel(0.5), lambda kept: kept.evaluate(*TREES)),
}
# By name: how to make a new module that takes the state, and what to ask of it then.
STATE_DICTS = {
    "tree-encoder": (layer, of_layer),
    "kermit": (kermit, of_kermit),
    "layer-of-high-decay": (layer_of_high_decay, of_layer),
    **{name: PICKLES[name] for name in ("plain-layer", "plain-kermit", "plain-prior")},
    "sparse-prior": (lambda: dtk.priors.SparseDTK(dim=1024), PICKLES["sparse-prior"][1]),
    "plain-priors": PICKLES["plain-priors"],
    "plain-sparse-prior": PICKLES["plain-sparse-prior"],
}


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert dtk.cli.main(arguments) == 0
    return printed.getvalue()


def predictions(folder):
    rows = csv.DictReader(command("predict", folder, "texts.tsv").splitlines(), delimiter="\t")
    return [[row["prediction"], float(row["probability"])] for row in rows]


def of_dense_model(folder):
    model = dtk.nn.Kermit.load(folder)
    return [predictions(folder), model(ROWS), model(dtk.read(ROWS, **model.reading))]


def of_sparse_model(folder):
    return [predictions(folder), *of_sparse_classifier(dtk.SparseClassifier.load(folder))]


def of_vectors(name):
    stored = dtk.load(name)
    trees = dtk.read("texts.tsv", **stored.manifest["reading"])[:2]
    found = [stored.vectors[:2], stored.encoder.encode(trees), stored.encoder.encode(ROWS)]
    return [rows if isinstance(rows, np.ndarray) else of_sparse(rows) for rows in found]


def of_index(folder):
    return command("search", folder, "texts.tsv", "-k", "2")


def writing(*arguments):
    return lambda name: command(arguments[0], "texts.tsv", *arguments[1:], name)


# By name: how to write that file or folder with few options, and what to ask of it then.
# Each row of `texts.tsv` has two trees.
FILES = {
    "dense.npy": (writing("encode", "--dim", str(DIM), "-o"), of_vectors),
    "sparse.npz": (writing("encode", "--method", "sparse", "-o"), of_vectors),
    "dense": (writing("train", "--dim", str(DIM), "-o"), of_dense_model),
    "sparse": (writing("train", "--method", "sparse", "-o"), of_sparse_model),
    "saved-in-python": (lambda name: dtk.nn.Kermit(dtk.Encoder(DIM), 2).save(name), of_dense_model),
    "index": (writing("search", "--save"), of_index),
}


def plain(value):
    """For JSON."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def public_attributes(kept):
    return sorted(name for name in getattr(kept, "__dict__", ()) if not name.startswith("_"))
