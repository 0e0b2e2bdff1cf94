"""The types of what dtk's functions return, for annotations and for pickles.

You do not make these yourself. The names in `__all__` are the public interface.
"""

from dtk.comparison.compare import Comparison
from dtk.comparison.findings import Construction, Example, Summary
from dtk.encoding.sparse import ListedFragment
from dtk.explain.fragments import Fragment
from dtk.search.index import Hit
from dtk.store.shards import ShardedArray
from dtk.store.sparse_shards import SparseShards
from dtk.words.vectors import WordVectors

__all__ = [
    "Comparison",
    "Construction",
    "Example",
    "Fragment",
    "Hit",
    "ListedFragment",
    "ShardedArray",
    "SparseShards",
    "Summary",
    "WordVectors",
]
