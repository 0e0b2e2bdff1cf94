"""Tutorial 5: train an SVM on the exact tree kernel, first on sentences and then on Python code.

It needs dtk's extra `sklearn`.
"""

import argparse
import ast
import random
import sysconfig
from collections import Counter
from pathlib import Path
from typing import Any

from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from sklearn.svm import SVC

import dtk

SAMPLE = Path(dtk.__file__).parent / "data" / "sample.tsv"
PACKAGES = [Path(sysconfig.get_path("stdlib"), name) for name in ("asyncio", "email", "xml")]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", nargs="?", default=SAMPLE, help="a table of trees and their classes")
parser.add_argument("--label-column", default="label", help="the column that has the classes")
parser.add_argument(
    "--code", nargs="+", type=Path, default=PACKAGES, help="folders of Python, one for each class"
)
parser.add_argument("--limit", type=int, default=1000, help="use at most so many trees in a task")
flags = parser.parse_args()


def cross_validate(examples: list[tuple[Any, str, object]]) -> None:
    """An example is a tree, its class and its group. A group stays on one side of each split."""
    # The kernel compares every pair of trees, so its cost grows with the square of their number.
    chosen = random.Random(0).sample(examples, min(flags.limit, len(examples)))
    trees, labels, groups = map(list, zip(*chosen, strict=True))
    commonest = max(Counter(labels).values()) / len(labels)
    print(f"  using {len(chosen):,} of {len(examples):,}; the commonest class is {commonest:.0%}")

    for kernel in ("kermit", "subtree", "partial-tree"):
        gram = dtk.tree_kernel(trees, kernel=kernel, normalize=True)
        svm = SVC(kernel="precomputed", C=10)
        scores = cross_val_score(svm, gram, labels, groups=groups, cv=StratifiedGroupKFold(5))
        print(f"  {kernel:12}  accuracy {scores.mean():.0%} ± {scores.std():.0%} over five folds")
    # To classify new trees: svm.fit(gram, labels).predict(dtk.tree_kernel(new_trees, trees, ...))


print("Sentences: which class does a sentence have?")
sentences = dtk.read(flags.corpus)
if flags.label_column not in sentences.columns:
    parser.error(f"set --label-column to one of: {', '.join(sentences.columns)}")
classes = sentences.columns[flags.label_column]
cross_validate([(tree, classes[row], row) for row, tree in enumerate(sentences)])

# dtk takes the nodes of Python's `ast` as they are. Functions of one file resemble each other,
# so each file is a group, and the SVM is always tested on files that it has not seen.
print(f"\nCode: is a function from {' or '.join(folder.name for folder in flags.code)}?")
functions: list[tuple[Any, str, object]] = [
    (node, str(folder), str(file))
    for folder in flags.code
    for file in sorted(folder.rglob("*.py"))
    for node in ast.walk(ast.parse(file.read_bytes(), file))
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
]
found = {folder for _, folder, _ in functions}
if len(found) < 2 or len(found) < len(flags.code):
    parser.error("--code needs two folders or more, each with some Python functions")
cross_validate(functions)
