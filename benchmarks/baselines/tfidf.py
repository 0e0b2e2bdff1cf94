"""A linear SVM over TF-IDF of raw text, as scikit-learn's users tune it.

As a command, it tunes one on a TSV file with no header and fits it on all the rows.
"""

import argparse
import csv
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

COSTS = [0.1, 0.3, 1, 3, 10]
_LENGTHS = [{"ngram_range": (1, 1)}, {"ngram_range": (1, 2)}]
_TOKENS = [{}, {"token_pattern": r"\w+|[^\w\s]"}]  # the default drops marks and single letters
_COUNTS = [{}, {"sublinear_tf": True}, {"binary": True}]


def settings() -> Iterator[dict[str, Any]]:
    return (a | b | c for a, b, c in itertools.product(_LENGTHS, _TOKENS, _COUNTS))


def best_accuracy(texts: Sequence[str], labels: Sequence[str], splits: Sequence[Any]) -> float:
    """Of the best of 60 settings. It is chosen on these very splits, which flatters it."""
    all_texts, answers, best = np.array(texts, object), np.array(labels), 0
    for setting in settings():
        right = np.zeros(len(COSTS), int)
        for known, held in splits:
            vectorizer = TfidfVectorizer(**setting)
            rows = vectorizer.fit_transform(all_texts[known])
            held_rows = vectorizer.transform(all_texts[held])
            for index, cost in enumerate(COSTS):
                svm = LinearSVC(C=cost, random_state=0).fit(rows, answers[known])
                right[index] += (svm.predict(held_rows) == answers[held]).sum()
        best = max(best, right.max())
    return 100 * best / sum(len(held) for _, held in splits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("label_column", type=int)
    parser.add_argument("text_column", type=int)
    flags = parser.parse_args()
    with open(flags.table, encoding="utf-8") as file:
        table = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    rows = vectorizer.fit_transform(row[flags.text_column] for row in table)
    search = GridSearchCV(LinearSVC(), {"C": COSTS})
    print(search.fit(rows, [row[flags.label_column] for row in table]).best_score_)


if __name__ == "__main__":
    main()
