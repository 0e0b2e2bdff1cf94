"""`dtk train --method sparse`, against the same recipe written with scikit-learn's own parts."""

import json
import pickle
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import dtk
from dtk.apps.classify import svm
from dtk.sklearn import FragmentVectorizer
from tests.classify.support import (
    HEADER,
    LABELS,
    ROWS,
    SPARSE,
    TEXTS,
    TREES,
    accuracy_in,
    metrics,
    relabelled,
    rows_in,
    table,
)
from tests.models import tiny_spacy, tiny_transformer
from tests.support import CASES, KERNELS, SAMPLE, SENTENCE, python

MODEL = CASES / "model-3"
REVIEW = f"{SENTENCE} {TREES[0]} (S (NP (DT the) (NN soup)) (VP (VBZ is) (NP (DT the) (NN soup))))"


def ngrams_of(tree):
    words = [word.lower() for word in dtk.Tree.parse(tree).words]
    return [" ".join(words[i : i + n]) for n in (1, 2) for i in range(len(words) - n + 1)]


def plain_features(known, labels, new, kinds):
    """The features of the new trees, and naive Bayes's weights."""
    rows_with = Counter(x for tree in known for x in {*ngrams_of(tree)})
    common = sorted(x for x in rows_with if all(rows_with[word] > 1 for word in x.split()))
    vectorizers = {
        "fragments": (FragmentVectorizer(min_df=2, use_idf=False, norm=None, dtype="float64"), 1),
        "ngrams": (CountVectorizer(analyzer=ngrams_of, binary=True, vocabulary=common), 3),
    }
    parts, ratios, total = [], [], sum(vectorizers[kind][1] for kind in kinds)
    for vectorizer, weight in map(vectorizers.get, kinds):
        counts = vectorizer.fit_transform(known).toarray()
        by_class = np.array([(counts[labels == x] > 0).sum(0) for x in np.unique(labels)])
        usual = by_class.sum(1, keepdims=True) / by_class.sum()
        shares = (by_class + len(usual) * usual) / (by_class.sum(0) + len(usual))
        divergence = np.abs((shares * np.log(shares / usual)).sum(0))
        factors = TfidfTransformer().fit(counts).idf_ * divergence**0.25
        rows = vectorizer.transform(new).toarray() * factors
        parts.append(normalize(rows) * (weight / total) ** 0.5)
        ratios.append(np.log(shares / usual) - np.log(shares / usual).mean(0))
    return np.hstack(parts), np.hstack(ratios).T


def plain_decisions(known, labels, new, cost, kinds=("fragments", "ngrams")):
    features, ratios = plain_features(known, labels, [*known, *new], kinds)
    fitted = LinearSVC(C=cost, dual=True, tol=0.1, random_state=0)
    found = fitted.fit(features[: len(known)], labels).decision_function(features[len(known) :])
    found = found if found.ndim == 2 else np.c_[-found, found]
    return found + features[len(known) :] @ ratios * 0.5 / found.shape[1]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("flags", "kinds"),
    [
        ([], ["fragments", "ngrams"]),
        (["--no-ngrams"], ["fragments"]),
        (["--no-syntax"], ["ngrams"]),
    ],
)
def test_the_model_is_the_recipe_on_all_rows(run, write, classes, flags, kinds):
    labels = np.array([min(x, "question") if classes == 2 else x for x in LABELS[:45]])
    assert run("train", write("in.tsv", relabelled(labels)), "-o", "model", *SPARSE, *flags)[0] == 0
    model = dtk.SparseClassifier.load("model")
    expected = plain_decisions(TREES[:45], labels, TREES[45:], metrics()["cost"], kinds)
    np.testing.assert_allclose(model.decision_function(TREES[45:]), expected, atol=1e-4)
    assert model.predict(TREES[45:]).tolist() == np.unique(labels)[expected.argmax(1)].tolist()
    assert model.predict(TREES[50]) == model.predict(TREES)[50]


