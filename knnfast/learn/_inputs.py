"""Checks on labels, targets, weights and options, and the numbering of classes."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import MOST_ROWS, as_array, as_points, unrounded
from knnfast._core.labels import group_alike
from knnfast.learn._tables.features import is_unequal_to_itself
from knnfast.learn._types import Floats, Integers

Encoded = tuple[NDArray[Any], Integers, NDArray[np.bool_]]  # classes, codes, the missing classes


def check_length(n_entries: int, name: str, n_rows: int) -> None:
    if n_entries != n_rows:
        raise ValueError(f"{name} has {n_entries} entries for {n_rows} rows; give one for each row")


def _check_columns(array: NDArray[Any], name: str) -> None:
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(
            f"{name} must hold one value, or one row of values, for each row of data, "
            f"but its shape is {array.shape}"
        )
    if len(array) > MOST_ROWS:
        raise ValueError(f"{name} has {len(array):,} rows, but the limit is {MOST_ROWS:,}")


def as_numbers(values: ArrayLike, name: str) -> Floats:
    """Check one or several columns of finite numbers, and keep their shape."""
    array = as_array(values, name)
    _check_columns(array, name)
    checked = as_points(array.reshape(len(array), -1), name)
    return checked.astype(np.float64, copy=False).reshape(array.shape)


def as_sample_weight(values: ArrayLike | None, n_rows: int) -> Floats | None:
    if values is None:
        return None
    weights = as_numbers(values, "sample_weight")
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D, but its shape is {weights.shape}")
    check_length(len(weights), "sample_weight", n_rows)
    if weights.min() < 0:
        row = np.argmax(weights < 0)
        raise ValueError(f"sample_weight is negative in row {row}; use 0 to leave a row out")
    if weights.max() > np.finfo(np.float64).max / n_rows:
        raise OverflowError("sample_weight may add up to more than float64 holds; scale it down")
    return weights


def as_labels(labels: Any) -> NDArray[Any]:
    """Make an array of one or several columns of labels without changing any of them."""
    if hasattr(labels, "_baseclass") and np.ma.is_masked(labels):  # np.ma is slow to import
        raise _missing_label(np.nonzero(labels.mask)[0][0])
    try:
        array = np.asarray(labels)
    except ValueError:  # tuples of different lengths
        array = np.fromiter(labels, dtype=object)
    if array.dtype.kind in "US" and not isinstance(labels, np.ndarray):
        objects = np.asarray(labels, dtype=object)
        if len(set(map(type, objects.flat))) > 1:  # NumPy has turned 1 into "1"
            array = objects
    elif not isinstance(labels, np.ndarray):
        exact = unrounded(labels, array)
        array = exact if exact is not array and (exact != array.astype(object)).any() else array
    _check_columns(array, "labels")
    return array


def encode_labels(labels: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """Find a column's classes, in sorted order, and the number of each row's class."""
    if labels.dtype.kind == "T":  # whose bytes say only where the text is
        labels = labels.astype(object)
    # Labels with different bytes may yet be equal, as 0.0 and -0.0 or two str objects are.
    firsts, groups = group_alike(np.ascontiguousarray(labels))
    some = labels[firsts]
    encode = _encode_objects if labels.dtype == object else _encode_values
    classes, codes, is_missing = encode(some)
    if is_missing.any():
        raise _missing_label(firsts[np.argmax(is_missing[codes])])
    return classes, codes[groups]


def _encode_values(labels: NDArray[Any]) -> Encoded:
    classes, codes = np.unique(labels, return_inverse=True)
    return classes, codes, classes != classes


def _encode_objects(labels: NDArray[Any]) -> Encoded:
    values = labels.tolist()
    classes = _distinct(values)
    with suppress(TypeError):  # labels that have no order stay in order of appearance
        classes = sorted(classes)
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.fromiter(map(code_of.__getitem__, values), np.intp, len(values))
    return (
        np.fromiter(classes, object),
        codes,
        np.fromiter(map(is_unequal_to_itself, classes), bool),
    )


def _distinct(labels: Iterable[Any]) -> list[Any]:
    try:
        return list(dict.fromkeys(labels))
    except TypeError as error:
        raise TypeError(f"labels must be hashable, as strings and tuples are: {error}") from None


def _missing_label(row: object) -> ValueError:
    return ValueError(f"labels has a missing value in row {row}; label that row or drop it")
