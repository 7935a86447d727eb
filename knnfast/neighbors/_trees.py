"""scikit-learn's two trees."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import neighbors

from knnfast._base.checks import as_choice, as_count, as_floats, as_radii
from knnfast._base.kernels import SHAPES, Kernel
from knnfast._base.lenient import TimeUnits, as_rounded_data, as_rounded_queries, count_spans
from knnfast._index import Index
from knnfast._parts.density import Density
from knnfast.neighbors._conventions import count_within, find_within, index_options, split_by_query
from knnfast.neighbors._correlation import count_pairs_within


class Tree:
    """An `Index` behind the query methods that scikit-learn's trees share."""

    valid_metrics: ClassVar[list[str]]
    _original: ClassVar[Any]
    _time_units: TimeUnits | None = None
    sample_weight: NDArray[np.float64] | None = None

    def __init__(
        self,
        X: ArrayLike,
        leaf_size: int = 40,
        metric: Any = "minkowski",
        sample_weight: ArrayLike | None = None,
        **kwargs: Any,
    ) -> None:
        as_count(leaf_size, "leaf_size")
        options = index_options(metric, kwargs) if metric in self.valid_metrics else None
        self._index: Index | None = None
        points, self._time_units = as_rounded_data(X, "X")
        if sample_weight is not None:
            self.sample_weight = as_floats(sample_weight, "sample_weight", len(points), "row")
        if options is None:
            self._fallback = self._original(points, leaf_size, metric, sample_weight, **kwargs)
        else:
            self._index = Index(points, **options)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("data", "_density")
        }

    @property
    def backend_(self) -> str:
        """Who searches: "knnfast" or "sklearn"."""
        return "sklearn" if self._index is None else "knnfast"

    @cached_property
    def data(self) -> NDArray[np.float64]:
        """The points, as a read-only array."""
        holder = self._fallback if self._index is None else self._index
        points = np.asarray(holder.data, np.float64).view()
        points.flags.writeable = False
        return points

    @property
    def sum_weight(self) -> float:
        """The total weight of the points."""
        return float(len(self.data) if self.sample_weight is None else self.sample_weight.sum())

    @cached_property
    def _density(self) -> Density:
        assert self._index is not None
        weights = self.sample_weight
        if weights is not None and not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError("sample_weight must be finite and not negative for a density")
        return Density(self._index.data, self._index._store.settings.metric, weights)

    def query(
        self,
        X: ArrayLike,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """Find the distances and rows, or the rows alone, of each point's k nearest neighbours.

        The results are always sorted, and the strategy options have no effect.
        """
        queries = self._as_batch(X)
        if self._index is None:
            options = (return_distance, dualtree, breadth_first, sort_results)
            return self._fallback.query(queries, k, *options)
        distances, rows = self._index.knn(queries, k)
        return (distances, rows) if return_distance else rows

    def query_radius(
        self,
        X: ArrayLike,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Find the rows, the rows and distances, or the number of rows within ``r`` of each point.

        ``r`` is one radius or one for each point. Without ``sort_results``, rows are ascending.
        """
        queries, r = self._as_batch(X), count_spans(r, "r", self._time_units)
        if self._index is None:
            options = (return_distance, count_only, sort_results)
            return self._fallback.query_radius(queries, r, *options)
        if count_only and return_distance:
            raise ValueError("count_only returns no distances; drop it or return_distance")
        if sort_results and not return_distance:
            raise ValueError("sort_results needs return_distance=True")
        if count_only:
            return count_within(self._index, queries, r)
        found = find_within(self._index, queries, r, return_distance, sort_results)
        rows = split_by_query(found.indices, found.offsets)
        return (rows, split_by_query(found.distances, found.offsets)) if return_distance else rows

    def kernel_density(
        self,
        X: ArrayLike,
        h: float,
        kernel: str = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> Any:
        """Add up a kernel of bandwidth ``h`` on each point, to within ``atol + rtol * result``.

        The sum is not divided by the number of points. ``breadth_first`` has no effect.
        """
        queries = as_rounded_queries(X, "X", self._time_units)
        if self._index is None:
            options = (kernel, atol, rtol, breadth_first, return_log)
            return self._fallback.kernel_density(queries, h, *options)
        if not 0 < (bandwidth := float(count_spans(h, "h", self._time_units))) < np.inf:
            raise ValueError(f"h must be above 0 and finite, but is {h}")
        asked = Kernel(
            shape=as_choice(kernel, "kernel", tuple(SHAPES)),
            bandwidth=bandwidth,
            absolute=float(as_radii(atol, "atol", 1)),
            relative=float(as_radii(rtol, "rtol", 1)),
        )
        flat = queries.reshape(-1, queries.shape[-1]) if queries.ndim > 2 else queries
        _, search, _ = self._index._search(flat, np.inf, None, None)
        logarithms = self._density.logarithms(search, asked).reshape(queries.shape[:-1])
        return logarithms if return_log else np.exp(logarithms)

    def two_point_correlation(self, X: ArrayLike, r: ArrayLike, dualtree: bool = False) -> Any:
        """Count the pairs of a point of ``X`` and a point of the tree within each radius in ``r``.

        ``dualtree`` has no effect.
        """
        queries, radii = self._as_batch(X), np.atleast_1d(count_spans(r, "r", self._time_units))
        if self._index is None:
            ascending = self._fallback.two_point_correlation(queries, radii, dualtree)
            return ascending[np.searchsorted(np.sort(radii), radii)]
        return count_pairs_within(self._index, queries, radii)

    def _as_batch(self, X: ArrayLike) -> NDArray[Any]:
        array = as_rounded_queries(X, "X", self._time_units)
        if array.ndim != 2:
            raise ValueError(
                f"X must be 2-D, not of shape {array.shape}; pass one point as [point]"
            )
        return array


class KDTree(Tree):
    """`sklearn.neighbors.KDTree`, searching with knnfast. ``leaf_size`` has no effect.

    Examples
    --------
    >>> KDTree([[0, 0], [3, 4], [9, 9]]).query([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    _original = neighbors.KDTree
    valid_metrics = neighbors.KDTree.valid_metrics


class BallTree(Tree):
    """`sklearn.neighbors.BallTree`, searching with knnfast.

    A callable metric runs on scikit-learn's tree, as ``backend_`` tells.

    Examples
    --------
    >>> import numpy as np
    >>> london, paris, rome = np.radians([[51.51, -0.13], [48.86, 2.35], [41.90, 12.50]])
    >>> tree = BallTree([paris, rome], metric="haversine")
    >>> tree.query_radius([london], r=500 / 6371)[0]
    array([0])
    """

    _original = neighbors.BallTree
    valid_metrics = neighbors.BallTree.valid_metrics
