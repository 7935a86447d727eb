"""Input that the drop-ins take because their peers do, and that the native calls refuse.

Times become counts of their unit, long integers are rounded to float64 unless that merges two
values of the data, and a radius may be negative.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import (
    as_array,
    as_floats,
    as_numbers,
    is_pandas,
    numeric_pandas,
    refuse_first,
)

# The dtype of each column of the data that held times, such as {0: "datetime64[ns]"}.
TimeUnits = dict[int, str]

EXACT_BELOW = 2.0**53  # float64 holds every integer up to here
FINDS_NOTHING = -1.0  # a tiny negative radius could round to 0 in a kernel
NEVER_MASKED = frozenset([list, tuple, np.ndarray])


def refuse_masked(values: Any, name: str) -> None:
    """NumPy drops the mask of an array, and those of a list of rows."""
    if isinstance(values, (list, tuple)):
        kinds = set(map(type, values))
        if not kinds <= NEVER_MASKED and any(hasattr(kind, "filled") for kind in kinds):
            masks = np.array([np.ma.getmaskarray(row) for row in values])
            if masks.any():
                refuse_first(masks, name, "a masked value")
    elif hasattr(values, "_baseclass") and np.ma.is_masked(values):  # np.ma is slow to import
        refuse_first(np.ma.getmaskarray(values), name, "a masked value")


def as_rounded_data(values: Any, name: str) -> tuple[NDArray[Any], TimeUnits]:
    """An array that `as_points` need not round, and the units in which it counts any times."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values, {}
    numbers, units = count_times(_without_names(values), name)
    array = _rounded(numbers, name)
    if array.ndim == 2:
        refuse_merged(numbers, array, name)
    return array, units


def as_rounded_queries(values: Any, name: str, units: TimeUnits | None) -> NDArray[Any]:
    """Each query is rounded alone, so that none can cause another to be refused."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values
    if type(values) is not list or _starts_with_a_time(values):
        values = count_times(_without_names(values), name, units)[0]
    return _rounded(values, name)


def _without_names(values: Any) -> Any:
    """Another library's frame as an array, whose dtype tells whether it holds times."""
    return np.asarray(values) if hasattr(values, "schema") and not is_pandas(values) else values


def _rounded(values: Any, name: str) -> NDArray[Any]:
    array = numeric_pandas(values) if is_pandas(values) else None
    if array is None:
        array = as_array(values, name)
    if array.dtype.kind == "O":
        return as_numbers(np.frompyfunc(_rounded_object, 1, 1)(array), name)
    return round_integers(array)


def _rounded_object(value: Any) -> Any:
    is_in_range = isinstance(value, int | np.integer) and abs(int(value)) <= sys.float_info.max
    return float(value) if is_in_range else value


def round_integers(array: NDArray[Any]) -> NDArray[Any]:
    is_long = array.dtype.kind in "iu" and array.itemsize == 8
    return array.astype(np.float64, order="C") if is_long else array


def refuse_merged(given: Any, points: NDArray[Any], name: str) -> None:
    """Refuse a table if two different values in a column are the same in ``points``."""
    was_floats = isinstance(given, np.ndarray) and given.dtype.kind == "f"
    if was_floats or points.dtype != np.float64 or not points.size:
        return
    if not max(points.max(), -points.min()) >= EXACT_BELOW:
        return
    is_frame = is_pandas(given)
    table: Any = given if is_frame or isinstance(given, np.ndarray) else np.asarray(given, object)
    for column in np.flatnonzero((np.abs(points) >= EXACT_BELOW).any(axis=0)):
        order = np.argsort(points[:, column], kind="stable")
        exact = np.asarray(table.iloc[:, column] if is_frame else np.asarray(table)[:, column])
        exact, rounded = exact[order], points[order, column]
        if (merged := (rounded[1:] == rounded[:-1]) & (exact[1:] != exact[:-1])).any():
            first, second = order[merged.argmax() :][:2]
            raise ValueError(
                f"{name} has different values in rows {first} and {second} of column {column} "
                "that float64 cannot tell apart; subtract the column's least value from the data "
                "and the queries, or use a coarser unit"
            )


