"""Tiny models with random weights, made on the spot."""

import string

import pytest
import torch

from tests.support import SAMPLE

WORDS = sorted({word.lower() for word in SAMPLE.read_text("utf-8").split() if word.isalpha()})


POSITIONS = 40
_SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
_USUAL = {**_SIZES, "intermediate_size": 16, "max_position_embeddings": POSITIONS}
# By model type: where the tokenizer puts [CLS], the side that it pads, and the config.
ARCHITECTURES = {
    "bert": ("[CLS] $A", "right", _USUAL),
    "xlnet": ("$A [CLS]", "left", {"d_model": 16, "n_layer": 3, "n_head": 2, "d_inner": 16}),
    "roberta": ("[CLS] $A", "right", _USUAL | {"pad_token_id": 1}),
    "xlm": ("[CLS] $A", "right", {**_SIZES, "pad_index": 0}),
    "distilbert": ("[CLS] $A", "right", {**_SIZES, "hidden_dim": 16}),
    "mpnet": ("[CLS] $A", "right", _USUAL | {"pad_token_id": 1}),
    "deberta-v2": ("[CLS] $A", "right", _USUAL | {"relative_attention": True}),
    "gpt2": ("$A", "left", {**_SIZES, "n_positions": POSITIONS, "pad_token_id": None}),
    "llama": ("[CLS] $A", "left", _USUAL | {"pad_token_id": None}),
}


def tiny_tokenizer(template="[CLS] $A", side="right", pad_id=0):
    """It splits any word that is not the sample's into letters. With no `pad_id`, it cannot pad."""
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    specials = ["[UNK]", "[PAD]", "[CLS]"] if pad_id else ["[PAD]", "[UNK]", "[CLS]"]
    letters = [prefix + x for x in string.ascii_lowercase for prefix in ("", "##")]
    vocabulary = {word: i for i, word in enumerate(dict.fromkeys([*specials, *WORDS, *letters]))}
    tokens = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokens.normalizer = normalizers.BertNormalizer()
    tokens.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokens.post_processor = processors.TemplateProcessing(template, special_tokens=[("[CLS]", 2)])
    padding = {"eos_token" if pad_id is None else "pad_token": "[PAD]"}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokens,
        unk_token="[UNK]",
        padding_side=side,
        model_input_names=["input_ids", "attention_mask"],
        **padding,
    )


def tiny_transformer(kind, folder, **changes):
    transformers = pytest.importorskip("transformers")
    template, side, sizes = ARCHITECTURES[kind]
    settings = {"initializer_range": 0.3, "pad_token_id": 0, **sizes, **changes}
    tokenizer = tiny_tokenizer(template, side, settings["pad_token_id"])
    tokenizer.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **settings)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


def tiny_spacy(folder):
    """Its trees are nonsense, but sound."""
    spacy = pytest.importorskip("spacy")
    spacy.util.fix_random_seed(0)
    pipeline = spacy.blank("en")
    parser = pipeline.add_pipe("parser")
    for label in ("nsubj", "obj"):
        parser.add_label(label)
    pipeline.initialize()
    pipeline.to_disk(folder)
    return str(folder)
