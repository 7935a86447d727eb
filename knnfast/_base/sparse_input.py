"""Turning a caller's sparse matrix into checked rows, or into an error that says why not.

Matrices and frames are known by their attributes, so that SciPy and pandas are never imported.
The usual formats are read here, as SciPy's conversions trust a matrix and may change it.
"""

from bisect import bisect_left
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import MOST_ROWS, Points, as_array, as_matrix, as_points
from knnfast._base.sparse import MOST_COLUMNS, SparseRows, Words, check_entry_count, offsets_of
from knnfast._base.threads import run_chunks
from knnfast._core.sparse import place_by_row, sort_columns

SECONDS_AN_ENTRY = 3e-9


def as_data(values: Any, name: str) -> Points:
    """Checked rows if the values are sparse, and otherwise what `as_matrix` gives."""
    rows = as_sparse(values, name)
    if rows is None:
        return as_matrix(values, name)
    if values.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, with a row for each point, but has shape {values.shape}"
        )
    return rows.as_points()


def as_sparse(
    values: Any, name: str, dims: int | None = None, first_row: int = 0
) -> SparseRows | None:
    """Checked rows of ``dims`` columns, or None if the values are dense.

    1-D values are one row. Errors count from ``first_row``.
    """
    kind = type(values)
    if kind is np.ndarray:
        return None
    rows: SparseRows | None
    if kind is SparseRows:
        rows = values
    elif hasattr(kind, "tocsr"):
        is_scipys = any(each.__module__.startswith("scipy.") for each in kind.__mro__)
        rows = _of_matrix(values if is_scipys else values.tocsr(), name, first_row)
    else:
        rows = _of_frame(values, name) if is_sparse_frame(values) else None
    if rows is not None and dims not in (None, rows.shape[1]):
        raise ValueError(f"{name} has {rows.shape[1]} columns, but the data has {dims} columns")
    return rows


def is_sparse_frame(values: Any) -> bool:
    """Whether most of the columns of a pandas frame leave out their zeros."""
    kind = type(values)
    if not (hasattr(kind, "sparse") and hasattr(kind, "iloc") and values.ndim == 2):
        return False
    return bool(2 * sum(map(_leaves_out_zeros, values.dtypes.tolist())) > values.shape[1])


def _leaves_out_zeros(dtype: Any) -> bool:
    fill = getattr(dtype, "fill_value", None)
    return isinstance(fill, int | float | np.number | np.bool_) and bool(fill == 0)


def _of_frame(frame: Any, name: str) -> SparseRows | None:
    """None if it has more than plain, finite numbers: the dense route knows what to do then."""
    places, values = [], []
    for _, column in frame.items():
        if _leaves_out_zeros(column.dtype):
            places.append(column.array.sp_index.indices)
            values.append(column.array.sp_values)
        else:
            places.append(np.arange(len(frame), dtype=np.int32))
            values.append(np.asarray(column))
    if any(each.dtype.kind not in "fiub" for each in values):
        return None
    columns = np.arange(len(places), dtype=np.int32).repeat([len(each) for each in places])
    try:
        exact = [each if each.dtype.kind in "fb" else _checked(each, name) for each in values]
        arrays = _by_row(np.concatenate(places), columns, np.concatenate(exact), frame.shape, name)
        rows = of_compressed(*arrays, frame.shape, name)
    except ValueError:
        return None
    rows.is_frame = True
    return rows


def _of_matrix(matrix: Any, name: str, first_row: int) -> SparseRows:
    if len(matrix.shape) > 2:
        raise ValueError(f"{name} is sparse, so it must be 2-D, but has shape {matrix.shape}")
    shape = (1, *matrix.shape)[-2:]
    check_shape(shape, name)
    return of_compressed(*_compressed(matrix, shape, name), shape, name, first_row)


def _compressed(matrix: Any, shape: tuple[int, ...], name: str) -> tuple[Any, Any, Any]:
    """The arrays of the CSR format, not yet sorted."""
    if matrix.format == "csr":
        return matrix.indptr, matrix.indices, matrix.data
    if matrix.format == "csc":
        offsets = _as_offsets(matrix.indptr, shape[1], matrix.indices, matrix.data, name)
        columns = np.arange(shape[1], dtype=np.int32).repeat(np.diff(offsets))
        stored = slice(len(columns))
        return _by_row(matrix.indices[stored], columns, matrix.data[stored], shape, name)
    try:
        entries = matrix if matrix.format == "coo" else matrix.tocoo()
    except ValueError as error:
        _refuse(name, str(error))
    return _by_row(entries.row, entries.col, entries.data, shape, name)


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if shape[1] < 1:
        raise ValueError(f"{name} has no columns")
    for size, most, what in (shape[0], MOST_ROWS, "rows"), (shape[1], MOST_COLUMNS, "columns"):
        if size > most:
            raise ValueError(f"{name} has {size:,} {what}, but the limit is {most:,}")


def _refuse(name: str, fault: str) -> NoReturn:
    raise ValueError(f"{name} is a malformed sparse matrix: {fault}") from None


