"""A drop-in for ``pykdtree.kdtree``, which it does not need. docs/patching.md has the details."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._index import Index
from knnfast._parts.nearest import room_for_neighbors
from knnfast._results import MISSING, Neighbors

__all__ = ["KDTree"]


class KDTree:
    """An index of points with the interface of ``pykdtree.kdtree.KDTree``.

    Parameters
    ----------
    data_pts : array_like, shape (n, ndim) or (n,)
        float32 stays so, and all else becomes float64. Rows with NaN or infinity are never found.
    leafsize : int
        Accepted, and without effect.

    Examples
    --------
    >>> KDTree(np.array([[0, 0], [3, 4]])).query(np.array([[3, 3]]), k=2, sqr_dists=True)
    (array([[ 1., 18.]]), array([[1, 0]], dtype=uint32))
    """

    __slots__ = ("_indexes", "_points", "_rows", "data", "data_pts", "leafsize", "n", "ndim")

    def __init__(self, data_pts: ArrayLike, leafsize: int = 16) -> None:
        if leafsize < 1:
            raise ValueError("leafsize must be greater than zero")
        points = _as_matrix(data_pts)
        if points.ndim != 2:
            raise ValueError("data_pts array should have exactly 2 dimensions")
        if not points.size:
            raise ValueError("data_pts should be non-empty")
        points = np.ascontiguousarray(points, _precision(points))
        self.n, self.ndim = points.shape
        self.leafsize = leafsize
        self.data = self.data_pts = points.ravel()
        self._rows = _finite_rows(points)
        self._points = points if self._rows is None else points[self._rows]
        self._indexes: dict[str, Index] = {}  # the first query tells which metric is wanted

    def query(
        self,
        query_pts: ArrayLike,
        k: int = 1,
        eps: float = 0,
        distance_upper_bound: float | None = None,
        sqr_dists: bool = False,
        mask: ArrayLike | None = None,
    ) -> tuple[NDArray[Any], NDArray[np.uint32]]:
        """Find the k nearest rows. Equal distances go to the lower row.

        Parameters
        ----------
        query_pts : array_like, shape (m, ndim)
            A query with NaN or infinity finds nothing.
        eps : float
            Accepted. The answer stays exact.
        distance_upper_bound : float, optional
            Find only points strictly nearer than this. It is a distance, whatever ``sqr_dists``.
        sqr_dists : bool
            Give the squares of the distances.
        mask : array_like of bool, optional
            True for each row to leave out.

        Returns
        -------
        distances, indices
            Of shape (m, k), or (m,) if k is 1. With a bound, an empty slot holds infinity and
            ``n``. Without, it holds the largest square (or its root) and the largest uint32.
        """
        if k < 1:
            raise ValueError("Number of neighbours must be greater than zero")
        if eps < 0:
            raise ValueError("eps must be non-negative")
        if distance_upper_bound is not None and distance_upper_bound < 0:
            raise ValueError("distance_upper_bound must be non negative")
        queries, dtype = _as_matrix(query_pts), self.data.dtype
        if queries.ndim != 2 or queries.shape[1] != self.ndim:
            raise ValueError("Data and query points must have same dimensions")
        if dtype == np.float32 and queries.dtype != dtype:
            raise TypeError("Type mismatch. query points must be float32, as the data points are")
        index = self._index("sqeuclidean" if sqr_dists else "euclidean")
        if distance_upper_bound is None and mask is None and self._rows is None:
            try:  # usually no slot is empty, and looking for them would be most of a small call
                distances, indices = index.knn(queries, k)
            except ValueError:
                pass
            else:
                return _shaped(distances.astype(dtype, copy=False), indices.astype(np.uint32))
        queries = np.asarray(queries, _precision(queries))
        found = _nearest(index, queries, int(k), distance_upper_bound, self._shown(mask))

        distances, indices = found.distances.astype(dtype, copy=False), found.indices
        is_empty = indices == MISSING
        if self._rows is not None and len(self._rows):
            indices = self._rows.take(indices, mode="clip")
        rows = indices.astype(np.uint32)
        if distance_upper_bound is None:
            largest = np.finfo(dtype).max
            np.copyto(distances, largest if sqr_dists else np.sqrt(largest), where=is_empty)
        no_row = np.iinfo(np.uint32).max if distance_upper_bound is None else self.n
        np.copyto(rows, np.uint32(no_row), where=is_empty)
        return _shaped(distances, rows)

    def _index(self, metric: str) -> Index:
        if metric not in self._indexes:
            self._indexes[metric] = Index(self._points, metric)
        return self._indexes[metric]

    def _shown(self, mask: ArrayLike | None) -> NDArray[np.bool_] | None:
        if mask is None:
            return None
        shown = ~np.asarray(mask, np.bool_).ravel()
        if len(shown) != self.n:
            raise ValueError("Mask must have the same size as data points")
        return shown if self._rows is None else shown[self._rows]


def _nearest(
    index: Index,
    queries: NDArray[Any],
    k: int,
    bound: float | None,
    shown: NDArray[np.bool_] | None,
) -> Neighbors:
    """As `Index.knn`, but the bound is strict, k may be any, and queries need not be finite."""
    asked, radius = _finite_rows(queries), None
    if bound is not None:
        radius = float(bound) * float(bound) if index.metric == "sqeuclidean" else bound
        radius = math.nextafter(radius, 0)
    filled = 0 if bound == 0 else min(k, len(index))
    if asked is None and filled == k:
        return index.knn(queries, k, radius, shown)
    found = room_for_neighbors(len(queries), k)
    found.distances[:], found.indices[:] = math.inf, MISSING
    if filled:
        slots = slice(None) if asked is None else asked
        some = index.knn(queries[slots], filled, radius, shown)
        found.distances[slots, :filled], found.indices[slots, :filled] = some
    return found


def _shaped(distances: NDArray[Any], rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    return (distances.ravel(), rows.ravel()) if rows.shape[1] == 1 else (distances, rows)


def _as_matrix(values: ArrayLike) -> NDArray[Any]:
    array = np.asarray(values)
    return array[:, None] if array.ndim == 1 else array


def _precision(points: NDArray[Any]) -> type[np.floating]:
    return np.float32 if points.dtype == np.float32 else np.float64


def _finite_rows(points: NDArray[Any]) -> NDArray[np.intp] | None:
    """None if they all are."""
    is_finite = np.isfinite(points)
    return None if is_finite.all() else np.flatnonzero(is_finite.all(axis=1))
