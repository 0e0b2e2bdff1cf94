"""dtk.nn.Kermit, and its folder."""

import json
import os
import shutil

import numpy as np
import pytest
import torch

import dtk
from dtk.nn import Kermit
from tests.models import tiny_transformer
from tests.support import CASES, SENTENCE, interrupt_renames

TEXTS = ["the chef cooks the tasty soup", "go", "where is the soup"]
TREES = [SENTENCE, "(S (VB go))", "(S (WRB where))"]
ENCODER = dtk.Encoder(32)


@pytest.fixture(scope="module", params=["bert", "xlnet"])
def transformer(request, tmp_path_factory):
    return tiny_transformer(request.param, tmp_path_factory.mktemp(request.param))


def state_alone(folder, text):
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(text, return_tensors="pt")["input_ids"]
    position = ids[0].tolist().index(tokenizer.convert_tokens_to_ids("[CLS]"))
    return model(input_ids=ids).last_hidden_state[0, position]


@pytest.mark.parametrize(
    ("mlp", "widths"), [("none", []), ("funnel", [300, 200]), ("diamond", [5000, 8000, 5000, 4000])]
)
def test_the_mlps_are_the_papers(mlp, widths):
    with torch.device("meta"):
        model = Kermit(dtk.Encoder(), 3, mlp=mlp)
    assert [layer.out_features for layer in model.mlp[::3]] == widths
    assert model.head.in_features == [4000, *widths][-1]
    assert all(isinstance(layer, torch.nn.ReLU) for layer in model.mlp[1::3])
    assert all(layer.p == 0.25 for layer in model.mlp[2::3])


@pytest.mark.slow
def test_a_padded_batch_gives_each_texts_own_cls_state_beside_its_tree(transformer):
    model = Kermit(ENCODER, 3, transformer=transformer)
    states = torch.stack([state_alone(transformer, text) for text in TEXTS])
    expected = model.head(torch.cat([torch.from_numpy(ENCODER.encode(TREES)), states], 1))
    torch.testing.assert_close(model(TREES, TEXTS), expected)
    about = model.explain(SENTENCE, TEXTS[0], label="1").prediction
    assert about["transformer"] == pytest.approx(
        (model.head.weight[1, 32:] @ states[0]).item(), 1e-4
    )
    assert about["logit"] == pytest.approx(
        about["syntax"] + about["transformer"] + about["bias"], 1e-4
    )


@pytest.mark.parametrize("layers", [0, 1, 3])
def test_only_the_top_layers_learn(transformer, layers):
    model = Kermit(None, 2, transformer=transformer, trained_layers=layers)
    model(texts=TEXTS).sum().backward()
    names = [
        name for name, p in model.named_parameters() if p.grad is not None and "head" not in name
    ]
    assert {int(name.split("layer.")[1][0]) for name in names} == set(range(3 - layers, 3))
    assert torch.equal(model(texts=TEXTS), model(texts=TEXTS)) == (layers == 0)  # dropout


def test_the_controls_reorder_the_words(transformer):
    def logits(order, text):
        torch.manual_seed(0)
        return Kermit(None, 2, transformer=transformer, text_order=order)(texts=[text])

    assert torch.equal(logits("reversed", "the tasty soup"), logits("original", "soup tasty the"))
    shuffled = Kermit(None, 2, transformer=transformer, text_order="shuffled")._texts.reordered(
        TEXTS[0]
    )
    assert shuffled != TEXTS[0]
    assert sorted(shuffled.split()) == sorted(TEXTS[0].split())
    assert torch.equal(logits("shuffled", TEXTS[0]), logits("original", shuffled))


def test_a_saved_model_is_whole_without_its_source_and_has_no_pickle(transformer, tmp_path):
    source = shutil.copytree(transformer, tmp_path / "source")
    model = Kermit(ENCODER, ["a", "b"], mlp="funnel", transformer=source, trained_layers=1)
    model(TREES, TEXTS).sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    model.save(tmp_path / "model")
    shutil.rmtree(source)
    assert torch.equal(Kermit.load(tmp_path / "model")(TREES, TEXTS), model.eval()(TREES, TEXTS))
    assert {path.suffix for path in (tmp_path / "model").rglob("*.*")} == {".json", ".safetensors"}