def _copied_integers(values: Any, what: str, name: str) -> NDArray[np.integer]:
    array = np.array(values)  # which another thread cannot change after the check
    if array.ndim != 1 or (array.dtype.kind not in "iu" and array.size):
        _refuse(name, f"its {what} have dtype {array.dtype} and shape {array.shape}")
    return array


def _as_offsets(given: Any, lines: int, indices: Any, values: Any, name: str) -> Words:
    offsets = _copied_integers(given, "offsets (indptr)", name)
    if len(offsets) != lines + 1:
        _refuse(name, f"indptr has {len(offsets):,} entries in place of {lines + 1:,}")
    if offsets[0] != 0 or (offsets[1:] < offsets[:-1]).any():
        _refuse(name, "indptr must start at 0 and never fall")
    if np.ndim(values) != 1 or np.shape(indices) != np.shape(values):
        _refuse(name, f"indices has shape {np.shape(indices)}, but data has {np.shape(values)}")
    if offsets[-1] > len(values):
        _refuse(name, f"indptr ends at {offsets[-1]:,}, but there are {len(values):,} values")
    check_entry_count(int(offsets[-1]), name)
    return offsets.astype(np.int32, copy=False)


def _as_indices(given: Any, size: int, what: str, name: str) -> Words:
    indices = _copied_integers(given, f"{what} indices", name)
    for index in (int(indices.min()), int(indices.max())) if len(indices) else ():
        if not 0 <= index < size:
            _refuse(name, f"it has {size:,} {what}s, but a value in {what} {index:,}")
    return indices.astype(np.int32, copy=False)


def _by_row(
    rows: Any, columns: Any, values: Any, shape: tuple[int, ...], name: str
) -> tuple[Words, Any, Any]:
    if np.ndim(values) != 1 or not np.shape(rows) == np.shape(columns) == np.shape(values):
        _refuse(name, "its rows, columns and values differ in number")
    check_entry_count(len(values), name)
    rows = _as_indices(rows, shape[0], "row", name)
    offsets, sources = offsets_of(np.bincount(rows, minlength=shape[0])), np.empty_like(rows)
    run_chunks(partial(place_by_row, rows, offsets.copy(), sources), len(rows), 1, SECONDS_AN_ENTRY)
    return offsets, np.take(columns, sources), np.take(values, sources)


def of_compressed(
    offsets: Any, columns: Any, values: Any, shape: tuple[int, ...], name: str, first_row: int = 0
) -> SparseRows:
    """Checked rows from the three arrays of the CSR format."""
    offsets = _as_offsets(offsets, shape[0], columns, values, name)
    columns = _as_indices(columns[: offsets[-1]], shape[1], "column", name)
    values = given = as_array(values, name)[: len(columns)]
    if not _is_above_the_last(offsets, columns).all():
        offsets, columns, values = _sorted_and_summed(offsets, columns, values)
    try:
        values = _checked(values, name, private=values is given)
    except ValueError:
        _locate_fault(offsets, columns, values, name, first_row)
        raise
    if not (kept := values != 0).all():
        offsets, columns, values = offsets_of(kept)[offsets], columns[kept], values[kept]
    return SparseRows(offsets, columns, values, shape[1])


def _is_above_the_last(offsets: Words, columns: Words) -> NDArray[np.bool_]:
    """For each entry, whether it starts its row or has a higher column than the one before."""
    rises = np.empty(len(columns) + 1, np.bool_)
    np.greater(columns[1:], columns[:-1], out=rises[1:-1])
    rises[offsets] = True
    return rises[:-1]


def _sorted_and_summed(
    offsets: Words, columns: Words, values: Points
) -> tuple[Words, Words, Points]:
    """Repeats are added as ``toarray`` adds them: in their own dtype, and in the order stored."""
    sources, rows = np.empty_like(columns), len(offsets) - 1
    work = partial(sort_columns, offsets, columns, int(np.diff(offsets).max()), sources)
    run_chunks(work, rows, 1, SECONDS_AN_ENTRY * len(columns) / rows)
    values, is_first = values[sources], _is_above_the_last(offsets, columns)
    if is_first.all():
        return offsets, columns, values
    firsts_before, sums = offsets_of(is_first), values[is_first]
    with np.errstate(over="ignore", invalid="ignore"):
        np.add.at(sums, firsts_before[1:][~is_first] - 1, values[~is_first])
    return firsts_before[offsets], columns[is_first], sums


def _checked(values: Points, name: str, private: bool = False) -> Points:
    return as_points(values[:, None], name, private=private)[:, 0]


def _locate_fault(
    offsets: Words, columns: Words, values: Points, name: str, first_row: int
) -> None:
    """Raise the error that the dense form would, which names the row and the column."""

    def has_fault(last: int) -> bool:
        try:
            _checked(values[: last + 1], name)
        except ValueError:
            return True
        return False

    entry = min(bisect_left(range(len(values)), True, key=has_fault), len(values) - 1)
    start_of_row = np.zeros((1, columns[entry] + 1), values.dtype)
    start_of_row[0, -1] = values[entry]
    try:
        as_points(start_of_row, name, first_row + int(offsets.searchsorted(entry, "right")) - 1)
    except ValueError as error:
        raise error from None
