"""One `dtk predict`."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dtk.apps.classify.grading import Grader
from dtk.apps.classify.task import tally_empty_trees
from dtk.apps.classify.trained import Trained
from dtk.apps.labels import Classes, NamedLabels
from dtk.base.errors import Tally, count
from dtk.base.terminal import progress_bar
from dtk.io.cells import unique_names
from dtk.io.examples import Reading, stream_examples
from dtk.storage.writing import table_writer
from dtk.trees.treebank import Cells, names_in, own_name, tag_counts


class _Batch(NamedTuple):
    cells: list[Cells]
    predictions: list[str]
    probabilities: list[float]


def predict(
    model: Trained,
    files: Sequence[str],
    reading: Reading,
    named_labels: NamedLabels | None,
    output: Path | None,
) -> str:
    """Writes each row's other columns and its prediction, and returns a line about the result.

    One batch is in memory at a time. Finished ones wait in a temporary file, because the last row
    may bring a column that the header needs.
    """
    given, trained = named_labels or reading.label_column, model.training_input.label_source()
    grader = Grader(Classes(model.classes), given, trained)
    names_files = isinstance(given or trained, NamedLabels)  # or no row would show its label
    own_names, rows, batches = dict[str, None](), 0, 0
    with tempfile.TemporaryFile() as waiting:
        for batch in _predicted(model, files, reading, grader, names_files):
            own_names |= dict.fromkeys(names_in(batch.cells))
            rows, batches = rows + len(batch.cells), batches + 1
            pickle.dump(batch, waiting)
        verdict = grader.verdict()
        waiting.seek(0)
        names = unique_names([*own_names, "prediction", "probability"])
        with table_writer(output, names) as write:
            for _ in range(batches):
                for cells, label, share in zip(*pickle.load(waiting), strict=True):
                    write({**cells, names[-2]: label, names[-1]: round(share, 6)})
    return f"{count(rows, 'prediction')}, {verdict}"


def _predicted(
    model: Trained, files: Sequence[str], reading: Reading, grader: Grader, names_files: bool
) -> Iterator[_Batch]:
    tags = Counter[str]()
    with Tally() as tally:
        for examples in progress_bar(stream_examples(files, reading), "batches"):
            if model.encoder:
                tags += tag_counts(examples.forest)
                tally_empty_trees(examples, model.encoder.kernel, tally)
            probabilities = model.probabilities(examples, tally)
            best = probabilities.argmax(axis=1)
            grader.add(examples, best)
            names = [model.classes[index] for index in best.tolist()]
            cells = examples.cells
            if names_files:
                file = {own_name("file", examples.names): examples.files[0]}
                cells = [file | row for row in cells]
            yield _Batch(cells, names, probabilities.max(axis=1).tolist())
    model.training_input.check_tags(tags)