@pytest.mark.slow
def test_cross_validation_never_sees_a_held_out_row(run, write):
    labels = np.array([label if i % 5 else LABELS[i - 1] for i, label in enumerate(LABELS)])
    assert run("train", write("in.tsv", relabelled(labels)), "-o", "model", *SPARSE)[0] == 0
    targets, trees = np.unique(labels, return_inverse=True)[1], np.array(TREES, object)
    folds = svm.folds_of(targets, np.arange(len(labels)), 0)

    def accuracy(cost, *kinds):
        right = 0
        for held in (folds == fold for fold in range(5)):
            found = plain_decisions(trees[~held], labels[~held], trees[held], cost, *kinds)
            right += (found.argmax(1) == targets[held]).sum()
        return pytest.approx(100 * right / len(labels))

    found, scores = metrics()["accuracy_by_cost"], metrics()["scores"]["cross-validation"]
    assert len(found) >= 3
    assert found == {cost: accuracy(float(cost)) for cost in found}
    assert scores["model"]["accuracy"] == pytest.approx(max(found.values()))
    assert found[str(metrics()["cost"])] == max(found.values())
    run("train", "in.tsv", "-o", "ngrams", "--no-syntax", *SPARSE)
    assert scores["ngrams"]["accuracy"] == accuracy(metrics("ngrams")["cost"], ["ngrams"])


@pytest.mark.parametrize("best", [0.03, 0.1, 0.3, 1, 3, 10])
def test_the_search_climbs_to_the_best_cost(monkeypatch, best):
    def decisions(inputs, targets, classes, folds, learned, cost):
        return np.eye(2)[(np.arange(100) < 10 * abs(np.log(cost / best))).astype(int)]

    monkeypatch.setattr(svm, "_held_out_decisions", decisions)
    assert svm.search(None, np.zeros(100), 2, None)[0] == best


def test_the_probabilities_are_calibrated():
    generator = np.random.default_rng(0)
    decisions = generator.normal(size=(20_000, 3))
    targets = (2.5 * decisions + generator.gumbel(size=decisions.shape)).argmax(1)
    assert svm.sharpness(decisions, targets) == pytest.approx(2.5, rel=0.05)
    assert svm.sharpness(np.array([[1, -1], [-1, 1]] * 4), np.array([0, 1] * 4)) == pytest.approx(
        np.log(9) / 2, rel=1e-3
    )


