"""The interface of the sparse and the dense model, and `dtk predict`, which runs either."""

import contextlib
import functools
import itertools
import os
import pickle
import re
import tempfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dtk.apps.explain.heat import Heat
from dtk.apps.explain.reports import Feature
from dtk.apps.labels import (
    Classes,
    LabelSource,
    NamedLabels,
    check_one_column,
    columns_beside_text,
    label_column,
    labels_or_blanks,
    means_missing,
    number_clash,
    usual_label_columns,
)
from dtk.base.arrays import Floats, Rows
from dtk.base.errors import InputError, Tally, count, errors_at, notice
from dtk.base.settings import LABELS_AS
from dtk.base.terminal import progress_bar
from dtk.encoding.reporting import empty_notice
from dtk.encoding.sparse import AnyEncoder
from dtk.io import paths
from dtk.io.cells import named, unique_names
from dtk.io.code import is_code
from dtk.io.options import ROW_OPTIONS, Options
from dtk.io.reading import kept_rows, read_batches
from dtk.storage import manifest, model_folder
from dtk.storage.writing import table_writer
from dtk.trees.forests import strange_tags, tag_counts
from dtk.trees.treebank import Treebank, concatenated, names_in, own_name

if TYPE_CHECKING:
    from dtk.apps.classify.transformer import SentenceState

_INPUT_TYPES = {
    "reading": dict,
    "label_column": str,
    "label_from": dict,
    "text_columns": list,
    "parser": dict,
    "tags": list,
    "code": dict,
}
_POSITION = re.compile(r"column_\d+")  # the name of a column that has none
_BATCH_ROWS = 1024  # among fewer, a transformer finds too few texts of like length


class BaseClassifier(ABC):
    """What the commands need of a model. The methods are private, as both subclasses are public."""

    classes: tuple[str, ...]
    reading: dict[str, Any]
    _encoder: AnyEncoder | None  # None if it reads no trees
    _transformer: "SentenceState | None"
    _input: dict[str, Any]  # how `dtk train` read its rows, as in model.json; otherwise empty

    @abstractmethod
    def _run_on(self, device: str, threads: int | None) -> None:
        """Moves the model to a device, and sets its encoder's threads."""

    @abstractmethod
    def _probabilities(self, trees: Treebank, tally: Tally) -> Floats:
        """Gives a row for each example, and a column for each class."""

    @abstractmethod
    def _heats(
        self, trees: Treebank, texts: Sequence[str | None], label: str | None, rule: str
    ) -> Iterator[Heat]:
        """Explains each row, with at most one warning of each kind."""

    @abstractmethod
    def _write_weights(self, folder: Path) -> dict[str, Any]:
        """Writes the files of this kind of model, and returns its own fields of model.json."""

    def _top_features(self) -> dict[str, list[Feature]] | None:
        """Lists what counts most for each class. Only a sparse model can."""
        return None

    def _save(self, path: str | os.PathLike[str], overwrite: bool, metrics: object = None) -> None:
        encoder, transformer = self._encoder, self._transformer
        description: dict[str, Any] = {"classes": self.classes}
        description |= manifest.describe_encoder(encoder) if encoder else {"encoder": None}
        with model_folder.saving(Path(path), description, metrics, overwrite=overwrite) as draft:
            description |= self._write_weights(draft)
            description["transformer"] = transformer.settings() if transformer else None
            description["input"] = self._input | {"reading": self.reading}
            if transformer:
                transformer.save(draft / model_folder.TRANSFORMER)

    def _options(self, given: Options) -> Options:
        """Adds to the user's options those that read new rows as training read its own."""
        if not given.parser and (parser := self._input.get("parser")):
            given = replace(given, parser=parser["name"], parser_model=parser["model"])
        code: dict[str, Any] = self._input.get("code") or {}
        code = {name: code.get(name) for name in ROW_OPTIONS if getattr(given, name) is None}
        return replace(
            given,
            **code,
            **Options.of_trees(self.reading).tree_keywords(),
            usual_text_columns=self._input.get("text_columns") or (),
            may_lack_tags=True,
            wants_trees=self._encoder is not None,
            wants_texts=self._transformer is not None,
        )

    def _class_finder(self) -> Classes:
        return Classes(self.classes, self._input.get("labels_as"))

    def _label_source(self) -> LabelSource | None:
        rule = self._input.get("label_from")
        return NamedLabels(**rule) if rule else self._input.get("label_column")

    def _check_input(self) -> None:
        """Raises unless `dtk train` could have written the `_input` that was loaded."""
        if not isinstance(self._input, dict):
            raise TypeError("input")
        for name, kind in _INPUT_TYPES.items():
            if not isinstance(self._input.get(name), kind | None):
                raise TypeError(name)
        if self._input.get("labels_as") not in (None, *LABELS_AS):
            raise TypeError("labels_as")
        self._options(Options())  # these two check themselves
        self._label_source()

    def _check_tags(self, tags: Counter[str]) -> None:
        """Warns if most tags are new. Another parser's trees encode well, and mean nothing."""
        known = self._input.get("tags")
        if known and (some := strange_tags(tags, known)):
            notice(f"most tags here, such as {some}, were not in training; is the parser the same?")

    def _tally_rows(self, trees: Treebank, tally: Tally) -> None:
        """Counts the trees that are empty, and the texts that the transformer cuts."""
        if self._encoder and (empty := trees._forest.rows_without_fragments()):
            wording = functools.partial(empty_notice, kernel=self._encoder.kernel)
            tally.add("empty trees", len(empty), trees._place(empty[0]), wording)
        if self._transformer:
            self._transformer.tally_cut_texts(trees, tally)


