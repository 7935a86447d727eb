"""The public index: it checks arguments once and hands the search to its engine."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast import _queries
from knnfast._checks import (
    Points,
    as_choice,
    as_count,
    as_floats,
    as_mask,
    as_points,
    as_queries,
    as_radii,
)
from knnfast._core.tree import SPLIT_RULES
from knnfast._engines import ALGORITHMS, build_engine
from knnfast._metrics import check_domain, resolve_metric, with_periods
from knnfast._results import Hits, Neighbors
from knnfast._threads import check_workers


class Index:
    """Points prepared for exact searches. The index keeps its own copy of them.

    Parameters
    ----------
    data : array_like, shape (n, dims)
        Finite real numbers, a row for each point. There may be no rows.
    metric : str, optional
        "euclidean" (the default), "sqeuclidean", "manhattan" (or "cityblock"), "chebyshev",
        "minkowski", "cosine", or "haversine" (latitude and longitude in radians).
    p : float, optional
        The Minkowski exponent, above 0. Given alone, it selects "minkowski".
    algorithm : {"auto", "kd_tree", "brute"}
        This, ``split``, ``leaf_size`` and ``workers`` change the speed and never the answer.
    split : {"spread", "variance", "cycle"}
        How the tree picks the axis to split: widest, most varied, or each in turn.
    leaf_size : int, optional
        Points in a leaf of the tree, rounded up to a multiple of 16.
    boxsize : float or array_like, optional
        The period of each axis, or 0 for an open axis. Points are wrapped into the box.
    workers : int, optional
        Threads for the build, and the default for searches. -1 means all CPUs. None means
        ``KNNFAST_NUM_THREADS``, else ``OMP_NUM_THREADS``, else all CPUs.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> distances, indices = index.knn([3, 0], k=2)
    >>> distances.tolist(), indices.tolist()
    ([3.0, 4.0], [0, 1])
    """

    def __init__(
        self,
        data: ArrayLike,
        metric: str | None = None,
        p: float | None = None,
        algorithm: str = "auto",
        split: str = "spread",
        leaf_size: int | None = None,
        boxsize: ArrayLike | None = None,
        workers: int | None = None,
    ) -> None:
        measure = resolve_metric(metric, p)
        as_choice(algorithm, "algorithm", ALGORITHMS)
        as_choice(split, "split", SPLIT_RULES)
        leaf_size = None if leaf_size is None else as_count(leaf_size, "leaf_size")
        self._workers = check_workers(workers)
        points = as_points(data, "data")
        self._dims: int = points.shape[1]
        self._measure = with_periods(measure, boxsize, self._dims)
        check_domain(points, measure, "data")
        self._engine = build_engine(points, self._measure, algorithm, split, leaf_size, workers)

    def __len__(self) -> int:
        return len(self._engine)

    def __repr__(self) -> str:
        return (
            f"<knnfast.Index of {len(self):,} points in {self.dims} dimensions, "
            f"metric={self.metric!r}, algorithm={self.algorithm!r}>"
        )

    @property
    def dims(self) -> int:
        """The number of columns."""
        return self._dims

    @property
    def metric(self) -> str:
        """The metric's name."""
        return self._measure.name

    @property
    def p(self) -> float:
        """The metric's Minkowski exponent."""
        return self._measure.p

    @property
    def algorithm(self) -> str:
        """The engine in use: "kd_tree" or "brute"."""
        return self._engine.algorithm

    def knn(
        self,
        queries: ArrayLike | None = None,
        k: int = 1,
        max_distance: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        workers: int | None = None,
    ) -> Neighbors:
        """Find the k nearest rows to each query. Equal distances go to the lower row.

        Parameters
        ----------
        queries : array_like, shape (m, dims) or (dims,), optional
            Without them, each row is a query and is left out of its own answer.
        k : int
            At most the number of points.
        max_distance : float or array_like of shape (m,), optional
            Leave out rows farther than this.
        mask : array_like of bool, optional
            True for each row that may be found.
        workers : int, optional
            Threads, in place of the index's own setting.

        Returns
        -------
        Neighbors
            ``distances`` and ``indices`` of shape (m, k), or (k,) for a 1-D query. A slot that
            ``max_distance`` or ``mask`` leaves empty holds infinity and ``knnfast.MISSING``.

        Examples
        --------
        >>> Index([[0], [1], [5]]).knn(k=1).indices.tolist()
        [[1], [0], [1]]
        """
        workers = self._threads(workers)
        if max_distance is None and mask is None:
            few = self._engine.nearest_to_few(self._measure, queries, k)
            if few is not None:
                return tuple.__new__(Neighbors, few)  # half the time of Neighbors(*few)
        points, single, count = self._check_queries(queries)
        k = as_count(k, "k")
        if k > len(self) - (points is None):
            others = " and a row is not its own neighbour" if points is None else ""
            raise ValueError(f"k is {k}, but there are only {len(self)} points{others}")
        radii = math.inf if max_distance is None else as_radii(max_distance, "max_distance", count)
        found = _queries.nearest(
            self._engine, self._measure, points, k, radii, self._mask(mask), workers
        )
        return Neighbors(found.distances[0], found.indices[0]) if single else found

    def radius(
        self,
        queries: ArrayLike | None,
        r: ArrayLike,
        *,
        order: str = "distance",
        mask: ArrayLike | None = None,
        workers: int | None = None,
    ) -> Hits:
        """Find the rows at most ``r`` from each query.

        Parameters
        ----------
        queries, mask, workers
            As in `knn`.
        r : float or array_like of shape (m,)
            One radius, or one for each query.
        order : {"distance", "row"}
            How each query's hits are sorted.

        Returns
        -------
        Hits
            Flat ``indices`` and ``distances``. Query i's are at ``offsets[i]:offsets[i + 1]``.

        Examples
        --------
        >>> hits = Index([[0], [2], [4]]).radius([[0], [3]], 1)
        >>> hits.offsets.tolist(), hits.indices.tolist()
        ([0, 1, 3], [0, 1, 2])
        """
        points, _, count = self._check_queries(queries)
        by_row = as_choice(order, "order", ("distance", "row")) == "row"
        radii, searched = as_radii(r, "r", count), self._mask(mask)
        return _queries.within(
            self._engine, self._measure, points, radii, searched, self._threads(workers), by_row
        )

    def count(
        self,
        queries: ArrayLike | None,
        r: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        workers: int | None = None,
    ) -> NDArray[np.intp]:
        """Count the rows that `radius` would find. A 1-D query gives a scalar.

        Examples
        --------
        >>> Index([[0], [2], [4]]).count([[0], [3]], 1).tolist()
        [1, 2]
        """
        points, single, count = self._check_queries(queries)
        radii, searched = as_radii(r, "r", count), self._mask(mask)
        counts = _queries.count(
            self._engine, self._measure, points, radii, searched, self._threads(workers)
        )
        return counts[0] if single else counts

    def pairs(
        self, r: float, *, mask: ArrayLike | None = None, workers: int | None = None
    ) -> NDArray[np.intp]:
        """List the pairs of rows ``i < j`` that are at most ``r`` apart, sorted, as (n, 2).

        Examples
        --------
        >>> Index([[0], [2], [4]]).pairs(2).tolist()
        [[0, 1], [1, 2]]
        """
        if np.ndim(r):
            raise ValueError(f"r must be one number, but has shape {np.shape(r)}")
        radius, searched = float(as_radii(r, "r", 1)), self._mask(mask)
        return _queries.pairs(self._engine, self._measure, radius, searched, self._threads(workers))

    def box(
        self, low: ArrayLike, high: ArrayLike, *, mask: ArrayLike | None = None
    ) -> NDArray[np.intp]:
        """List the rows inside an axis-aligned box, ascending. Edges count, and may be infinite.

        Examples
        --------
        >>> Index([[0, 0], [1, 2], [1, 3]]).box([0, 1], [1, 2]).tolist()
        [1]
        """
        if self._measure.periods is not None:
            raise ValueError("box is not defined on a periodic index, where a box could wrap")
        lows = as_floats(low, "low", self.dims, "column")
        highs = as_floats(high, "high", self.dims, "column")
        if (lows > highs).any():
            raise ValueError(f"low is above high in column {np.argmax(lows > highs)}")
        return _queries.box(self._engine, lows, highs, self._mask(mask))

    def _check_queries(self, queries: ArrayLike | None) -> tuple[Points | None, bool, int]:
        """The queries, whether they were one 1-D point, and how many there are."""
        if queries is None:
            return None, False, len(self)
        points, single = as_queries(queries, self._dims)
        check_domain(points, self._measure, "queries")
        return points, single, len(points)

    def _mask(self, mask: ArrayLike | None) -> NDArray[np.bool_] | None:
        return None if mask is None else as_mask(mask, len(self))

    def _threads(self, workers: int | None) -> int | None:
        return self._workers if workers is None else check_workers(workers)
