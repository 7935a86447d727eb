"""What searches return."""

import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MISSING = int(np.iinfo(np.intp).max)
"""The index in a slot that has no neighbour. Indexing an array with it raises."""


class Neighbors(NamedTuple):
    """The k nearest rows of each query, nearest first. Both arrays have shape (queries, k)."""

    distances: NDArray[np.float64]
    indices: NDArray[np.intp]


class Edges(NamedTuple):
    """Pairs of rows ``i < j``, of shape (edges, 2), in the order of (distance, i, j)."""

    pairs: NDArray[np.intp]
    distances: NDArray[np.float64]


class Hits(NamedTuple):
    """The rows within a radius. Those of query ``i`` are at ``offsets[i]:offsets[i + 1]``.

    It is a tuple of three arrays, so ``hits[0]`` is the offsets. `of` gives one query's hits.

    Examples
    --------
    >>> import knnfast
    >>> hits = knnfast.Index([[0], [2], [4]]).radius([[0], [3]], 1)
    >>> hits.of(1).indices.tolist(), hits.counts.tolist()
    ([1, 2], [1, 2])
    >>> hits.to_sparse(3).toarray().tolist()
    [[0.0, 0.0, 0.0], [0.0, 1.0, 1.0]]
    """

    offsets: NDArray[np.intp]
    indices: NDArray[np.intp]
    distances: NDArray[np.float64]

    @property
    def counts(self) -> NDArray[np.intp]:
        """The number of hits of each query."""
        return np.diff(self.offsets)

    def of(self, query: int) -> Neighbors:
        """One query's distances and rows, as views. A negative number counts from the end."""
        query, queries = operator.index(query), len(self.offsets) - 1
        if not -queries <= query < queries:
            raise IndexError(f"there is no query {query} among {queries}")
        own = slice(self.offsets[query % queries], self.offsets[query % queries + 1])
        return Neighbors(self.distances[own], self.indices[own])

    def to_sparse(self, rows: int, *, distances: bool = True) -> Any:
        """The graph as a ``scipy.sparse.csr_array`` of shape (queries, rows), with its own arrays.

        Parameters
        ----------
        rows : int
            The number of rows that were searched: the index's ``rows_issued``.
        distances : bool
            Whether an entry is the distance, which is stored even if it is 0, or else 1.
        """
        from scipy.sparse import csr_array

        if len(self.indices) and (highest := self.indices.max()) >= rows:
            raise ValueError(f"rows is {rows}, but the hits include row {highest}")
        values = self.distances if distances else np.ones(len(self.indices))
        # SciPy sorts in place, which would reorder these hits if it shared their arrays.
        shape = len(self.offsets) - 1, rows
        return csr_array((values, self.indices, self.offsets), shape, copy=True)
