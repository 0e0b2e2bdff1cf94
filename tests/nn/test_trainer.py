"""The layer inside a PreTrainedModel, and the example that trains one."""

import json
import re
import runpy

import pytest
import torch

import dtk
from tests.models import tiny_transformer
from tests.release import kept
from tests.support import EXAMPLES, LAST_RELEASE, assert_close

pytestmark = pytest.mark.slow
EXAMPLE = str(EXAMPLES / "4_train_beside_a_transformer.py")


@pytest.fixture
def bert(tmp_path):
    return tiny_transformer("bert", tmp_path / "bert", max_position_embeddings=128)


def from_pretrained(folder, **options):
    from transformers import BertConfig

    config = BertConfig.from_pretrained(folder)
    config.tags = ["NP", "S"]
    return runpy.run_path(EXAMPLE)["TreeBert"].from_pretrained(folder, config=config, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_parameters_that_a_checkpoint_lacks_start_at_their_hashed_values(bert, dtype):
    layer = from_pretrained(bert, torch_dtype=dtype).syntax
    expected = dtk.nn.TreeEncoder(layer.encoder, learn_labels=["NP", "S"], learn_decay=True)
    for name, parameter in expected.named_parameters():
        found = layer.get_parameter(name)
        assert torch.equal(found, parameter.to(found.dtype))
        assert found.requires_grad


def test_parameters_that_a_checkpoint_has_are_loaded(bert, tmp_path):
    model = from_pretrained(bert)
    for parameter in model.syntax.parameters():
        torch.nn.init.normal_(parameter)
    model.save_pretrained(tmp_path / "saved")
    loaded = from_pretrained(tmp_path / "saved")
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_a_released_layers_state_gives_its_answers_under_from_pretrained(bert, tmp_path):
    from safetensors.torch import save_file
    from transformers import BertConfig, BertPreTrainedModel

    class Model(BertPreTrainedModel):
        def __init__(self, config):
            super().__init__(config)
            self.syntax = kept.layer()
            self.post_init()

    state = torch.load(LAST_RELEASE / "tree-encoder.pt", weights_only=True)
    BertConfig.from_pretrained(bert).save_pretrained(tmp_path)
    tensors = {f"syntax.{name}": tensor for name, tensor in state.items()}
    save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})
    released = json.loads((LAST_RELEASE / "answers.json").read_bytes())["tree-encoder"]["answer"]
    assert_close(Model.from_pretrained(tmp_path).syntax(kept.TREES).detach(), released[2], 1e-5)


def test_the_example_trains_saves_and_reloads(bert, tmp_path, tutorial):
    pytest.importorskip("accelerate")
    flags = ["--transformer", bert, "--epochs", "6", "--learning-rate", "0.01"]
    printed, names = tutorial(4, "-o", tmp_path, *flags)
    scores = re.findall(r"(?:trained|reloaded): accuracy (\d+)%, loss (.*)", printed)
    trained, reloaded = scores
    assert trained == reloaded
    assert int(trained[0]) > 80
    model = names["TreeBert"].from_pretrained(tmp_path / "tree-bert")
    assert abs(model.syntax.decay - 0.4) > 1e-3
    assert model.config.id2label == {0: "command", 1: "question", 2: "statement"}


def test_the_example_takes_a_real_corpus(bert, data, tmp_path, tutorial):
    pytest.importorskip("accelerate")
    flags = ["--label-column", "column_0", "--limit", "50", "--transformer", bert, "-o", tmp_path]
    printed, _ = tutorial(4, data / "trec" / "test.tsv", *flags)
    assert "Of 500 rows, 40 are for training and 10 for testing." in printed
    trained, reloaded = re.findall(r"(?:trained|reloaded): (accuracy .*)", printed)
    assert trained == reloaded


def test_the_example_refuses_another_model_and_a_table_with_no_labels(
    write, tmp_path, tutorial, capsys
):
    for flags, message in [
        (["--transformer", tiny_transformer("roberta", tmp_path / "other")], "needs BERT"),
        ([str(write("bare.tsv", "yes\t(S a)\nno\t(S b)\n"))], "column of classes"),
        (["--limit", "4"], "at least five rows"),
    ]:
        with pytest.raises(SystemExit):
            tutorial(4, "-o", tmp_path, *flags)
        assert message in capsys.readouterr().err
