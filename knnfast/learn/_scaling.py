"""Scaling of columns."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import as_choice, as_points, as_queries
from knnfast._base.metrics import DEFINITIONS
from knnfast._base.names import Names, column_names, matched
from knnfast.learn._types import Floats

SCALES = (None, "minmax", "standard")


class _OffsetAndUnit(NamedTuple):
    offset: Floats
    unit: Floats


class Scaling(_OffsetAndUnit):
    """What to subtract from each column, and what to divide it by then.

    A constant column has an infinite ``unit``, so that it becomes 0 for every point. A scaling that
    was fitted on a data frame has its column ``names``, and matches later frames to them.

    Examples
    --------
    >>> scaling = Scaling.fit([[0, 10, 7], [4, 30, 7]], "minmax")
    >>> scaling.apply([[1, 40, 9]])
    array([[0.25, 1.5 , 0.  ]])
    """

    names: Names | None = None  # outside the tuple, which unpacks and unpickles as a pair

    @classmethod
    def fit(cls, data: ArrayLike, scale: str) -> Self:
        """Fit ``"minmax"`` (to the range 0 to 1) or ``"standard"`` (to mean 0, deviation 1)."""
        as_choice(scale, "scale", SCALES[1:])
        scaling = cls._fit(as_points(data, "data"), scale)
        scaling.names = column_names(data)
        return scaling

    @classmethod
    def _fit(cls, points: NDArray[Any], scale: str) -> Self:
        if not len(points):
            raise ValueError("data has no rows to fit the scaling on")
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
        """Scale the rows of ``points``, or one point, into a new array. Errors say ``name``."""
        checked, is_one_point = as_queries(matched(points, self.names, name), len(self.unit), name)
        try:
            with np.errstate(over="raise"):
                return self._transform(checked[0] if is_one_point else checked)
        except FloatingPointError:
            raise OverflowError(f"{name} lies too far outside data to scale in float64") from None

    def _replace(self, /, **changes: Any) -> Self:
        scaling = super()._replace(**changes)
        scaling.names = self.names
        return scaling

    __replace__ = _replace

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
    as_choice(scale, "scale", SCALES)
    if scale is not None and metric == "haversine":
        raise ValueError("scaling would move latitudes and longitudes; use scale=None")
    counting = DEFINITIONS[metric].counting if metric in tuple(DEFINITIONS) else None
    if scale is not None and counting and counting.reading != "categories":
        raise ValueError(f"scaling would change the bits that {metric!r} counts; use scale=None")
