"""Batches of trees for a DataLoader."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch.utils.data import default_collate

from dtk.base.arrays import is_sparse, stacked
from dtk.base.errors import InputError
from dtk.base.pickling import public
from dtk.io.reading import as_forest
from dtk.nn._bags import bags
from dtk.trees.foreign import is_single
from dtk.trees.treebank import Treebank


@public("dtk.nn")
def collate(examples: Sequence[Any]) -> Any:
    """torch's default `collate_fn`, except that tree objects become one `Treebank`.

    An example is a tree, or tuples, lists and dicts that hold trees among other things. Strings
    stay a list, which `TreeEncoder` takes as well. Rows of a sparse array become `bags`.
    """
    first = examples[0]
    if any(map(is_single, examples)):
        return Treebank(as_forest(examples)[0])
    if is_sparse(first):
        if any(row.shape not in ((first.shape[-1],), (1, first.shape[-1])) for row in examples):
            raise InputError("each sparse example must be one row, and all of one length")
        return bags(stacked([row.reshape(1, row.shape[-1]) for row in examples]))
    if isinstance(first, Mapping):
        if any(example.keys() != first.keys() for example in examples):
            raise InputError("the examples of a batch have different keys")
        return {key: collate([example[key] for example in examples]) for key in first}
    if isinstance(first, list | tuple):
        if any(len(example) != len(first) for example in examples):
            raise InputError(
                "the examples of a batch have different lengths; "
                "if those are sentences, make them one tree with dtk.read"
            )
        fields = [collate(field) for field in zip(*examples, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    return default_collate(list(examples))
