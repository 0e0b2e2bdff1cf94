"""A sentence that may still need a tree."""

from typing import NamedTuple


class Sentence(NamedTuple):
    text: str  # its words, with a space between
    tree: str | None = None  # if it came with one
    raw: str | None = None  # for a parser, if dtk split it into words

    @property
    def words(self) -> list[str]:
        return self.text.split(" ") if self.text else []
