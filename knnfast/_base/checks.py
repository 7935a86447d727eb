"""Turning what callers pass into what the kernels trust, or into an error that says why not."""

import operator
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._core import base
from knnfast._core.small import as_few_points

# Finite, C-ordered, aligned, in native byte order, and of a dtype in KEPT_DTYPES.
Points = NDArray[Any]
Choice = TypeVar("Choice")

KEPT_DTYPES = frozenset(map(np.dtype, ["float64", "float32", "float16", "uint8"]))
MOST_ROWS = 2**31 - 1  # the kernels number rows with 32 bits
# Passes over a caller's array take this many values at a time, to stay small and interruptible.
VALUES_A_PASS = 2**22
CHANGED = "changed during the search"  # as the kernels' error ends


def as_integer(value: Any, name: str) -> int:
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__") or np.ndim(value):
        raise TypeError(f"{name} must be an integer, but is {value!r}")
    return operator.index(value)


def as_count(value: Any, name: str) -> int:
    count = value if type(value) is int else as_integer(value, name)
    if count < 1:
        raise ValueError(f"{name} must be at least 1, but is {count}")
    return count


def as_k(value: Any, rows: int, own_row_left_out: bool) -> int:
    k = as_count(value, "k")
    if k > rows - own_row_left_out:
        others = " and a row is not its own neighbour" if own_row_left_out else ""
        raise ValueError(f"k is {k}, but there are only {rows} points{others}")
    return k


def as_choice(value: Choice, name: str, choices: tuple[str | None, ...]) -> Choice:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, but is {value!r}")
    return value


def refuse_first(bad: NDArray[np.bool_], name: str, fault: str, first_row: int = 0) -> NoReturn:
    """Raise the error for the first true entry of ``bad``, which has a row for each point.

    There is none if another thread has overwritten the value since a quicker check saw it.
    """
    if not bad.any():
        raise RuntimeError(f"the values of {name} were {CHANGED}")
    place = np.unravel_index(np.argmax(bad), bad.shape)
    where = f" in row {first_row + place[0]}" if place else ""
    column = f", column {place[1]}" if len(place) > 1 else ""
    raise ValueError(f"{name} has {fault}{where}{column}".removesuffix(","))


def is_pandas(values: Any) -> bool:
    kind = type(values)
    return kind.__module__.partition(".")[0] == "pandas" and hasattr(kind, "dtypes")


def numeric_pandas(values: Any) -> NDArray[Any] | None:
    """A pandas object as an array, if it has only NumPy's numeric dtypes."""
    dtypes = set(values.dtypes) if values.ndim == 2 else {values.dtypes}
    if dtypes and all(isinstance(each, np.dtype) and each.kind in "fiub" for each in dtypes):
        # Left to itself, pandas makes objects of numbers that stand beside booleans.
        return np.asarray(values.to_numpy(np.result_type(*dtypes)))
    return None


def as_array(values: ArrayLike, name: str) -> NDArray[Any]:
    """Any array of real numbers or of objects, not yet converted or checked."""
    if type(values) is not np.ndarray:
        if hasattr(values, "tocsr"):
            raise TypeError(f"{name} is sparse, but must be dense here; use .toarray()")
        if hasattr(values, "_baseclass") and np.ma.is_masked(values):  # np.ma is slow to import
            refuse_first(np.ma.getmaskarray(np.ma.asarray(values)), name, "a masked value")
        if is_pandas(values) and (numbers := numeric_pandas(values)) is not None:
            return unrounded(values, numbers)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "fiubO":
        kind = "complex" if array.dtype.kind == "c" else f"of dtype {array.dtype}"
        raise TypeError(f"{name} must hold real numbers, but is {kind}")
    if isinstance(values, np.ndarray):
        return array
    if array.ndim == 2 and isinstance(values, list | tuple) and _has_masked_row(values):
        refuse_first(np.array([np.ma.getmaskarray(row) for row in values]), name, "a masked value")
    return unrounded(values, array)


def _has_masked_row(rows: Sequence[Any]) -> bool:
    """NumPy drops the masks of a list of rows, such as iterating over a masked array gives."""
    some_have_masks = any(hasattr(kind, "filled") for kind in set(map(type, rows)))
    return some_have_masks and any(map(np.ma.is_masked, rows))


