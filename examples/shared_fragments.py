"""Two trees, how similar they are, and the fragments that make them so. `make demo` runs this."""

import dtk

TREES = [
    "(S (NP (DT The) (NN chef)) (VP (VBZ cooks) (NP (DT the) (NN soup))))",
    "(S (NP (DT The) (NN cat)) (VP (VBZ eats) (NP (DT the) (NN soup))))",
]

encoder = dtk.SparseEncoder(normalize=True)
a, b = encoder.encode(TREES)
print("Two trees:", *TREES, sep="\n  ")
print(f"\nThe dot product of their vectors: {a @ b:.3f}")
print(f"The exact tree kernel:            {dtk.tree_kernel(TREES, normalize=True)[0, 1]:.3f}")

first, second = ({x.brackets: x.weight for x in encoder.fragments(tree)} for tree in TREES)
parts = {brackets: first[brackets] * second[brackets] for brackets in first if brackets in second}
print(f"\nIt is a sum over the {len(parts)} fragments that they share:")
for brackets in sorted(parts, key=parts.__getitem__, reverse=True):
    print(f"  {parts[brackets]:.3f}  {brackets}")
