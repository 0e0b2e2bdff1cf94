"""Batches for Hugging Face's `Trainer`, from rows that hold trees."""

import itertools
import reprlib
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dtk.base import core
from dtk.base.errors import InputError, count, notice
from dtk.base.pickling import State, opened, public, stamped
from dtk.base.settings import check_flag, check_integer
from dtk.encoding.combining import read_for
from dtk.nn._alignment import word_spans
from dtk.trees.spelling import Span, as_written
from dtk.trees.treebank import Treebank, note_unknown_word_order, take, word_lists


class _Tokenised(NamedTuple):
    inputs: dict[str, Any]  # of the model
    offsets: list[Span]  # in the text, of each token but the padding


@public("dtk.nn")
class Collator:
    """A `data_collator` that pads tokens, gathers trees, and aligns the trees' words with tokens.

    A row is a dict with a tree, and as a rule its text and a `label`. The text is a string or a
    list of words. It is tokenised here, unless the row has `input_ids` already.

    A batch has the tokenizer's tensors, `labels`, the trees as a `Treebank` under their own key,
    and `word_tokens` for `pool_words`. Other columns of numbers become tensors, and the rest
    become lists.

    Args:
        tokenizer: a Hugging Face tokenizer that has a padding token.
        tree_column: the key of a row's tree, in any form that `Encoder.encode` takes.
        text_column: the key of its text. With None, the tree's words are the text.
        max_tokens: texts that are tokenised here are cut to this; by default the tokenizer's limit.
        align_words: whether to give `word_tokens`. A text must then have its tree's words, and a
            row's `input_ids` must be those of its text.
    """

    def __init__(
        self,
        tokenizer: Any,
        *,
        tree_column: str = "tree",
        text_column: str | None = "text",
        max_tokens: int | None = None,
        align_words: bool = True,
    ) -> None:
        if not hasattr(tokenizer, "pad"):
            raise InputError(f"tokenizer must be Hugging Face's, not {type(tokenizer).__name__}")
        if tokenizer.pad_token is None:
            raise InputError(
                "the tokenizer cannot pad; set tokenizer.pad_token = tokenizer.eos_token"
            )
        self._aligns = check_flag("align_words", align_words)
        if self._aligns and not tokenizer.is_fast:
            raise InputError("to align words, the tokenizer must be a fast one, which has offsets")
        if max_tokens is not None:
            least = tokenizer.num_special_tokens_to_add() + 1
            max_tokens = check_integer("max_tokens", max_tokens, least, tokenizer.model_max_length)
        self.tokenizer = tokenizer  # Trainer saves it with the model
        self._tree_column, self._text_column = tree_column, text_column
        self._max_tokens = max_tokens

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        self._check_columns(rows)
        given, _ = read_for(self, [row[self._tree_column] for row in rows])
        forest = take(given, range(len(rows)))
        texts = self._texts(rows, forest)
        if "input_ids" in rows[0]:
            tokenised = list(map(self._given_tokens, rows, texts))
        else:
            tokenised = list(map(self._new_tokens, texts))
        inputs = self.tokenizer.pad(
            [x.inputs for x in tokenised],
            return_attention_mask=True,
            return_tensors="pt",
            verbose=False,
        )
        others = self._other_columns(rows, inputs)
        batch = others | dict(inputs)
        if self._aligns:
            is_token = batch["attention_mask"].bool()
            shape = len(rows), int(np.diff(forest.words()[1]).max()), is_token.shape[1]
            batch["word_tokens"] = torch.zeros(shape, dtype=torch.bool)
            for row, (text, (_, offsets)) in enumerate(zip(texts, tokenised, strict=True)):
                tree = take(forest, [row])
                spans = word_spans(tree, text, _name(text)) if tree.node_count() else []
                _note_columns_of_words({name: x[row] for name, x in others.items()}, spans, text)
                own = _word_tokens(spans, text, offsets)
                batch["word_tokens"][row, : len(own), is_token[row]] = own
                forest.set_reordered(row, False)  # its words are now in the order of word_tokens
        return batch | {self._tree_column: Treebank(forest)}

    def __getstate__(self) -> State:
        return stamped(vars(self))

    def __setstate__(self, state: State) -> None:
        vars(self).update(opened(self, state))

    def _check_columns(self, rows: Sequence[Mapping[str, Any]]) -> None:
        if not len(rows) or not all(isinstance(row, Mapping) for row in rows):
            raise InputError("a batch must be a list of one or more dicts")
        if any(row.keys() != rows[0].keys() for row in rows):
            raise InputError("the rows of a batch have different keys")
        needed = {self._tree_column: "tree_column names another"}
        if self._text_column is not None and (self._aligns or "input_ids" not in rows[0]):
            needed[self._text_column] = "text_column names another, or is None for the tree's words"
        for column, advice in needed.items():
            if column not in rows[0]:
                raise InputError(
                    f"the rows have no {column!r}, only {', '.join(map(repr, rows[0]))}; {advice}. "
                    "Trainer drops columns unless it has remove_unused_columns=False"
                )

    def _texts(self, rows: Sequence[Mapping[str, Any]], forest: core.Forest) -> list[str]:
        if self._text_column is not None:
            return [_as_text(row.get(self._text_column, ""), self._text_column) for row in rows]
        texts = [" ".join(map(as_written, words)) for words in word_lists(forest)]
        note_unknown_word_order(forest, "the transformer reads each head before its dependents")
        for row in forest.reordered_rows():
            notice(
                f"{_name(texts[row])}: its arcs cross, so the transformer reads its words out of "
                "order; give its text, or read it with dependencies='words'"
            )
            forest.set_reordered(row, False)  # its text is its leaves
        return texts

    def _new_tokens(self, text: str) -> _Tokenised:
        limit = self._max_tokens or self.tokenizer.model_max_length
        whole = self._tokenise(text, None)
        if (length := len(whole.inputs["input_ids"])) <= limit:
            return whole
        if not self._aligns:  # or else the words that are lost are named
            notice(f"{_name(text)}: the transformer reads {limit:,} of its {length:,} tokens")
        return self._tokenise(text, limit)

    def _given_tokens(self, row: Mapping[str, Any], text: str) -> _Tokenised:
        names = [*self.tokenizer.model_input_names, "attention_mask", "special_tokens_mask"]
        inputs = {name: np.asarray(row[name]).tolist() for name in names if name in row}
        if not self._aligns:
            return _Tokenised(inputs, [])
        is_token = inputs.get("attention_mask", itertools.repeat(1))
        ids = list(itertools.compress(inputs["input_ids"], is_token))
        again = self._tokenise(text, len(ids))
        if again.inputs["input_ids"] != ids:
            raise InputError(
                f"{_name(text)}: its input_ids are not what tokenizer(text) gives, with special "
                "tokens and with an attention_mask for any padding; leave them out, and the "
                "collator tokenises"
            )
        return _Tokenised(inputs, again.offsets)

    def _tokenise(self, text: str, limit: int | None) -> _Tokenised:
        inputs = dict(
            self.tokenizer(
                text,
                truncation=limit is not None,
                max_length=limit,
                return_offsets_mapping=self._aligns,
                verbose=False,
            )
        )
        offsets = inputs.pop("offset_mapping", [])
        return _Tokenised(inputs, offsets)

    def _other_columns(
        self, rows: Sequence[Mapping[str, Any]], inputs: Container[str]
    ) -> dict[str, Any]:
        batch: dict[str, Any] = {}
        for name in rows[0]:
            if name in inputs or name in (self._tree_column, self._text_column, "offset_mapping"):
                continue
            key, values = "labels" if name == "label" else name, [row[name] for row in rows]
            try:
                batch[key] = torch.stack(list(map(torch.as_tensor, values)))
            except (RuntimeError, TypeError, ValueError):
                if key == "labels":
                    raise InputError(
                        f"the column {name!r} must hold numbers of one shape in every row, "
                        f"not {reprlib.repr(values)}"
                    ) from None
                batch[key] = values
        return batch


