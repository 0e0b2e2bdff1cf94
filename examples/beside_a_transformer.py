"""Trains BERT and a tree layer together under Hugging Face's Trainer, saves them and reloads them.

    python examples/beside_a_transformer.py my-model [--transformer NAME] [--table FILE]

The table has a tree, a `text` and a `label` in each row. It needs the extra `trainer`.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import dtk
import dtk.nn

SAMPLE = Path(dtk.__file__).parent / "data" / "sample.tsv"
DIM = 1024


class TreeBert(transformers.BertPreTrainedModel):  # type: ignore[misc]
    """BERT's word states go to the tree's words. The head reads the tree's vector and [CLS]."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        encoder = dtk.Encoder(DIM, method="spectral", normalize=True)
        self.bert = transformers.BertModel(config, add_pooling_layer=False)
        self.project = nn.Linear(config.hidden_size, DIM)
        self.syntax = dtk.nn.TreeEncoder(encoder, learn_labels=config.tags, learn_decay=True)
        self.head = nn.Linear(DIM + config.hidden_size, config.num_labels)
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        word_tokens: Tensor,
        tree: dtk.Treebank,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> dict[str, Tensor]:
        states = self.bert(input_ids, attention_mask, token_type_ids).last_hidden_state
        words = self.project(dtk.nn.pool_words(states, word_tokens))
        vectors = self.syntax(tree, nn.functional.normalize(words, dim=-1))
        logits = self.head(torch.cat([vectors.to(states.dtype), states[:, 0]], dim=1))
        if labels is None:
            return {"logits": logits}
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--transformer", default="google-bert/bert-base-uncased")
    parser.add_argument("--table", default=SAMPLE)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--learning-rate", type=float, default=5e-5)
    flags = parser.parse_args()

    trees = dtk.read(flags.table)
    if not {"text", "label"} <= set(trees.columns):
        parser.error(f"{flags.table} needs a header that names the columns `text` and `label`")
    classes = sorted(set(trees.columns["label"]))
    rows = [
        {"tree": tree, "text": text, "label": classes.index(label)}
        for tree, text, label in zip(
            trees, trees.columns["text"], trees.columns["label"], strict=True
        )
    ]
    train, test = torch.utils.data.random_split(rows, [0.8, 0.2], torch.manual_seed(0))  # type: ignore[arg-type, var-annotated]

    config = transformers.AutoConfig.from_pretrained(flags.transformer, num_labels=len(classes))
    if config.model_type != "bert":
        parser.error(f"{flags.transformer} is a {config.model_type} model, and TreeBert needs BERT")
    config.tags = dtk.nn.TreeEncoder(dtk.Encoder(), learn_labels=trees).labels  # saved with it
    collator = dtk.nn.Collator(transformers.AutoTokenizer.from_pretrained(flags.transformer))
    settings = transformers.TrainingArguments(
        flags.output,
        num_train_epochs=flags.epochs,
        learning_rate=flags.learning_rate,
        remove_unused_columns=False,  # the collator reads the text, which the model does not
        save_strategy="no",
        report_to="none",
    )
    model = TreeBert.from_pretrained(flags.transformer, config=config)
    trainer = transformers.Trainer(model, settings, data_collator=collator, train_dataset=train)
    trainer.train()
    trainer.save_model()

    reloaded = transformers.Trainer(TreeBert.from_pretrained(flags.output), settings, collator)
    for name, each in (("trained", trainer), ("reloaded", reloaded)):
        logits, labels, metrics = each.predict(test)
        accuracy = (logits.argmax(axis=1) == labels).mean()
        print(f"{name}: accuracy {accuracy:.0%}, loss {metrics['test_loss']:.4f}")


if __name__ == "__main__":
    main()
