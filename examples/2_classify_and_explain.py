"""Tutorial 2: train a classifier on trees, and see which fragments made a prediction.

It needs dtk's extra `sklearn`.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import train_test_split
from sklearn.svm import LinearSVC

import dtk

SAMPLE = Path(dtk.__file__).parent / "data" / "sample.tsv"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", nargs="?", default=SAMPLE, help="a table of trees and their classes")
parser.add_argument("--label-column", default="label", help="the column that has the classes")
parser.add_argument("-o", "--output", type=Path, default="tutorial-output", help="a folder")
flags = parser.parse_args()

# A table's other columns come along with its trees.
trees = dtk.read(flags.corpus)
columns = [name for name in trees.columns if name not in ("file", "line")]
if flags.label_column not in columns:
    parser.error(f"--label-column must name a column of classes; the corpus has {columns}")
labels = trees.columns[flags.label_column]
for label, line in zip(labels, trees.columns["line"], strict=True):
    if label in (None, ""):
        parser.error(f"{flags.corpus}, line {line}: the row has no class")
counts = Counter(labels)
print("Rows in each class:", dict(counts))
if min(counts.values()) < 4:
    parser.error("each class needs at least four rows, so that a quarter can be held out")

# The vectors are ordinary features for scikit-learn. Keep a quarter of the rows for testing.
encoder = dtk.SparseEncoder(dim=2**18, normalize=True)
vectors = encoder.encode(trees)
rows, answers = np.arange(len(trees)), np.array(labels)
train, test = train_test_split(rows, test_size=0.25, stratify=answers, random_state=0)
svm = LinearSVC(C=10, max_iter=10_000, random_state=0).fit(vectors[train], answers[train])
guess = DummyClassifier().fit(vectors[train], answers[train])
print(f"Accuracy on {len(test):,} held-out rows: {svm.score(vectors[test], answers[test]):.1%}")
print(f"Always guessing the commonest class: {guess.score(vectors[test], answers[test]):.1%}")

# Each class has a row of weights. For two classes, scikit-learn keeps only the second class's.
weights = svm.coef_ if len(svm.classes_) > 2 else np.vstack([-svm.coef_, svm.coef_])

# Take the held-out row that the SVM is surest of, and the class that it predicts there.
row = test[(vectors[test] @ weights.T).max(axis=1).argmax()]
predicted = svm.predict(vectors[[row]])[0]
direction = weights[list(svm.classes_).index(predicted)]

# The class's score is a dot product with its weights, and dtk.heat splits it among the fragments.
heat = dtk.heat(encoder, trees[row], direction)
print(f"\n{' '.join(trees[row].words)}\nis predicted as {predicted}, and labelled {labels[row]}.")
print(f"The fragments that count most for or against {predicted}:")
for fragment in heat.fragments(top=5):
    print(f"  {fragment.score:+.3f}  {fragment.brackets}")

flags.output.mkdir(parents=True, exist_ok=True)
(flags.output / "heat.html").write_text(heat.to_html(), encoding="utf-8")
print(f"\nOpen {flags.output / 'heat.html'} in a browser to see this as a heat tree.")
