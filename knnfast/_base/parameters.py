"""Checking the parameters of metrics, and deriving what the kernels take from them.

Nothing here uses BLAS, whose rounding differs between machines.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import as_numbers
from knnfast._base.names import Names, column_names, matched

Floats = NDArray[np.float64]
Frozen = tuple[tuple[str, np.dtype[Any], tuple[int, ...], bytes], ...]

# Within these, weighting a term or a gap cannot hide an overflow or an underflow.
WEIGHT_LIMIT, SCALE_LIMIT = 1e100, 1e150
RADIUS_LIMIT = 1e15  # likewise for an arc
# What is left of a diagonal entry counts as 0 below this share of it, for each column.
EXHAUSTED = 2.0**-50
# A matrix is refused if its factor is off by more than this share of the diagonal: float32's noise.
MOST_UNEXPLAINED = 2.0**-20


def by_column_name(params: Any, names: Names | None) -> Any:
    """The parameters, with any Series or square frame in the order of the data's columns."""
    if names is None or not isinstance(params, Mapping):
        return params
    ordered = {}
    for name, values in params.items():
        labels, ordered[name] = column_names(values), matched(values, names, name)
        if labels and ordered[name] is not values and np.shape(values) == (len(labels),) * 2:
            ordered[name] = np.asarray(ordered[name])[[labels.index(label) for label in names]]
    return ordered


def as_frozen(params: object) -> Frozen | None:
    """Parameters that are all small arrays of numbers, as a key for a cache."""
    if type(params) is not dict:
        return None
    frozen = []
    for name, values in params.items():
        if type(values) is not np.ndarray or values.dtype.kind not in "fiu" or values.size > 2**14:
            return None
        frozen.append((name, values.dtype, values.shape, values.tobytes()))
    return tuple(frozen)


def as_parameter(values: Any, name: str, shape: tuple[int, ...]) -> Floats:
    """A read-only copy of finite numbers."""
    array = np.array(as_numbers(values, name), np.float64, order="C")
    if array.shape != shape:
        wanted = f"have shape {shape}, for {shape[0]} columns" if shape else "be one number"
        raise ValueError(f"{name} must {wanted}, but has shape {array.shape}")
    _require(np.isfinite(array), array, f"{name} must be finite")
    array.flags.writeable = False
    return array


def _require(good: NDArray[np.bool_], values: Floats, rule: str) -> None:
    if not good.all():
        place = np.unravel_index(np.argmin(good), good.shape)
        found = f"entry {', '.join(map(str, place))} is" if place else "it is"
        raise ValueError(f"{rule}, but {found} {values[place]}")


def _is_within(values: Floats, limit: float) -> NDArray[np.bool_]:
    return (values >= 1 / limit) & (values <= limit)


def as_weights(values: Any, dims: int, p: float) -> Floats:
    weights = as_parameter(values, "w", (dims,))
    _require(weights >= 0, weights, "w must not be negative")
    limit = min(WEIGHT_LIMIT, SCALE_LIMIT ** min(p, 1))
    rule = f"w must be 0, or between {1 / limit:.3g} and {limit:.3g}"
    _require((weights == 0) | _is_within(weights, limit), weights, rule)
    return weights


def as_variances(values: Any, dims: int) -> Floats:
    variances = as_parameter(values, "V", (dims,))
    _require(variances > 0, variances, "V must be above 0 (leave out a constant column)")
    rule = f"V must be between {1 / WEIGHT_LIMIT:g} and {WEIGHT_LIMIT:g}"
    _require(_is_within(variances, WEIGHT_LIMIT), variances, rule)
    return variances


def as_sphere_radius(value: Any) -> float:
    radius = as_parameter(value, "radius", ())
    rule = f"radius must be between {1 / RADIUS_LIMIT:g} and {RADIUS_LIMIT:g}"
    _require(_is_within(radius, RADIUS_LIMIT), radius, rule)
    return float(radius)


def as_switch(value: Any, name: str) -> bool:
    if np.ndim(value) or isinstance(value, str) or value not in (True, False):
        raise TypeError(f"{name} must be True or False, but is {value!r}")
    return bool(value)


def gap_scales(weights: Floats, p: float) -> Floats:
    """What multiplies the gaps, where the weights multiply their terms."""
    return np.array([math.pow(weight, 1 / p) for weight in weights.tolist()])


def factored(matrix: Floats) -> tuple[NDArray[np.intp], Floats]:
    """An order of the axes, and an upper triangular F for which ``F.T @ F`` is the symmetric part
    of the matrix in that order. F has as many rows as the rank.

    This is Cholesky's method, with the largest diagonal entry that is left as each pivot.
    """
    _require(np.abs(matrix) <= SCALE_LIMIT, matrix, f"VI must be within ±{SCALE_LIMIT:g}")
    rest, dims = (matrix + matrix.T) / 2, len(matrix)
    axes, diagonal = np.arange(dims), np.abs(rest.diagonal())
    factor, rank = np.zeros((dims, dims)), 0
    with np.errstate(over="ignore", invalid="ignore"):  # as an indefinite matrix may cause
        while rank < dims:
            left = rest.diagonal()[rank:]
            left = np.where(left > dims * EXHAUSTED * diagonal[axes[rank:]], left, 0)
            if not left.any():
                break
            pair = [rank, rank + int(left.argmax())]
            for swapped in axes, rest, rest.T, factor.T:
                swapped[pair] = swapped[pair[::-1]]
            row = factor[rank, rank:] = rest[rank, rank:] / math.sqrt(rest[rank, rank])
            rest[rank:, rank:] -= row[:, None] * row
            rank += 1
        # Inverting leaves a constant column with the others' rounding in place of zeros.
        sizes = np.sqrt(diagonal[axes[rank:]] + dims * EXHAUSTED * diagonal.max())
        if not (np.abs(rest[rank:, rank:]) <= MOST_UNEXPLAINED * sizes[:, None] * sizes).all():
            raise ValueError(
                "VI must be positive semi-definite, as the inverse of a covariance matrix is; "
                "if columns depend on each other, invert with np.linalg.pinv(..., hermitian=True)"
            )
    return axes, factor[:rank]
