"""Tutorial 6: find near-duplicates, check a split for leaks, and keep one row of each kind."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np

import dtk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", nargs="?", type=Path, help="a file of trees (default: dtk's source)")
parser.add_argument("--code", action="store_true", help="the corpus is a folder of source code")
parser.add_argument("--threshold", type=float, help="the lowest score of a pair, up to 1")
parser.add_argument("-o", "--output", type=Path, default="tutorial-output", help="a folder")
flags = parser.parse_args()
corpus, is_code = flags.corpus or Path(dtk.__file__).parent, flags.code or not flags.corpus
if corpus.is_dir() and not is_code:
    parser.error("give one file of trees, or add --code; `dtk duplicates` takes any folder")

# Code gives a row for each function. Tiny ones are left out, as they are all alike.
trees = dtk.read(corpus, format="code" if is_code else None)
files, lines = trees.columns["file"], trees.columns["line"]

# This finds every pair that reaches the threshold. In code, the names of variables do not count.
found = dtk.duplicates(trees, flags.threshold)
print(f"Pairs among {len(trees):,} rows that reach {found.threshold}: {found.pair_count:,}")

# A row is dropped only for a row that is kept, which is its match.
dropped = np.flatnonzero(~found.keep)
for row in dropped[:5]:
    match, score = found.matches[row], found.match_scores[row]
    print(f"  {score:.3f}  {files[row]}:{lines[row]} is like {files[match]}:{lines[match]}")
print(f"Keeping {len(trees[found.keep]):,} rows, and dropping {len(dropped):,}")


def leaks(is_test: np.ndarray) -> int:
    """Counts the training rows that have a near-duplicate among the test rows."""
    train, test = trees[~is_test], trees[is_test]
    return int(np.count_nonzero(~dtk.duplicates(train, found.threshold, against=test).keep))


# A split by rows puts copies on both sides, which flatters a model. A split by groups does not.
print(f"Leaks in a split by rows: {leaks(np.arange(len(trees)) % 2 == 0):,}")
print(f"Leaks in a split by groups: {leaks(found.groups % 2 == 0):,}\n", flush=True)

# The command does the same from files. It marks what each group shares, and copies the kept rows.
report, kept = flags.output / "duplicates.html", "kept.jsonl" if is_code else f"kept-{corpus.name}"
command = [sys.executable, "-m", "dtk", "duplicates", corpus, "--threshold", found.threshold]
command += ["--format", "code"] if is_code else []
command += ["-o", report, "--kept", flags.output / kept, "--overwrite"]
subprocess.run(list(map(str, command)), check=True)
print(f"\nOpen {report} in a browser to see the groups side by side.")
