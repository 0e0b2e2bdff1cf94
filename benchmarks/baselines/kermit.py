"""The kerMIT package, for those who have it on their path."""

from collections.abc import Sequence

import numpy as np
from kerMIT.dtk import DT
from kerMIT.tree import Tree

from dtk.base.arrays import Floats


def encode(texts: Sequence[str], dim: int, decay: float) -> Floats:
    encoder = DT(LAMBDA=decay, dimension=dim)
    return np.array([encoder.dt(Tree(string=text)) for text in texts])
