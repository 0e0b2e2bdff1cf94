"""Names for the arrays that cross into the core."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Rows = NDArray[np.int64]
# Supplied vectors, and the row of them for each label or node: -1 where there is none.
Table = tuple[Floats, Rows]