def unrounded(values: Any, array: NDArray[Any]) -> NDArray[Any]:
    """The array that NumPy made of ``values``, or objects if it may have rounded integers.

    It does so where they come mixed with floats, or need both int64 and uint64.
    """
    if array.dtype != np.float64 or not array.size:
        return array
    if not max(np.fmax.reduce(array, None), -np.fmin.reduce(array, None)) >= 2.0**53:
        return array
    if hasattr(type(values), "iter_rows"):  # polars rounds even on the way to objects
        return np.array(list(values.iter_rows()), object)
    return np.asarray(values.astype(object) if hasattr(values, "astype") else values, object)


def as_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    """An array of floats, integers or booleans, in its own dtype if it has one."""
    array = as_array(values, name)
    return _exactly(array, name).astype(np.float64) if array.dtype.kind == "O" else array


def as_matrix(values: ArrayLike, name: str) -> NDArray[Any]:
    """A 2-D array whose values are not yet converted or checked."""
    array = as_array(values, name)
    if array.ndim != 2:
        hint = "; for points on a line, use .reshape(-1, 1)" if array.ndim == 1 else ""
        raise ValueError(
            f"{name} must be 2-D, with a row for each point, but has shape {array.shape}{hint}"
        )
    if array.shape[1] == 0:
        raise ValueError(f"{name} has no columns")
    if len(array) > MOST_ROWS:
        raise ValueError(f"{name} has {len(array):,} rows, but the limit is {MOST_ROWS:,}")
    return array


def is_ready(array: NDArray[Any]) -> bool:
    """Whether the kernels can read the array as it is."""
    flags = array.flags
    return array.dtype in KEPT_DTYPES and flags.c_contiguous and flags.aligned


def as_points(
    values: ArrayLike, name: str, first_row: int = 0, private: bool = False, takes_nan: bool = False
) -> Points:
    """Checked points, which may be the caller's own array. Errors count from ``first_row``.

    ``private`` ones are copied before the check, so no other thread can spoil them after it.
    """
    if not private and (few := as_few_points(values)) is not None:
        return few
    array = as_matrix(values, name)
    step = VALUES_A_PASS // array.shape[1] + 1
    ready = is_ready(array)
    if ready:
        points = array.copy() if private else array
    else:
        points = np.empty(array.shape, kept_dtype(array.dtype))
    for start in range(0, len(array), step):
        stop = min(start + step, len(array))
        if not ready:
            points[start:stop] = _exactly(array[start:stop], name, first_row + start)
        if not base.all_finite(points, start, stop):
            seen = points[start:stop].copy()  # which another thread cannot change
            bad = np.isinf(seen) if takes_nan else ~np.isfinite(seen)
            if takes_nan and not bad.any():
                continue
            fault = "NaN" if np.isnan(seen.flat[bad.argmax()]) else "an infinite value"
            refuse_first(bad, name, fault, first_row + start)
    return points


def check_unconverted(matrix: NDArray[Any], name: str, takes_nan: bool = False) -> None:
    """Raise what `as_points` would for a matrix of numbers, which is converted later in slabs."""
    step = VALUES_A_PASS // (4 * matrix.shape[1]) + 1
    for start in range(0, len(matrix), step):
        some = _exactly(matrix[start : start + step], name, start)
        if some.dtype.kind == "f" and not np.isfinite(some).all():
            as_points(some, name, start, takes_nan=takes_nan)


def kept_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The smallest of the kernels' dtypes that holds every value of ``dtype``, else float64."""
    native = dtype.newbyteorder("=")
    if native in KEPT_DTYPES:
        return native
    return np.dtype(
        "uint8" if dtype.kind == "b" else "float32" if dtype.itemsize <= 2 else "float64"
    )


def _exactly(array: NDArray[Any], name: str, first_row: int = 0) -> NDArray[Any]:
    """The array as numbers that can be assigned to floats with no integer losing a digit."""
    if array.dtype.kind == "O":
        faults = np.asarray(np.frompyfunc(_fault_of_object, 1, 1)(array))
        if (bad := np.asarray(faults != "")).any():
            refuse_first(bad, name, faults[bad][0], first_row)
    elif array.dtype.kind in "iu" and array.itemsize == 8 and array.size:
        if max(int(array.max()), -int(array.min())) > 2**53:
            array = array.copy()  # or another thread's write would look like rounding
            with np.errstate(invalid="ignore"):
                rounded = array.astype(np.float64)
                bad = (rounded.astype(array.dtype) != array) | (
                    rounded >= np.iinfo(array.dtype).max
                )
            if bad.any():
                refuse_first(bad, name, _TOO_MANY_DIGITS, first_row)
    elif array.itemsize > 8:
        with np.errstate(over="ignore"):
            return array.astype(np.float64)
    return array