@contextlib.contextmanager
def reading_fields(folder: Path) -> Iterator[None]:
    """Names a model's model.json in the errors that its fields cause."""
    with errors_at(folder / model_folder.DESCRIPTION):
        try:
            yield
        except (KeyError, TypeError) as error:
            raise InputError(f"a field is missing or wrong: {error}") from None


def predict(
    model: BaseClassifier,
    inputs: Sequence[str],
    options: Options,
    labels: LabelSource | None,
    output: Path | None,
) -> str:
    """Writes each row's other columns and its prediction, and returns a line about the result.

    One batch is in memory at a time. Finished ones wait in a temporary file, because the last row
    may bring a column that the header needs.
    """
    grader = _Grader(model._class_finder(), labels, model._label_source())
    shows_files = isinstance(labels or grader.trained, NamedLabels)  # they hold the labels
    names, tags, batches = dict[str, None](), Counter[str](), 0
    with tempfile.TemporaryFile() as waiting:
        with Tally() as tally:
            for trees in progress_bar(_batches(inputs, options), "batches"):
                tags += tag_counts(trees._forest)
                model._tally_rows(trees, tally)
                probabilities, cells = model._probabilities(trees, tally), trees._cells
                best = probabilities.argmax(axis=1)
                grader.add(trees, best)
                if is_code(trees._files()[0] or "", options):
                    places = zip(trees._files(), trees._lines(), cells, strict=True)
                    cells = [{"file": file, "line": line} | row for file, line, row in places]
                elif shows_files:
                    named_file = {own_name("file", names_in(cells)): trees._files()[0]}
                    cells = [named_file | row for row in cells]
                names |= dict.fromkeys(names_in(cells))
                pickle.dump((cells, best.tolist(), probabilities.max(axis=1).tolist()), waiting)
                batches += 1
        if not batches:
            raise InputError(f"{', '.join(inputs)}: the input holds no examples")
        if model._encoder:
            model._check_tags(tags)
        verdict = grader.verdict()
        waiting.seek(0)
        header = unique_names([*names, "prediction", "probability"])
        with table_writer(output, header) as write:
            for _ in range(batches):
                for row, index, share in zip(*pickle.load(waiting), strict=True):
                    write({**row, header[-2]: model.classes[index], header[-1]: round(share, 6)})
    return f"{count(grader.rows, 'prediction')}, {verdict}"


def _batches(inputs: Sequence[str], options: Options) -> Iterator[Treebank]:
    """Reads the inputs in batches of one file each, joining those that are small."""
    read = read_batches(paths.expand(inputs, options), options, small_blocks=True)
    batches = filter(len, kept_rows(read, options))
    for _, of_file in itertools.groupby(batches, lambda batch: batch._forest.origin(0)[0]):
        held: list[Treebank] = []
        for batch in of_file:
            if sum(map(len, held)) >= _BATCH_ROWS:
                yield concatenated(held)
                held = []
            held.append(batch)
        yield concatenated(held)