def _as_text(cell: object, column: str) -> str:
    if isinstance(cell, list | tuple | np.ndarray) and all(isinstance(x, str) for x in cell):
        return " ".join(cell)
    if not isinstance(cell, str):
        raise InputError(
            f"a row's {column!r} is {reprlib.repr(cell)}, not a string or a list of words"
        )
    return cell


def _note_columns_of_words(cells: Mapping[str, Any], spans: Sequence[Span], text: str) -> None:
    """Word tags, padded or not, would not line up with the words of `word_tokens`."""
    starts = [start for start, end in spans if start < end]
    if starts == sorted(starts):
        return
    for name, cell in cells.items():
        is_list = isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0
        if is_list and len(cell) >= len(spans):
            notice(
                f"{_name(text)}: its arcs cross, so word_tokens follows Tree.words and not the "
                f"text. If {name!r} has an entry for each word of the text, they do not line up; "
                "dependencies='words' keeps the text's order"
            )


def _word_tokens(spans: Sequence[Span], text: str, offsets: Sequence[Span]) -> Tensor:
    """(words, tokens): whether they share a character."""
    words, tokens = (torch.tensor(x, dtype=torch.long).reshape(-1, 2) for x in (spans, offsets))
    shared = words[:, :1].maximum(tokens[:, 0]) < words[:, 1:].minimum(tokens[:, 1])
    end_of_tokens = max((end for _, end in offsets), default=0)
    is_lost = ~shared.any(1) | (words[:, 1] > end_of_tokens)
    if lost := list(itertools.compress(spans, is_lost.tolist())):
        notice(
            f"{_name(text)}: tokens are missing for {count(len(lost), 'word')}, such as "
            f"{text[slice(*min(lost))]!r}, as the text was cut or the tokenizer drops such "
            "characters; a word with no token gets zeros"
        )
    return shared


def _name(text: str) -> str:
    """A collator does not know which rows of the data it was given."""
    return f"the row {text[:60]!r}{'…' if len(text) > 60 else ''}"
