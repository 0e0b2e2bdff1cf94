"""Labelled sentences, or pairs of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from dtk.apps.priors.sentence import Sentence
from dtk.base.errors import count, notice


@dataclass
class Task:
    name: str
    # Each distinct sentence, with its number and the first place where it stands.
    numbers: dict[Sentence, int] = field(default_factory=dict)
    places: dict[Sentence, str] = field(default_factory=dict)
    # For each example: the numbers of its one or two sentences, its label and its split.
    examples: list[list[int]] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)  # train, validation or test

    def add(self, place: str, split: str, label: str, sentences: Iterable[Sentence]) -> None:
        numbers = []
        for sentence in sentences:
            self.places.setdefault(sentence, place)
            numbers.append(self.numbers.setdefault(sentence, len(self.numbers)))
        self.examples.append(numbers)
        self.labels.append(label)
        self.splits.append(split)

    def note_empty_sentences(self) -> None:
        empty = {number: x for x, number in self.numbers.items() if not x.text}
        if found := [empty[x] for example in self.examples for x in example if x in empty]:
            first = self.places[found[0]]
            notice(f"{self.name}: zeros for {count(len(found), 'empty sentence')}: see {first}")