class _Grader:
    """Scores the predictions for those rows that have labels, without scikit-learn.

    `given` is where the user says that the labels are, and `trained` where training's were.
    """

    def __init__(
        self, classes: Classes, given: LabelSource | None, trained: LabelSource | None
    ) -> None:
        self.classes, self.given, self.trained, self.rows = classes, given, trained, 0
        self._pairs = Counter[tuple[int, int]]()  # of a class, or -1 for none, and a prediction
        self._spellings: dict[str, None] = {}  # of the labels that are classes
        self._sources: dict[LabelSource, None] = {}
        self._lack_of_column: InputError | None = None
        self._strange_labels = Tally()
        self._earlier: Treebank | None = None  # the last batch in which a CoNLL-U document starts

    def add(self, trees: Treebank, predictions: Rows) -> None:
        """Counts a batch, which is of one file."""
        self.rows += len(trees)
        with_start = trees  # of its first document, which may have the label
        if self._earlier and self._earlier._files()[0] == trees._files()[0]:
            with_start = self._earlier + trees
        if trees._has_documents():
            self._earlier = trees
        if (source := self._source_in(with_start)) is None:
            return
        self._sources[source] = None
        labels = labels_or_blanks(with_start, source)[-len(trees) :]
        targets = np.array(list(map(self.classes.index, labels)))
        is_labelled = (targets >= 0) | ~np.array(list(map(means_missing, labels)))
        pairs = targets[is_labelled].tolist(), predictions[is_labelled].tolist()
        self._pairs.update(zip(*pairs, strict=True))
        self._spellings |= dict.fromkeys(itertools.compress(labels, targets >= 0))
        tally_strange_labels(trees, labels, is_labelled & (targets < 0), self._strange_labels)

    def _source_in(self, trees: Treebank) -> LabelSource | None:
        if isinstance(self.given, NamedLabels):
            return replace(self.given, classes=self.classes)
        if self.given is None:
            return source_like(self.trained, trees, self.classes)
        try:
            return label_column(trees, self.given)
        except InputError as error:  # another batch may have it
            self._lack_of_column = self._lack_of_column or error
            return None

    def verdict(self) -> str:
        """Words the scores, or why there are none. It raises if no file had the `given` column."""
        labelled = self._pairs.total()
        where = " or ".join(dict.fromkeys(map(describe, self._sources)))
        if not self._sources:
            if self._lack_of_column:
                raise self._lack_of_column
            lack = "there is no column of labels"
            if isinstance(self.trained, NamedLabels):
                lack = f"{describe(self.trained)} are not the model's classes, and {lack}"
            elif self.trained:
                lack = f"there is no column {self.trained!r}"
            return f"no score, as {lack} (--label-column names a column)"
        if not labelled:
            return f"no score, as no row has a label in {where}"
        if all(target < 0 for target, _ in self._pairs) and self.given is None:
            example = f"such as {self.classes.names[0]!r}"
            return f"no score, as no label in {where} is one of the model's classes, {example}"
        self._strange_labels.tell()
        self._note_merged_numbers()
        hits, mentions = Counter[int](), Counter[int]()
        for (target, prediction), rows in self._pairs.items():
            hits[target] += rows * (target == prediction)
            mentions[target] += rows
            mentions[prediction] += rows
        macro_f1 = 200 * np.mean([hits[x] / rows for x, rows in mentions.items() if x >= 0])
        scores = f"accuracy {100 * hits.total() / labelled:.1f}, macro-F1 {macro_f1:.1f}"
        if labelled < self.rows:
            scores += f" on the {count(labelled, 'row')} with a label"
        if self.given is None and list(self._sources) != [self.trained]:
            scores += f", by the labels in {where}"
        return scores

    def _note_merged_numbers(self) -> None:
        clash = None if self.classes.labels_as else number_clash(self._spellings)
        if clash and len({*map(self.classes.index, clash)}) == 1:
            notice(
                f"scored both {clash[0]!r} and {clash[1]!r} as the model's class "
                f"{self.classes.spelling(clash[0])!r}; if they differ, train with --labels-as text"
            )


def source_like(
    trained: LabelSource | None, trees: Treebank, classes: Classes
) -> LabelSource | None:
    """Finds where new rows have their labels, if anywhere. Training found its own in `trained`."""
    if isinstance(trained, NamedLabels):
        rule = replace(trained, classes=classes)
        if rule.gives_classes(rule.files_of(trees)):
            return rule
        trained = None
    names, usual = columns_beside_text(trees), usual_label_columns(trees)
    if trained is not None and not (usual and _POSITION.fullmatch(trained)):
        own = trained if trained in names else named(names, [trained.strip().casefold()])
        if own:
            return own
    if len(usual) > 1:
        usual = [x for x in usual if max(map(classes.index, {*labels_or_blanks(trees, x)})) >= 0]
        check_one_column(trees, usual)
    return usual[0] if usual else None


def describe(source: LabelSource) -> str:
    return repr(source) if isinstance(source, str) else f"the {source.part} names"


def tally_strange_labels(trees: Treebank, labels: list[str], mask: Any, tally: Tally) -> None:
    """Counts the rows in `mask`, whose labels are none of the model's classes."""

    def wording(number: int, first: str) -> str:
        return f"the model lacks the label of {count(number, 'example')}, such as {first}"

    if rows := np.flatnonzero(mask).tolist():
        first = f"{labels[rows[0]]!r} at {trees._place(rows[0])}"
        tally.add("strange labels", len(rows), first, wording)
