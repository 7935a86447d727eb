"""What searches return."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MISSING = int(np.iinfo(np.intp).max)
"""The index in a slot that has no neighbour. Indexing an array with it raises."""


class Neighbors(NamedTuple):
    """The k nearest rows of each query, nearest first. Both arrays have shape (queries, k)."""

    distances: NDArray[np.float64]
    indices: NDArray[np.intp]


class Hits(NamedTuple):
    """The rows within a radius. Those of query ``i`` are at ``offsets[i]:offsets[i + 1]``."""

    offsets: NDArray[np.intp]
    indices: NDArray[np.intp]
    distances: NDArray[np.float64]
