"""Finds a word's row. A dict of strings would add over 100 bytes a word to the vectors."""

from array import array
from collections.abc import Iterator

_EMPTY = -1


class WordList:
    """Strings kept end to end, with no object for each."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._bounds = array("q", [0])

    def append(self, word: str) -> None:
        self._text += word.encode("utf-8", "surrogatepass")
        self._bounds.append(len(self._text))

    def truncate(self, length: int) -> None:
        del self._bounds[length + 1 :]
        del self._text[self._bounds[-1] :]

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, row: int) -> str:
        start, end = self._bounds[row], self._bounds[row + 1]
        return self._text[start:end].decode("utf-8", "surrogatepass")

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))


class WordIndex:
    """A hash table of rows, with linear probing. Of a repeated word it has the first row.

    It must not be pickled, because the hash of a string differs from process to process.
    """

    def __init__(self, words: WordList) -> None:
        self._words = words
        self._slots = array("i", [_EMPTY]) * (2 * len(words) + 1)
        self.repeated_rows: set[int] = set()
        for row, word in enumerate(words):
            slot = self._slot_of(word)
            if self._slots[slot] == _EMPTY:
                self._slots[slot] = row
            else:
                self.repeated_rows.add(row)

    def get(self, word: str) -> int | None:
        row = self._slots[self._slot_of(word)]
        return None if row == _EMPTY else row

    def items(self) -> Iterator[tuple[str, int]]:
        """Each word and its row, in the order of the rows."""
        return ((w, row) for row, w in enumerate(self._words) if row not in self.repeated_rows)

    def _slot_of(self, word: str) -> int:
        """The slot that has the word's row, or else the empty one where it belongs."""
        slots = self._slots
        slot = hash(word) % len(slots)
        while slots[slot] != _EMPTY and self._words[slots[slot]] != word:
            slot = (slot + 1) % len(slots)
        return slot
