"""Tutorial 1: read a treebank, turn its trees into vectors, check them and save them."""

import argparse
from pathlib import Path

import numpy as np
import scipy.sparse

import dtk

SAMPLE = Path(dtk.__file__).parent / "data" / "sample.tsv"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", nargs="?", default=SAMPLE, help="a file or a folder of trees")
parser.add_argument("-o", "--output", type=Path, default="tutorial-output", help="a folder")
flags = parser.parse_args()

# Read the trees. dtk detects the format: brackets, CoNLL-U, a table with a column of trees...
trees = dtk.read(flags.corpus)
print(f"Read {len(trees):,} trees. The first is:\n  {trees[0]}")

# An encoder has nothing to learn. With normalize=True, a dot product of two vectors is a cosine.
sparse_encoder = dtk.SparseEncoder(normalize=True)
sparse = sparse_encoder.encode(trees)
print(f"\nA sparse vector stores {sparse.nnz / len(trees):.0f} numbers on average.")

# Each of those numbers is the weight of one fragment of the tree.
print("The heaviest fragments of the first tree are:")
for fragment in sparse_encoder.fragments(trees[0])[:5]:
    print(f"  {fragment.weight:.3f}  {fragment.brackets}")

# A dense vector mixes all the fragments into a fixed length, which suits a neural network.
# Encode only a few trees here, since each takes 16 KB.
few = trees[:200]
dense = dtk.Encoder(dim=4000, normalize=True).encode(few)

# Both kinds of vector estimate the tree kernel, which dtk can also compute exactly.
exact = dtk.tree_kernel(few, normalize=True)
few_sparse = sparse[: len(few)]
estimates = {"sparse": (few_sparse @ few_sparse.T).toarray(), "dense": dense @ dense.T}
print(f"\nThe mean error of a cosine, over all pairs of the first {len(few)} trees:")
for name, cosines in estimates.items():
    print(f"  {name:6}  {np.abs(cosines - exact).mean():.4f}")

# Row i belongs to tree i. For a corpus that does not fit in memory, use the command `dtk encode`.
flags.output.mkdir(parents=True, exist_ok=True)
scipy.sparse.save_npz(flags.output / "vectors.npz", sparse)
print(f"\nSaved the sparse vectors in {flags.output / 'vectors.npz'}")
