"""Tutorial 5: train an SVM on the exact tree kernel, first on sentences and then on Python code.

It needs dtk's extra `sklearn`.
"""

import argparse
import ast
import random
import sysconfig
from collections import Counter
from collections.abc import Iterator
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
    counts = Counter(labels).values()
    if len(counts) < 2 or min(counts) < 5 or len(set(groups)) < 5:
        parser.error("five folds need two classes, five trees in each, and for code five files")
    commonest = max(counts) / len(labels)
    print(f"  using {len(chosen):,} of {len(examples):,}; the commonest class is {commonest:.0%}")

    for kernel in ("kermit", "subtree", "partial-tree"):
        gram = dtk.tree_kernel(trees, kernel=kernel, normalize=True)
        svm = SVC(kernel="precomputed", C=10)
        scores = cross_val_score(svm, gram, labels, groups=groups, cv=StratifiedGroupKFold(5))
        print(f"  {kernel:12}  accuracy {scores.mean():.0%} ± {scores.std():.0%} over five folds")
    # To classify new trees: svm.fit(gram, labels).predict(dtk.tree_kernel(new_trees, trees, ...))


def functions_in(folder: Path) -> Iterator[tuple[Path, ast.AST]]:
    for file in sorted(folder.rglob("*.py")):
        try:
            module = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError) as error:
            print(f"  skipped {file}: {error}")
            continue
        for node in ast.walk(module):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                yield file, node


print("Sentences: which class does a sentence have?")
sentences = dtk.read(flags.corpus)
columns = [name for name in sentences.columns if name not in ("file", "line")]
if flags.label_column not in columns:
    parser.error(f"--label-column must name a column of classes; the corpus has {columns}")
labels = sentences.columns[flags.label_column]
for label, line in zip(labels, sentences.columns["line"], strict=True):
    if label in (None, ""):
        parser.error(f"{flags.corpus}, line {line}: the row has no class")
print("Rows in each class:", dict(Counter(labels)))
cross_validate([(tree, labels[row], row) for row, tree in enumerate(sentences)])

# dtk takes the nodes of Python's `ast` as they are. Functions of one file resemble each other,
# so each file is a group, and the SVM is always tested on files that it has not seen.
print(f"\nCode: is a function from {' or '.join(folder.name for folder in flags.code)}?")
functions: list[tuple[Any, str, object]] = []
for folder in flags.code:
    found = [(node, str(folder), str(file)) for file, node in functions_in(folder)]
    if not found:
        parser.error(f"{folder} has no Python functions")
    functions += found
cross_validate(functions)
