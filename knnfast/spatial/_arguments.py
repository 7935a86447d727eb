"""SciPy's conventions for arguments. Errors keep the words that SciPy's have."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import (
    MOST_ROWS,
    Points,
    as_array,
    as_floats,
    as_points,
    as_searchable,
    refuse_first,
)
from knnfast._base.lenient import (
    TimeUnits,
    as_rounded_data,
    as_rounded_queries,
    as_signed_radii,
    count_spans,
)
from knnfast._base.threads import check_workers
from knnfast._core.small import are_few_points
from knnfast._engines.histogram import Weights


def _refuse_complex(values: ArrayLike, error: TypeError) -> None:
    if np.iscomplexobj(values):
        raise TypeError(f"a KDTree does not work with complex data: {error}") from None


def _as_finite(
    matrix: NDArray[Any], name: str, check: Callable[[NDArray[Any], str], Points]
) -> Points:
    try:
        return check(matrix, name)
    except ValueError as error:
        raise ValueError(f"{name} must be finite points: {error}") from None


def as_data(data: ArrayLike) -> tuple[Points, TimeUnits]:
    if are_few_points(data):
        return data, {}
    try:
        array, units = as_rounded_data(data, "data")
    except TypeError as error:
        _refuse_complex(data, error)
        raise
    if array.ndim != 2:
        raise ValueError(f"data must be of shape (n, m), a row for each point, not {array.shape}")
    return _as_finite(array, "data", as_points), units


def as_boxsize(boxsize: ArrayLike, dims: int) -> NDArray[np.float64]:
    sizes = as_array(boxsize, "boxsize")
    return as_floats(sizes[0] if sizes.shape == (1,) else sizes, "boxsize", dims, "column")


def check_inside_box(points: Points, periods: NDArray[np.float64]) -> None:
    """A value of exactly the period is let in, as ``np.mod`` rounds tiny negative ones up to it."""
    if len(points) and (points.min() < 0 or float(points.max()) > min(periods.tolist())):
        outside = ((points < 0) | (points > periods)) & (periods > 0)
        if outside.any():
            refuse_first(outside, "data", "a value outside of the periodic box (np.mod wraps it)")


def as_x(x: ArrayLike, dims: int, units: TimeUnits) -> tuple[Points, tuple[int, ...]]:
    """The queries as a matrix, and their leading shape."""
    if are_few_points(x) and x.shape[1] == dims:
        return x, (len(x),)
    try:
        array = np.atleast_1d(as_rounded_queries(x, "x", units))
    except TypeError as error:
        _refuse_complex(x, error)
        raise
    if array.shape[-1] != dims:
        raise ValueError(f"x must consist of vectors of length {dims} but has shape {array.shape}")
    return _as_finite(array.reshape(-1, dims), "x", as_searchable), array.shape[:-1]


def points_of_scipy_tree(other: Any) -> Any:
    scipy_trees = sys.modules.get("scipy.spatial._ckdtree")  # which a patch leaves as it is
    if not (scipy_trees and isinstance(other, scipy_trees.cKDTree)):
        kind = f"{type(other).__module__}.{type(other).__qualname__}"
        raise TypeError(f"other must be a KDTree or cKDTree, knnfast's or SciPy's, but is a {kind}")
    return other.data


def as_ranks(k: Any) -> int | NDArray[np.intp]:
    """A number of neighbours, or which of them, counting from 1."""
    if type(k) is int and k > 0:
        return k
    ranks = np.asarray(k)
    kind = ranks.dtype.kind
    whole = kind in "iub" or (kind == "f" and all(float(rank).is_integer() for rank in ranks.flat))
    if not whole or ranks.ndim > 1 or not ranks.size:
        raise ValueError(f"k must be an integer or a sequence of integers, but is {k!r}")
    if ranks.min() < 1:
        raise ValueError(f"k must be at least 1, but is {k!r}")
    if not ranks.ndim:
        return int(ranks)
    return np.minimum(ranks.astype(np.float64), MOST_ROWS + 1).astype(np.intp)


def as_radius(r: ArrayLike, name: str, units: TimeUnits) -> float:
    if not isinstance(r, float):
        if np.ndim(r):
            raise TypeError(f"{name} must be one number, but has shape {np.shape(r)}")
        r = count_spans(r, name, units)
    return float(as_signed_radii(r, name, 1))


def as_radius_each(
    r: ArrayLike, shape: tuple[int, ...], units: TimeUnits
) -> float | NDArray[np.float64]:
    if isinstance(r, float) or not np.ndim(r):
        return as_radius(r, "r", units)
    r = count_spans(r, "r", units)
    try:
        radii = np.broadcast_to(as_array(r, "r"), shape)
    except ValueError:
        raise ValueError(f"r has shape {np.shape(r)}, but the points have shape {shape}") from None
    return as_signed_radii(radii.ravel(), "r", radii.size)


def as_bin_edges(r: ArrayLike, cumulative: bool, units: TimeUnits) -> NDArray[np.float64]:
    r = count_spans(r, "r", units)
    if np.ndim(r) > 1:
        raise ValueError("r must be either a single value or a one-dimensional array of values")
    radii = np.asarray(as_signed_radii(np.atleast_1d(r), "r", np.size(r)))
    if not cumulative and (radii[1:] < radii[:-1]).any():
        raise ValueError("r must be non-decreasing when cumulative is False")
    return radii


def as_weights(weights: Any, counts: tuple[int, int], one_tree: bool) -> Weights | None:
    """The weights of both trees' points, or None if neither has any."""
    if not isinstance(weights, tuple):
        if weights is not None and not one_tree:
            raise ValueError("two different trees need a tuple of weights, one entry for each")
        weights = weights, weights
    if len(weights) != 2:
        raise ValueError(f"a tuple of weights must have 2 entries, but has {len(weights)}")
    if weights[0] is None and weights[1] is None:
        return None
    own, others = (
        as_floats(1.0 if each is None else each, "weights", count, "point")
        for each, count in zip(weights, counts, strict=True)
    )
    return own, others


def as_workers(workers: int | None) -> int:
    return check_workers(workers) or 1
