"""The types of what dtk's functions return, for annotations and for pickles.

You do not make these yourself. The names in `__all__` are the public interface.
"""

from dtk.apps.comparison.constructions import Construction, Example
from dtk.apps.comparison.report import Comparison, Summary
from dtk.apps.duplicates.join import Duplicates
from dtk.apps.explain.fragments import Fragment
from dtk.apps.search.index import Hit
from dtk.encoding.sparse import ListedFragment
from dtk.storage.loading import ShardedArray, SparseShards
from dtk.words.vectors import WordVectors

__all__ = [
    "Comparison",
    "Construction",
    "Duplicates",
    "Example",
    "Fragment",
    "Hit",
    "ListedFragment",
    "ShardedArray",
    "SparseShards",
    "Summary",
    "WordVectors",
]