@pytest.mark.parametrize("combine", ["join", "sum"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_shares_add_up_to_the_decision_value(run, kernel, combine):
    flags = ["--kernel", kernel, "--combine", combine, "--decay", 0.7]
    assert run("train", SAMPLE, "-o", "model", *SPARSE, *flags)[0] == 0
    model = dtk.SparseClassifier.load("model")
    tree = dtk.read([REVIEW], **model.reading)[0]
    for label, decision in zip(model.classes, model.decision_function(tree), strict=True):
        heat = model.explain(tree, label=label)
        shares, about = heat.fragments(10**6), heat.prediction
        assert len({share.brackets for share in shares}) == len(shares)
        assert sum(x.score for x in shares) + about["bias"] == pytest.approx(decision)
        assert sum(x.score for x in shares if x.brackets[0] == '"') == pytest.approx(
            about["ngrams"]
        )
        assert heat.total == pytest.approx(about["syntax"] + about["ngrams"])
        assert about["logit"] == pytest.approx(decision)
        assert about["syntax"] != 0 != about["ngrams"]


def test_an_ngram_heats_its_own_words_also_in_a_centred_tree(run):
    conllu, flags = CASES / "format-3" / "trees.conllu", ["--dependencies", "words", "--no-syntax"]
    assert run("train", conllu, "-o", "model", "--keep-rare-words", *flags)[0] == 0
    model = dtk.SparseClassifier.load("model")
    tree = dtk.read(conllu, **model.reading)[0]
    heat, words = model.explain(tree), [word.lower() for word in tree.words]
    found = {x.brackets.strip('"'): x.nodes for x in heat.fragments(99)}
    assert " ".join(words[:2]) in found
    for text, nodes in found.items():
        assert sorted(heat.labels[node].lower() for node in nodes) == sorted(text.split())


def test_the_commands_and_python_agree(run, write):
    write("train.tsv", table((r for i, r in enumerate(ROWS) if i % 4), HEADER))
    write("test.tsv", table(ROWS[::4], HEADER))
    status, _, err = run("train", "train.tsv", "-o", "model", "--test", "test.tsv", *SPARSE)
    assert (status, err) == (0, "")
    _, out, err = run("predict", "model", "test.tsv")
    model = pickle.loads(pickle.dumps(dtk.SparseClassifier.load("model")))
    assert [row["prediction"] for row in rows_in(out)] == model.predict(TREES[::4]).tolist()
    shown = [float(row["probability"]) for row in rows_in(out)]
    np.testing.assert_allclose(shown, model.predict_proba(TREES[::4]).max(1), atol=1e-6)
    assert accuracy_in(err) == round(metrics()["scores"]["test"]["model"]["accuracy"], 1) >= 80
    assert run("explain", "model", "-o", "heat.json", "test.tsv")[0] == 0
    [first, *_] = json.loads(Path("heat.json").read_bytes())
    assert first == json.loads(json.dumps(model.explain(TREES[0]).to_dict()))
    assert pickle.loads(pickle.dumps(model)).decision_function([]).shape == (0, 3)


def test_a_run_repeats_to_the_byte_on_any_threads(run):
    for name, threads in {"a": 1, "b": 2}.items():
        assert run("train", "--sample", "-o", name, "--threads", threads, *SPARSE)[0] == 0
    for name in ("weights.npz", "features.json", "model.json"):
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()


def test_a_classs_top_features_add_most_in_its_own_rows(run):
    run("train", "--sample", "-o", "model", *SPARSE)
    assert run("explain", "model", "--label", "question", "--top", 3, "-o", "top.json")[0] == 0
    [(name, top)] = json.loads(Path("top.json").read_bytes()).items()
    model, means = dtk.SparseClassifier.load("model"), {}
    for label, _, tree in ROWS:
        for brackets, score, _ in model.explain(tree, label=name).fragments(10**6):
            part = max(score, 0) / (20 if label == name else -40)
            means[brackets] = means.get(brackets, 0) + part
    ranked = sorted(means, key=means.get, reverse=True)
    expected = [x for start in '("' for x in [x for x in ranked if x[0] == start][:3]]
    assert [x["score"] for x in top] == pytest.approx([means[x] for x in expected], rel=1e-5)
    assert [x["text"] for x in top][::3] == ["(. ?)", "?"]
    assert top[0]["rows"] == sum("(. ?)" in tree for tree in TREES)
    assert run("explain", "model", "-o", "top.html")[0] == 0
    assert Path("top.html").read_text("utf-8").count("<svg") >= 30


@pytest.mark.slow
def test_it_needs_no_torch_and_to_predict_no_scikit_learn(tmp_path):
    code = """
        import contextlib, io, sys
        from dtk.cli import main
        with contextlib.redirect_stdout(io.StringIO()):
            status = main(sys.argv[1:])
        print(status, *{"safetensors", "sklearn", "torch"} & {*sys.modules})
    """
    model = tmp_path / "model"
    assert python(code, "train", "--sample", "-o", model, *SPARSE) == "0 sklearn"
    for arguments in (["predict", model, SAMPLE], ["explain", model, SENTENCE], ["explain", model]):
        assert python(code, *arguments) == "0"


@pytest.mark.slow
def test_a_frozen_transformers_state_joins_the_features(run, tmp_path):
    bert = tiny_transformer("bert", tmp_path / "bert")
    flags = ["--transformer", bert, "--test", SAMPLE, "--max-tokens", 7, *SPARSE]
    status, _, err = run("train", SAMPLE, "-o", "model", *flags)
    assert (status, "only the first 7 tokens" in err) == (0, True)
    assert metrics()["features"]["states"] == 16
    shutil.rmtree(bert)
    model = dtk.SparseClassifier.load("model")
    predicted = [row["prediction"] for row in rows_in(run("predict", "model", SAMPLE)[1])]
    assert predicted == model.predict(TREES, TEXTS).tolist()
    decisions = model.decision_function(TREES[:1] * 2, TEXTS[:2])
    about = [model.explain(TREES[0], text, label="command").prediction for text in TEXTS[:2]]
    assert about[0]["transformer"] != about[1]["transformer"]
    for parts, decision in zip(about, decisions[:, 0], strict=True):
        total = sum(parts[name] for name in ("syntax", "ngrams", "transformer", "bias"))
        assert total == pytest.approx(decision, abs=1e-5)
    with pytest.raises(dtk.InputError, match="2 trees came with 1 text"):
        model.predict(TREES[:2], TEXTS[:1])
    weights = load_file(file := "model/transformer/model.safetensors")
    save_file(weights | {min(weights): weights[min(weights)] * np.nan}, file, {"format": "pt"})
    fields = json.loads(Path("model/model.json").read_bytes())
    del fields["files"], fields["checksum"]
    Path("model/model.json").write_text(json.dumps(fields))
    assert "holds NaN" in run("predict", "model", SAMPLE)[2]


@pytest.mark.slow
def test_from_folders_of_raw_texts_to_a_page(run, write, tmp_path):
    for row, (label, text, _) in enumerate(ROWS):
        write(f"texts/{label}/{row}.txt", text)
    parser = ["--parser", "spacy", "--parser-model", tiny_spacy(tmp_path / "spacy")]
    flags = ["--label-from", "folder", "--lowercase", *parser, *SPARSE]
    assert run("train", "texts", "-o", "model", *flags)[::2] == (0, "")
    assert accuracy_in(run("predict", "model", "texts")[2]) > 95
    assert run("explain", "model", "Is McCoy (really) here?", "-o", "heat.html")[0] == 0
    assert ">McCoy<" in Path("heat.html").read_text("utf-8")
    texts = ["Well, a,b\r\n\r\nThen, c,d\r\n", "(I got this for free)", "", '{"a": 1}']
    files = [write(f"new/{row}.txt", text) for row, text in enumerate(texts)]
    _, _, err = run("predict", "model", *files, "--format", "document", "-o", "out.jsonl")
    rows = map(json.loads, Path("out.jsonl").read_bytes().splitlines())
    assert [row["text"] for row in rows] == [text.replace("\r", "").strip() for text in texts]
    assert "1 failed parse" in err


def test_a_failed_parse_gets_the_bias(run, write):
    write("in.tsv", table([*ROWS, ["command", "", "()"]], HEADER))
    assert "zeros for 1 tree" in run("train", "in.tsv", "-o", "model", *SPARSE)[2]
    model = dtk.SparseClassifier.load("model")
    with pytest.warns(dtk.InputWarning, match="no fragments"):
        assert (
            model.decision_function("()").tolist() == np.load("model/weights.npz")["bias"].tolist()
        )
    assert model.explain("()").fragments() == []


def test_a_model_of_format_version_3_gives_its_decision_values():
    expected, model = (
        json.loads((CASES / "model-3.json").read_bytes()),
        dtk.SparseClassifier.load(MODEL),
    )
    trees = dtk.read(expected["trees"], **model.reading)
    np.testing.assert_allclose(model.decision_function(trees), expected["decisions"], atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(trees), expected["probabilities"], atol=1e-6)


def test_each_loader_names_the_other():
    with pytest.raises(dtk.InputError, match=r"dtk\.nn\.Kermit\.load"):
        dtk.SparseClassifier.load(CASES / "model-1")
    with pytest.raises(dtk.InputError, match=r"dtk\.SparseClassifier\.load"):
        dtk.nn.Kermit.load(MODEL)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("weights", lambda x: x * np.nan, "weights holds NaN"),
        ("ngram_factors", lambda x: x + np.inf, "ngram_factors holds NaN or inf"),
        ("weights", lambda x: x[1:], "damaged"),
        ("bias", lambda x: x.astype(object), "damaged"),  # a pickle
        ("weights.npz", lambda x: x[:-100], "damaged"),
        ("weights.npz", lambda x: b"", "damaged"),
        ("features.json", lambda x: x[:-9], "damaged"),
        ("features.json", lambda x: x.replace(b'"words": [', b'"words": ["a", '), "damaged"),
        ("features.json", lambda x: x.replace(b'"the", ', b"", 1), "damaged"),
        ("model.json", lambda x: x.replace(b'"decay"', b'"rate"'), "missing or wrong"),
        ("model.json", lambda x: x.replace(b'"transformer": null', b'"transformer": 3'), "wrong"),
    ],
)
def test_a_damaged_model_is_refused(run, name, change, message):
    folder = shutil.copytree(MODEL, Path("model"))
    if "." in name:
        (folder / name).write_bytes(change((folder / name).read_bytes()))
    else:
        arrays = dict(np.load(MODEL / "weights.npz"))
        np.savez(folder / "weights.npz", **arrays | {name: change(arrays[name])})
    status, _, err = run("predict", "model", SAMPLE)
    assert (status, err.count("\n"), message in err) == (1, 1, True), err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --sample --method sparse --epochs 3", "--epochs is for dense"),
        ("train --sample --method sparse --dim 64", "--dim is for dense"),
        ("train --sample --method sparse --trained-layers 1", "--trained-layers is for dense"),
        ("train --sample --method sparse --no-syntax --no-ngrams", "nothing to learn"),
        ("train --sample --method sparse --max-tokens 9", "need a --transformer"),
        ("train --sample --no-ngrams --epochs 1", "--epochs asks for the dense one"),
        ("train --sample --detail 3 --method spectral", "--detail is for the sparse model"),
        ("train two.tsv -o m --method sparse", "each class has only one row"),
        ("train four.tsv -o m --method sparse --no-ngrams", "no two trees share"),
        ("train four.tsv -o m", "--keep-rare-words"),
        ("train --sample --method sparse --group-by label", "each class has only one group"),
        ("explain DENSE", "give an INPUT"),
        ("explain SPARSE --limit 2", "go with an INPUT"),
        ("explain SPARSE (S(VP(go))) --rule paper", "for dense models"),
        ("explain SPARSE --label other", "command, question, statement"),
        ("predict SPARSE two.tsv --device cuda", "CPU only"),
    ],
)
def test_bad_input_is_one_line(run, write, arguments, message):
    write("two.tsv", "label\ttree\na\t(A a)\nb\t(B b)\n")
    write("four.tsv", "label\ttree\na\t(A a)\nb\t(B b)\na\t(C c)\nb\t(D d)\n")
    models = {"DENSE": CASES / "model-1", "SPARSE": MODEL}
    status, _, err = run(*(models.get(x, x) for x in arguments.split()))
    assert (status, err.count("\n"), message in err) == (1, 1, True), err


def test_a_class_of_one_row_is_learned_but_not_scored(run, write):
    write("in.tsv", relabelled(["rare", *["common"] * 4]))
    status, _, err = run("train", "in.tsv", "-o", "model", *SPARSE)
    assert (status, "such as 'rare'" in err) == (0, True), err
    assert metrics()["scores"]["cross-validation"]["confusion"]["rare"] == {"common": 1}
    assert dtk.SparseClassifier.load("model").predict(TREES[0]) == "rare"


def test_trec_through_the_commands_alone(run, data):
    assert run("train", data / "trec" / "train.tsv", "-o", "model", "--label-column", 0)[0] == 0
    assert accuracy_in(run("predict", "model", data / "trec" / "test.tsv")[2]) >= 89.5
