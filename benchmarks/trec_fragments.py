"""A linear SVM on TREC's questions: `FragmentVectorizer` beside TF-IDF of word n-grams.

Every choice is made by five-fold cross-validation on the training set.
"""

import argparse
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from benchmarks.trec import split
from dtk.sklearn import FragmentVectorizer
from dtk.trees.forests import words_of

SHARED_GRID = {"svm__C": [0.3, 1, 3, 10], "x__min_df": [1, 2], "x__use_idf": [True, False]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has train.tsv and test.tsv, the class first")
    folder = parser.parse_args().folder
    train, train_classes = split(folder / "train.tsv")
    test, test_classes = split(folder / "test.tsv")
    texts = [words_of(trees._forest) for trees in (train, test)]
    n_grams = {"x__ngram_range": [(1, 1), (1, 2), (1, 3)], "x__lowercase": [True, False]}
    for vectorizer, grid, (seen, unseen) in (
        (FragmentVectorizer(), {"x__decay": [0.2, 0.4, 0.6]}, (train, test)),
        (TfidfVectorizer(token_pattern=r"\S+"), n_grams, texts),
    ):
        search = GridSearchCV(
            Pipeline([("x", vectorizer), ("svm", LinearSVC(random_state=0, max_iter=5000))]),
            SHARED_GRID | grid,
            cv=StratifiedKFold(5, shuffle=True, random_state=0),
            n_jobs=-1,
        ).fit(seen, train_classes)
        print(
            f"{type(vectorizer).__name__}: folds {100 * search.best_score_:.1f}, "
            f"test {100 * search.score(unseen, test_classes):.1f}, with {search.best_params_}"
        )


if __name__ == "__main__":
    main()