def count_times(values: Any, name: str, units: TimeUnits | None = None) -> tuple[Any, TimeUnits]:
    """``values`` with numbers in place of any times, and the unit of each such column.

    A column is counted in its entry of ``units``, or else in its own unit. A frame stays a frame.
    """
    units = units or {}
    if is_pandas(values) and values.ndim == 2:
        columns = [place for place, dtype in enumerate(values.dtypes) if dtype.kind in "mM"]
        if not columns:
            return values, {}
        frame, used = values.copy(deep=False), {}
        for column in columns:
            times = _pandas_times(values.iloc[:, column])
            used[column] = units.get(column, times.dtype.name)
            frame.isetitem(column, _count(times, used[column], f"column {column} of {name}"))
        return frame, used
    if not _starts_with_a_time(values):
        return values, {}
    refuse_masked(values, name)
    times = np.atleast_1d(_pandas_times(values) if is_pandas(values) else values)
    if times.dtype.kind not in "mM" or not times.shape[-1]:
        return values, {}
    used = {column: units.get(column, times.dtype.name) for column in range(times.shape[-1])}
    counts = [_count(times[..., at], unit, f"column {at} of {name}") for at, unit in used.items()]
    return np.stack(counts, axis=-1), used


def _pandas_times(series: Any) -> NDArray[Any]:
    """In UTC, if they have a time zone. An Arrow column has its own name for NumPy's dtype."""
    dtype = series.dtype
    return np.asarray(series.to_numpy(dtype.base if hasattr(dtype, "base") else dtype.numpy_dtype))


def _starts_with_a_time(values: Any) -> bool:
    if isinstance(values, (list, tuple)) and values:
        values = values[0]
        if isinstance(values, (list, tuple)) and values:
            values = values[0]
    return hasattr(values, "dtype") and getattr(values.dtype, "kind", None) in ("m", "M")


def _count(times: NDArray[Any], unit: str, name: str) -> NDArray[Any]:
    """How many of ``unit`` each time is: whole numbers, unless the times have a finer one."""
    if times.dtype.kind != np.dtype(unit).kind:
        raise TypeError(f"{name} is of dtype {times.dtype}, but that of the data was {unit}")
    if (missing := np.isnat(times)).any():
        refuse_first(missing.ravel(), name, "a missing time (NaT)")
    whole = times.astype(unit)
    start = whole.astype(times.dtype)
    if (inexact := start != times).any():
        if np.promote_types(times.dtype, unit) == unit:
            refuse_first(inexact.ravel(), name, f"a time beyond the range of the data's {unit}")
        end = (whole.astype(np.int64) + 1).astype(unit).astype(times.dtype)
        return np.asarray(whole.astype(np.int64) + (times - start) / (end - start))
    return whole.astype(np.int64)


def count_spans(radii: Any, name: str, units: TimeUnits | None) -> Any:
    """Radii that are given as ``timedelta64``, in the unit of the data. Others stay as they are."""
    if type(radii) is float or not _starts_with_a_time(radii):
        return radii
    if (spans := np.asarray(radii)).dtype.kind != "m":
        return radii
    steps = {np.datetime_data(unit) for unit in (units or {}).values()}
    if len(steps) > 1:
        raise ValueError(f"{name} is a time, but the data's columns have different units: {units}")
    unit, multiple = steps.pop() if steps else np.datetime_data(spans.dtype)
    refuse_masked(radii, name)
    return spans / np.ones((), f"timedelta64[{multiple}{unit}]")


def as_signed_radii(values: ArrayLike, name: str, queries: int) -> float | NDArray[np.float64]:
    """One radius for all the queries, or one each. One that is below 0 finds nothing."""
    if isinstance(values, float) and values >= 0:
        return float(values)
    shared = as_array(values, name).ndim == 0
    radii = as_floats(values, name, 1 if shared else queries, "query")
    if shared:
        return FINDS_NOTHING if radii[0] < 0 else float(radii[0])
    radii[radii < 0] = FINDS_NOTHING
    return radii
