"""Tutorial 4: train BERT and a tree layer together under Hugging Face's Trainer, and reload them.

It needs dtk's extra `trainer`, and downloads BERT (440 MB) the first time.
"""

import argparse
import random
from collections import Counter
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
    """A classifier that reads BERT's [CLS] state and a tree's vector side by side."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        encoder = dtk.Encoder(DIM, normalize=True)
        self.bert = transformers.BertModel(config, add_pooling_layer=False)
        self.project = nn.Linear(config.hidden_size, DIM)
        # The tree layer learns a vector for each tag, and how much large fragments count.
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
        # BERT has a state for each subword. Pool them into one for each of the tree's words.
        words = self.project(dtk.nn.pool_words(states, word_tokens))
        # Those become the words' vectors in the tree, so gradients flow through it into BERT.
        vectors = self.syntax(tree, nn.functional.normalize(words, dim=-1))
        logits = self.head(torch.cat([vectors.to(states.dtype), states[:, 0]], dim=1))
        if labels is None:
            return {"logits": logits}
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", default=SAMPLE, help="a table of trees and classes")
    parser.add_argument("--label-column", default="label", help="the column that has the classes")
    parser.add_argument("--limit", type=int, default=500, help="use at most so many rows")
    parser.add_argument("--transformer", default="google-bert/bert-base-uncased", help="a BERT")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--learning-rate", type=float, default=5e-5)
    parser.add_argument("-o", "--output", type=Path, default="tutorial-output", help="a folder")
    flags = parser.parse_args()
    folder = str(flags.output / "tree-bert")

    # A row of the data set is a dict with a tree and the number of its class.
    trees = dtk.read(flags.corpus)
    columns = [name for name in trees.columns if name not in ("file", "line")]
    if flags.label_column not in columns:
        parser.error(f"--label-column must name a column of classes; the corpus has {columns}")
    labels = trees.columns[flags.label_column]
    for label, line in zip(labels, trees.columns["line"], strict=True):
        if label in (None, ""):
            parser.error(f"{flags.corpus}, line {line}: the row has no class")
    print("Rows in each class:", dict(Counter(labels)))
    chosen = random.Random(0).sample(range(len(trees)), min(flags.limit, len(trees)))
    if len(chosen) < 5:
        parser.error("it takes at least five rows, so that a fifth can be held out")
    classes = sorted(set(labels))
    rows = [{"tree": trees[i], "label": classes.index(labels[i])} for i in chosen]
    test, train = rows[: len(rows) // 5], rows[len(rows) // 5 :]
    print(f"Of {len(trees):,} rows, {len(train):,} are for training and {len(test):,} for testing.")

    # The config is saved with the model, so keep the classes and the list of tags in it.
    transformers.set_seed(0)
    config = transformers.AutoConfig.from_pretrained(flags.transformer)
    if config.model_type != "bert":
        parser.error(f"{flags.transformer} is a {config.model_type} model, and TreeBert needs BERT")
    config.id2label = dict(enumerate(classes))
    config.label2id = {name: number for number, name in enumerate(classes)}
    config.tags = dtk.nn.TreeEncoder(dtk.Encoder(), learn_labels=trees).labels
    print("Loading BERT. Expect a report that its old heads are unused and the new layers missing.")
    model = TreeBert.from_pretrained(flags.transformer, config=config)

    # The collator tokenises each tree's words, and records which tokens belong to which word.
    # If your rows also have their original `text`, leave out text_column=None to use it.
    tokenizer = transformers.AutoTokenizer.from_pretrained(flags.transformer)
    collator = dtk.nn.Collator(tokenizer, text_column=None)
    settings = transformers.TrainingArguments(
        folder,
        num_train_epochs=flags.epochs,
        learning_rate=flags.learning_rate,
        remove_unused_columns=False,  # let the collator see every column of a row
        dataloader_pin_memory=torch.cuda.is_available(),
        save_strategy="no",
        report_to="none",
    )
    trainer = transformers.Trainer(model, settings, data_collator=collator, train_dataset=train)
    trainer.train()
    trainer.save_model()

    # The saved model gives the same answers as the trained one.
    reloaded = transformers.Trainer(TreeBert.from_pretrained(folder), settings, collator)
    for name, each in (("trained", trainer), ("reloaded", reloaded)):
        logits, answers, metrics = each.predict(test)
        accuracy = (logits.argmax(axis=1) == answers).mean()
        print(f"{name}: accuracy {accuracy:.0%}, loss {metrics['test_loss']:.4f}")
    print(f"The model is in {folder}")


if __name__ == "__main__":
    main()
