"""Tutorial 3: find the sentences that are built like a query, and compare groups of sentences."""

import argparse
from pathlib import Path

import dtk

SAMPLE = Path(dtk.__file__).parent / "data" / "sample.tsv"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", nargs="?", default=SAMPLE, help="a file or a folder of trees")
parser.add_argument("--query", help="a tree in brackets (default: the corpus's first tree)")
parser.add_argument("--split-by", help="the column that names the groups, or `file`")
parser.add_argument("--split-pattern", help="a regular expression that picks a part of that name")
parser.add_argument("-o", "--output", type=Path, default="tutorial-output", help="a folder")
flags = parser.parse_args()

trees = dtk.read(flags.corpus)
query = dtk.Tree.parse(flags.query) if flags.query else trees[0]

# This setting was the best at finding the same construction: small fragments, and rare ones first.
# A score is 1 for an equal tree, and 0 for nothing in common.
index = dtk.Index(trees, kernel="paper", weighting="idf")
print(f"Sentences that are built like: {' '.join(query.words)}")
for hit in index.hits(query, k=4, top=1):
    print(f"  {hit.score:.3f}  {hit.sentence}")
    for fragment in hit.fragments:
        print(f"         shares {fragment}")

# Now compare groups of sentences: by a column if there is one, and otherwise the corpus's halves.
split_by = flags.split_by or ("label" if "label" in trees.columns else None)
middle = len(trees) // 2
corpora = trees if split_by else {"first half": trees[:middle], "second half": trees[middle:]}
comparison = dtk.compare(
    corpora, split_by=split_by, split_pattern=flags.split_pattern, top=3, drop_words=True
)

# The summary says how varied each group is, how alike they are, and which constructions mark each.
print(f"\n{comparison}")

flags.output.mkdir(parents=True, exist_ok=True)
(flags.output / "comparison.html").write_text(comparison.to_html(), encoding="utf-8")
print(f"\nOpen {flags.output / 'comparison.html'} in a browser to see the constructions as trees.")