_TOO_MANY_DIGITS = "an integer that float64 cannot hold exactly"


def _fault_of_object(value: Any) -> str:
    if isinstance(value, str | bytes | complex | np.complexfloating):
        return f"{value!r}, which is not a real number,"
    try:
        number = float(value)
    except OverflowError:
        return _TOO_MANY_DIGITS
    except (TypeError, ValueError):
        return f"{value!r}, which is not a real number,"
    return _TOO_MANY_DIGITS if isinstance(value, int | np.integer) and int(value) != number else ""


def as_queries(
    values: ArrayLike,
    dims: int,
    name: str = "queries",
    private: bool = False,
    takes_nan: bool = False,
) -> tuple[Points, bool]:
    """Checked queries, and whether they were one point given as a 1-D array."""
    matrix, single = as_query_matrix(values, dims, name)
    return as_points(matrix, name, private=private, takes_nan=takes_nan), single


def as_searchable(matrix: NDArray[Any], name: str, takes_nan: bool = False) -> NDArray[Any]:
    """Checked points, or a large matrix that is checked but left for a search to convert."""
    if matrix.size <= VALUES_A_PASS // 2 or matrix.dtype.kind == "O" or is_ready(matrix):
        return as_points(matrix, name, takes_nan=takes_nan)
    check_unconverted(as_matrix(matrix, name), name, takes_nan)
    return matrix


def as_query_matrix(values: ArrayLike, dims: int, name: str) -> tuple[NDArray[Any], bool]:
    """As `as_queries`, but only their shape is checked."""
    array = as_array(values, name)
    if array.ndim == 0:
        hint = f"; for that many neighbours, write k={array}" if array.dtype.kind in "iu" else ""
        raise ValueError(f"{name} must be a point or an array of points, but is {array}{hint}")
    single = array.ndim == 1
    if array.ndim <= 2 and array.shape[-1] != dims:
        got = f"is one point of {len(array)} values" if single else f"has {array.shape[1]} columns"
        hint = "; for several points on a line, use .reshape(-1, 1)" if single and dims == 1 else ""
        raise ValueError(f"{name} {got}, but the data has {dims} columns{hint}")
    return array[None] if single else array, single


def as_floats(values: ArrayLike, name: str, length: int, each: str) -> NDArray[np.float64]:
    """A private copy of ``length`` numbers, or of one repeated. They may be infinite."""
    array = as_array(values, name)
    if array.shape not in ((), (length,)):
        raise ValueError(
            f"{name} must be one number, or one for each {each} ({length}), "
            f"but has shape {array.shape}"
        )
    floats = np.empty(length)
    floats[:] = _exactly(array, name) if array.dtype.kind == "O" else array
    if np.isnan(floats).any():
        raise ValueError(f"{name} must not be NaN")
    return floats


def as_radii(
    values: ArrayLike, name: str, queries: int, is_signed: bool = False
) -> float | NDArray[np.float64]:
    """One radius for all the queries, or one each."""
    if isinstance(values, float) and values >= 0:
        return float(values)
    shared = as_array(values, name).ndim == 0
    radii = as_floats(values, name, 1 if shared else queries, "query")
    if not is_signed and (radii < 0).any():
        raise ValueError(f"{name} must not be negative, but is {radii.min()}")
    return float(radii[0]) if shared else radii


def as_rows(values: ArrayLike | set[int]) -> NDArray[np.integer]:
    """Row numbers of any shape, as an ascending array. None may be given twice."""
    rows = as_array(list(values) if isinstance(values, set) else values, "rows")
    if rows.dtype.kind not in "iu" and rows.size:
        hint = "; for a mask, use np.flatnonzero" if rows.dtype == np.bool_ else ""
        raise TypeError(f"rows must be integers, but is {rows.dtype}{hint}")
    if rows.size < 2:
        return rows.ravel()
    rows = np.sort(rows, axis=None)
    if (repeated := rows[1:] == rows[:-1]).any():
        raise ValueError(f"rows has {rows[repeated.argmax()]} more than once; use np.unique")
    return rows


def as_mask(values: ArrayLike, rows: int) -> NDArray[np.bool_]:
    mask = as_array(values, "mask")
    if mask.dtype != np.bool_ and mask.size:
        raise TypeError(f"mask must be boolean, true for the rows to search, but is {mask.dtype}")
    if mask.shape != (rows,):
        raise ValueError(
            f"mask must have one entry for each row ({rows}), but has shape {mask.shape}"
        )
    return np.ascontiguousarray(mask, np.bool_)
