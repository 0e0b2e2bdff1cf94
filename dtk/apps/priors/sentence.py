"""A sentence that may still need a tree."""

from typing import NamedTuple

from dtk.trees.tree import Tree


class Sentence(NamedTuple):
    text: str  # its words, with a space between
    tree: Tree | str | None = None  # if it came with one; only a Tree can be centred in order
    raw: str | None = None  # for a parser, if dtk split it into words

    @property
    def words(self) -> list[str]:
        return self.text.split(" ") if self.text else []
