"""What a model remembers of its input, so that new examples are read and parsed the same way."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

from dtk.apps.labels import LabelSource, NamedLabels
from dtk.base.errors import notice
from dtk.io.examples import Examples, Reading
from dtk.io.options import FILE_OPTIONS, Options
from dtk.io.parsers import Parser
from dtk.trees.treebank import strange_tags, tag_counts

_FIELD_TYPES = {
    "reading": dict,
    "label_column": str,
    "label_from": dict,
    "text_columns": list,
    "parser": dict,
    "tags": list,
}
_TAGS_KEPT = 300


@dataclass(frozen=True)
class TrainingInput:
    fields: dict[str, Any]  # as in the model's JSON; empty unless `dtk train` made the model

    @classmethod
    def of(cls, reading: Reading, examples: Examples, labels: LabelSource) -> "TrainingInput":
        tags, parser = tag_counts(examples.forest), reading.parser
        fields = {
            "reading": reading.options.tree_keywords(),
            "label_column": labels if isinstance(labels, str) else None,
            **({} if isinstance(labels, str) else {"label_from": asdict(labels)}),
            "text_columns": list(examples.text_columns),
            "parser": {"name": parser.name, "model": parser.model} if parser else None,
            "tags": sorted(tags) if len(tags) <= _TAGS_KEPT else None,
        }
        return cls(fields)

    @classmethod
    def checked(cls, fields: Any) -> "TrainingInput":
        """From a model's file. Raises TypeError unless `of` could have written it."""
        if not isinstance(fields, dict):
            raise TypeError("input")
        for name, kind in _FIELD_TYPES.items():
            if not isinstance(fields.get(name), kind | None):
                raise TypeError(name)
        known = cls(fields)
        known.reading_for(Reading(Options()))  # the options and the parser check themselves
        known.label_source()
        return known

    @property
    def read_keywords(self) -> dict[str, Any]:
        """Those of `dtk.read` that changed the trees."""
        return dict(self.fields.get("reading", {}))

    def label_source(self) -> LabelSource | None:
        named = self.fields.get("label_from")
        return NamedLabels(**named) if named else self.fields.get("label_column")

    def reading_for(self, given: Reading) -> Reading:
        """`given` has what the user said now, which comes first."""
        file_options = {name: getattr(given.options, name) for name in FILE_OPTIONS}
        parser = self.fields.get("parser")
        return replace(
            given,
            options=Options(**self.read_keywords, **file_options),
            usual_text_columns=self.fields.get("text_columns") or (),
            parser=given.parser or (Parser(**parser) if parser else None),
        )

    def check_tags(self, tags: Counter[str]) -> None:
        """Trees from another parser encode without fault, and mean nothing to the model."""
        known = self.fields.get("tags")
        if known and (some := strange_tags(tags, known)):
            notice(f"most tags here, such as {some}, were not in training; is the parser the same?")
