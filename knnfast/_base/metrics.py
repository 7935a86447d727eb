"""Metrics by name, and placing points in the coordinates where a metric measures them."""

import math
from functools import partial
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import Points, as_choice, as_floats, refuse_first
from knnfast._base.threads import run_chunks
from knnfast._core.base import Measure, place_on_sphere

EXPONENTS = {
    "euclidean": 2.0,
    "sqeuclidean": 2.0,
    "manhattan": 1.0,
    "cityblock": 1.0,
    "chebyshev": math.inf,
    "minkowski": 2.0,
    "cosine": 2.0,
    "haversine": 2.0,
}
ON_SPHERE = ("cosine", "haversine")
# A latitude may be past its pole by the rounding of float16. A map whose longitudes run from 0 to
# 360 degrees may be padded by half a turn.
LARGEST_ANGLES = np.array([math.pi / 2, 3 * math.pi]) * (1 + 2.0**-10)
_BY_NAME: dict[str | None, Measure] = {}  # with no p given, for calls that take microseconds


def resolve_metric(metric: str | None, p: float | None) -> Measure:
    if p is not None or not (metric is None or type(metric) is str):
        return _checked_measure(metric, p)
    return _BY_NAME.get(metric) or _BY_NAME.setdefault(metric, _checked_measure(metric, None))


def _checked_measure(metric: str | None, p: float | None) -> Measure:
    if metric is None:
        metric = "euclidean" if p is None else "minkowski"
    name = as_choice(metric, "metric", tuple(EXPONENTS))
    if p is None:
        p = EXPONENTS[name]
    elif isinstance(p, bool) or not isinstance(p, Real):
        raise TypeError(f"p must be a number, but is {p!r}")
    elif not float(p) > 0:  # a fraction or a long double may round to 0
        raise ValueError(f"p must be above 0, but is {p}")
    elif name != "minkowski" and p != EXPONENTS[name]:
        raise ValueError(f"p={p} conflicts with metric={name!r}; use metric='minkowski' or omit p")
    return Measure("manhattan" if name == "cityblock" else name, float(p))


def with_periods(measure: Measure, boxsize: ArrayLike | None, dims: int) -> Measure:
    if boxsize is None:
        return Measure("cosine", 2.0, dims=dims) if measure.name == "cosine" else measure
    if measure.name in ON_SPHERE:
        raise ValueError(f"boxsize works with the Lp metrics, not with metric={measure.name!r}")
    periods = as_floats(boxsize, "boxsize", dims, "column")
    if not (np.isfinite(periods) & (periods >= 0)).all():
        raise ValueError(f"boxsize must be finite and not negative, but is {boxsize!r}")
    periods.flags.writeable = False
    return Measure(measure.name, measure.p, periods) if periods.any() else measure


def check_domain(points: Points, measure: Measure, name: str, first_row: int = 0) -> None:
    """Refuse the points that the metric cannot measure."""
    if measure.name == "haversine":
        if points.shape[1] != 2:
            raise ValueError(
                "haversine needs 2 columns, latitude and longitude, "
                f"but {name} has {points.shape[1]}"
            )
        if (beyond := np.abs(points) > LARGEST_ANGLES).any():
            fault = (
                "a latitude beyond ±pi/2 or a longitude beyond ±3pi (haversine takes latitude "
                "first, in radians: use np.radians on degrees)"
            )
            refuse_first(beyond, name, fault, first_row)


def placed(points: Points, measure: Measure, workers: int | None) -> Points:
    """The points as unit vectors or wrapped into the box, or else the same array."""
    if measure.periods is not None:
        return _wrapped(points, measure.periods)
    if measure.name not in ON_SPHERE:
        return points
    from_angles = measure.name == "haversine"
    units = np.empty((len(points), 3) if from_angles else points.shape)
    work = partial(place_on_sphere, points, from_angles, units)
    run_chunks(work, len(points), workers, 3e-8 if from_angles else 2e-9 * points.shape[1])
    return units


def _wrapped(points: Points, periods: NDArray[np.float64]) -> Points:
    if not len(points) or (points.min() >= 0 and float(points.max()) < min(periods.tolist())):
        return points
    wrapped = points
    for axis in np.flatnonzero(periods):
        column, period = points[:, axis], periods[axis]
        if column.min() < 0 or float(column.max()) >= period:
            wrapped = points.astype(np.float64) if wrapped is points else wrapped
            column = np.mod(wrapped[:, axis], period)
            column[column == period] = 0  # a tiny negative value rounds up to the period
            wrapped[:, axis] = column
    return wrapped