@pytest.mark.slow
def test_a_transformer_that_lacks_a_part_is_refused(tmp_path):
    whole = tiny_transformer("bert", tmp_path / "whole")
    no_tokenizer = shutil.copytree(whole, tmp_path / "a", ignore=shutil.ignore_patterns("token*"))
    deeper, cut = (shutil.copytree(whole, tmp_path / name) for name in "bc")
    config = json.loads((deeper / "config.json").read_bytes())
    (deeper / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 4}))
    os.truncate(cut / "model.safetensors", 100)
    for folder, message in [
        (no_tokenizer, "no tokenizer|not load"),
        (deeper, "lacks"),
        (cut, "not load"),
    ]:
        with pytest.raises(dtk.InputError, match=message):
            Kermit(None, 2, transformer=folder)
    model = Kermit(ENCODER, 2, transformer=whole)
    assert model([], []).shape == (0, 2)
    with pytest.raises(dtk.InputError, match="text 1 is None"):
        model(TREES[:2], ["a", None])


def test_saving_replaces_only_a_model_and_only_when_told(tmp_path):
    model = Kermit(ENCODER, 2)
    model.save(tmp_path / "model")
    with pytest.raises(dtk.InputError, match="exists"):
        model.save(tmp_path / "model")
    model.save(tmp_path / "model", overwrite=True)
    with pytest.raises(dtk.InputError, match="more than a model"):
        model.save(tmp_path, overwrite=True)
    assert os.listdir(tmp_path) == ["model"]


def test_a_model_of_format_version_1_gives_its_logits():
    expected = json.loads((CASES / "model-1.json").read_bytes())
    model = Kermit.load(CASES / "model-1")
    assert model.classes == ("command", "question", "statement")
    np.testing.assert_allclose(model(expected["trees"]).detach(), expected["logits"], atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 5}, "newer than this dtk"),
        ({"classes": ["a", "b"]}, "damaged, or of another model"),
        ({"encoder": {"size": 3}}, "missing or wrong"),
        ({"encoder": {"dim": 0}}, "model.json: dim must be"),
        ({"transformer": "gpt2"}, "missing or wrong"),
        ({"mlp": "wide"}, "model.json: mlp must be"),
        ({"input": {"tags": 3}}, "missing or wrong: tags"),
        (None, "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, change, message):
    folder = shutil.copytree(CASES / "model-1", tmp_path / "model")
    if change:
        description = json.loads((folder / "model.json").read_bytes())
        (folder / "model.json").write_text(json.dumps(description | change))
    else:
        os.truncate(folder / "weights.safetensors", 100)
    with pytest.raises(dtk.InputError, match=message):
        Kermit.load(folder)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((ENCODER, 1), {}, "classes"),
        ((ENCODER, ["a", "a"]), {}, "different names"),
        ((ENCODER, 2), {"mlp": "deep"}, "mlp"),
        ((None, 2), {}, "transformer"),
        ((ENCODER, 2), {"trained_layers": 1}, "need a transformer"),
    ],
)
def test_bad_settings_are_named(arguments, options, message):
    with pytest.raises(dtk.InputError, match=message):
        Kermit(*arguments, **options)


def test_real_bert():
    if not (name := os.environ.get("DTK_TRANSFORMER")):
        pytest.skip("set DTK_TRANSFORMER to google-bert/bert-base-uncased")
    model = Kermit(None, 2, transformer=name)
    expected = model.head(torch.stack([state_alone(name, text) for text in TEXTS]))
    torch.testing.assert_close(model(texts=TEXTS), expected, atol=1e-4, rtol=0)


def test_explaining_leaves_each_submodule_in_its_mode():
    model = Kermit(dtk.Encoder(32), 2, mlp="funnel").train()
    model.mlp[2].eval()
    before = [module.training for module in model.modules()]
    first = model.explain("(A (B c))").scores
    with pytest.raises(dtk.InputError, match="label"):
        model.explain("(A (B c))", label="none")
    assert [module.training for module in model.modules()] == before
    assert first.tolist() == model.eval().explain("(A (B c))").scores.tolist()


def test_ctrl_c_between_the_renames_of_a_save_keeps_the_old_model(tmp_path, monkeypatch):
    Kermit(dtk.Encoder(8), ["old", "one"]).save(tmp_path / "model")
    interrupt_renames(monkeypatch, [1], after=False)
    with pytest.raises(KeyboardInterrupt):
        Kermit(dtk.Encoder(8), ["new", "one"]).save(tmp_path / "model", overwrite=True)
    assert Kermit.load(tmp_path / "model").classes == ("old", "one")
