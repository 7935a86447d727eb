"""Scaling of columns, and the search that every prediction starts from."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._checks import as_count, as_points
from knnfast._search import knn
from knnfast.learn._inputs import check_choice
from knnfast.learn._types import Floats, Neighbors

SCALES = (None, "minmax", "standard")


class Scaling(NamedTuple):
    """What to subtract from each column, and what to divide it by then.

    A constant column has an infinite ``unit``, so that it becomes 0 for every point.

    Examples
    --------
    >>> scaling = Scaling.fit([[0, 10, 7], [4, 30, 7]], "minmax")
    >>> scaling.apply([[1, 40, 9]])
    array([[0.25, 1.5 , 0.  ]])
    """

    offset: Floats
    unit: Floats

    @classmethod
    def fit(cls, data: ArrayLike, scale: str) -> Self:
        """Fit ``"minmax"`` (to the range 0 to 1) or ``"standard"`` (to mean 0, deviation 1)."""
        check_choice(scale, "scale", *SCALES[1:])
        points = as_points(data, "data")
        low = _column_extreme(np.minimum, points)
        with np.errstate(over="ignore"):
            extent = _column_extreme(np.maximum, points) - low
        if np.isinf(extent).any():
            raise OverflowError(
                f"column {np.argmax(extent)} of data spans more than float64 can hold; halve it"
            )
        is_constant = extent == 0
        minmax = cls(low, np.where(is_constant, np.inf, extent))
        if scale == "minmax":
            return minmax
        fractions = minmax._transform(points)  # whose squares cannot overflow
        mean = _column_mean(fractions)
        fractions -= mean
        deviation = np.sqrt(_column_mean(np.square(fractions, out=fractions)))
        unit = np.maximum(deviation * extent, np.finfo(np.float64).smallest_subnormal)
        return cls(low + mean * extent, np.where(is_constant, np.inf, unit))

    def apply(self, points: ArrayLike, name: str = "queries") -> Floats:
        """Scale the rows of ``points`` into a new array. Errors call them ``name``."""
        checked = as_points(points, name)
        if checked.shape[1] != len(self.unit):
            raise ValueError(
                f"{name} has {checked.shape[1]} columns but data has {len(self.unit)}; "
                "give the same columns in the same order"
            )
        try:
            with np.errstate(over="raise"):
                return self._transform(checked)
        except FloatingPointError:
            raise OverflowError(f"{name} lies too far outside data to scale in float64") from None

    def _transform(self, points: NDArray[Any]) -> Floats:
        scaled: Floats = points - self.offset
        scaled /= self.unit
        return scaled


def _column_extreme(extreme: np.ufunc, points: NDArray[Any]) -> Floats:
    """Reduce down the columns, with many rows side by side, as NumPy is slow on narrow ones."""
    n_rows, dims = points.shape
    abreast = max(1, min(n_rows, 1024 // dims))
    whole = n_rows - n_rows % abreast
    folded = extreme.reduce(points[:whole].reshape(-1, abreast * dims)).reshape(abreast, dims)
    return np.asarray(extreme.reduce(np.concatenate([folded, points[whole:]])), np.float64)


def _column_mean(values: Floats) -> Floats:
    """Add from the top row down. NumPy's sum does so too, except for a single column."""
    totals: Floats = values.sum(axis=0) if values.shape[1] > 1 else values.cumsum(axis=0)[-1]
    return totals / len(values)


def check_scale(scale: str | None, metric: str | None) -> None:
    check_choice(scale, "scale", *SCALES)
    if scale is not None and metric == "haversine":
        raise ValueError("scaling would move latitudes and longitudes; use scale=None")


def as_table(data: ArrayLike) -> NDArray[Any]:
    """Give ``data`` rows to count, but leave the pass over an array's values to the search."""
    return data if isinstance(data, np.ndarray) and data.ndim == 2 else as_points(data, "data")


def find_neighbors(
    data: ArrayLike,
    queries: ArrayLike | None,
    k: int,
    *,
    metric: str | None = None,
    p: float | None = None,
    scale: str | None = None,
    mask: NDArray[np.bool_] | None = None,
    workers: int | None = None,
) -> Neighbors:
    """Search as `knnfast.knn` does, after scaling that is fitted on the rows searched.

    Every slot is filled: a ``mask`` that leaves fewer than k rows is an error.

    Examples
    --------
    >>> distances, rows = find_neighbors([[0, 0], [1, 100]], [[1, 25]], 1, scale="minmax")
    >>> distances, rows
    (array([[0.75]]), array([[1]]))
    """
    check_scale(scale, metric)
    if mask is not None:
        available = max(np.count_nonzero(mask) - (queries is None), 0)
        if as_count(k, "k") > available:
            raise ValueError(
                f"k is {k}, but only {available} rows of non-zero weight can be neighbours; lower k"
            )
    if scale is not None:
        points = as_points(data, "data")
        scaling = Scaling.fit(points if mask is None else points[mask], scale)
        data = scaling.apply(points, "data")
        if queries is not None:
            queries = np.asanyarray(queries)
            is_one_point = queries.ndim == 1
            queries = scaling.apply(queries[None])[0] if is_one_point else scaling.apply(queries)
    return knn(data, queries, k, metric=metric, p=p, mask=mask, workers=workers)
