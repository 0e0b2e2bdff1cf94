"""One `dtk predict`."""

from collections.abc import Sequence
from pathlib import Path

import torch

from dtk.classify import features
from dtk.classify.experiment import report_empty, targets_of
from dtk.classify.training import accuracy
from dtk.examples.labels import as_label, label_column
from dtk.examples.reading import Examples, Reading, read_examples
from dtk.io.columns import unique_names
from dtk.io.writing import table_writer
from dtk.nn._kermit import Kermit, training_input_of


def predict(
    model: Kermit, files: Sequence[str], reading: Reading, output: Path | None
) -> tuple[int, float | None]:
    """Writes each row's other columns and its prediction. Returns the rows, and the accuracy."""
    examples = read_examples(files, reading)
    training_input_of(model).check_tags(examples)
    report_empty(model, examples)
    column = _gold_column(model, examples, reading)
    targets = None if column is None else targets_of(examples, column, model.classes)
    rows = torch.arange(len(examples))
    logits = features.compute(model, examples, learning=False).all_logits(model, rows)
    probabilities, predictions = logits.softmax(1).max(1)
    names = unique_names([*examples.names, "prediction", "probability"])
    with table_writer(output, names) as write:
        for cells, index, share in zip(
            examples.cells, predictions.tolist(), probabilities.tolist(), strict=True
        ):
            write({**cells, names[-2]: model.classes[index], names[-1]: round(share, 6)})
    return len(examples), None if targets is None else accuracy(logits, targets)


def _gold_column(model: Kermit, examples: Examples, reading: Reading) -> str | None:
    """The one that is named, or else training's, if it is full and has any of the classes."""
    if reading.label_column is not None:
        return label_column(examples, reading.label_column)
    column = training_input_of(model).label_column
    values = {as_label(cells.get(column or "")) for cells in examples.cells}
    return column if "" not in values and values & set(model.classes) else None
