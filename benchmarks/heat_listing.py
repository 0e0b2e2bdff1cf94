"""Time `Heat.fragments()` against `dtk.heat`, or count what its early stop misses.

The direction is a logistic regression's, trained on the table. The rows that are explained are held
out: texts of ten sentences, and the first sentences of other texts.
"""

import argparse
import time

import numpy as np
from sklearn.linear_model import LogisticRegression

import dtk
from benchmarks import contenders

SENTENCES = 10
TRAINING_ROWS = 500
SEARCHED_FULLY = 2000  # with a `top` as large as `candidates`, the search never stops early


def timing(encoder, trees, direction) -> str:
    """Each tree is seen once, so that no cache has its words from an earlier round."""
    dtk.heat(encoder, "(S (A a) (B b))", direction).fragments()  # loads libraries and plans FFTs
    seconds = np.zeros(2)
    for tree in trees:
        start = time.perf_counter()
        heat = dtk.heat(encoder, tree, direction)
        middle = time.perf_counter()
        heat.fragments()
        seconds += middle - start, time.perf_counter() - middle
    heating, listing = 1000 * seconds / len(trees)
    return f"heat {heating:.2f} ms, list {listing:.2f} ms, {listing / heating:.1f} times"


def recall(encoder, trees, direction) -> str:
    found = []
    for tree in trees:
        heat = dtk.heat(encoder, tree, direction)
        names = {fragment.brackets for fragment in heat.fragments()}
        found += [best.brackets in names for best in heat.fragments(SEARCHED_FULLY)[:10]]
    return f"{sum(found):,} of the {len(found):,} top fragments"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="parsed texts of two classes, with a column `label`")
    parser.add_argument("--kernel", default="kermit")
    parser.add_argument("--texts", type=int, default=40)
    parser.add_argument("--recall", action="store_true", help="count misses, in place of timing")
    flags = parser.parse_args()
    rows = dtk.read(flags.table, combine="join")
    training = rows[:TRAINING_ROWS]
    texts = [x for x in rows[TRAINING_ROWS:] if x.label == "S" and len(x.children) == SENTENCES]
    texts = texts[: flags.texts]
    sentences = [x.children[0] for x in rows[TRAINING_ROWS:] if x.label == "S" and x not in texts]
    sentences = sentences[: 3 * flags.texts]
    print(f"{len(sentences)} sentences, {len(texts)} texts; {contenders.machine()}")
    measure = recall if flags.recall else timing
    shared = {"kernel": flags.kernel, "normalize": True, "threads": 1}
    encoders = {
        "convolution": dtk.Encoder(method="convolution", **shared),
        "spectral": dtk.Encoder(method="spectral", **shared),
        "sparse": dtk.SparseEncoder(**shared),
    }
    for name, encoder in encoders.items():
        model = LogisticRegression(C=10, solver="liblinear", dual=True, random_state=0)
        model.fit(encoder.encode(training), training.columns["label"])
        for unit, trees in (("sentences", sentences), ("texts", texts)):
            print(f"{name}, {unit}: {measure(encoder, trees, model.coef_)}")


if __name__ == "__main__":
    main()
