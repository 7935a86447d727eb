"""The k smallest or largest values along an axis."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import MOST_ROWS, as_count, as_integer, as_numbers
from knnfast._base.memory import require_memory
from knnfast._base.threads import check_workers, run_chunks
from knnfast._core.selection import Lines
from knnfast._engines.long_lines import LONGEST_WHOLE_LINE, select_in_long_line


class Selection(NamedTuple):
    """The chosen values, in order, and their indices along the axis."""

    values: NDArray[Any]
    indices: NDArray[np.intp]


def select_k(
    array: ArrayLike, k: int, axis: int = -1, largest: bool = False, workers: int | None = None
) -> Selection:
    """Find the k smallest or largest values along an axis, in order.

    Equal values go to the lower index, -0.0 equals 0.0, and NaN comes last in either direction.
    Besides sorting the k values, the time is linear in the array's size, whatever its order.

    Parameters
    ----------
    array : array_like
        Floats or integers of up to 64 bits, or booleans, in any layout. It is not changed.
    k : int
        How many to find, from 1 to the length of the axis.
    axis : int, default -1
        The axis to select along. It may be up to 2,147,483,647 long.
    largest : bool, default False
        Whether to find the largest, largest first.
    workers : int, optional
        The most threads to use, as in `Index`.

    Returns
    -------
    Selection
        ``values``, in the array's dtype, and ``indices``. Both have the array's shape, with k in
        place of the axis's length.

    Examples
    --------
    >>> values, indices = select_k([5, 1, 7, 1], 3)
    >>> values.tolist(), indices.tolist()
    ([1, 1, 5], [1, 3, 0])
    >>> select_k([[0.5, float("nan")], [2.0, 1.0]], 1, axis=0, largest=True).values.tolist()
    [[2.0, 1.0]]
    """
    array, k = as_numbers(array, "array"), as_count(k, "k")
    if array.itemsize > 8:
        raise TypeError(f"array must hold numbers of up to 64 bits, but is of dtype {array.dtype}")
    axis = axis if type(axis) is int else as_integer(axis, "axis")
    if not -array.ndim <= axis < array.ndim:
        raise np.exceptions.AxisError(axis, array.ndim)
    if type(largest) is not bool and not isinstance(largest, np.bool_):
        raise TypeError(f"largest must be True or False, but is {largest!r}")
    check_workers(workers)
    length = array.shape[axis]
    if length > MOST_ROWS:
        raise ValueError(f"the axis has {length:,} values, but the limit is {MOST_ROWS:,}")
    if k > length:
        raise ValueError(f"k is {k:,}, but the axis has only {length:,} values")

    if axis == -1 or axis == array.ndim - 1:
        return _select_along_last(array, k, largest, workers)
    values, indices = _select_along_last(array.swapaxes(axis, -1), k, largest, workers)
    return Selection(values.swapaxes(axis, -1), indices.swapaxes(axis, -1))


def _select_along_last(
    array: NDArray[Any], k: int, largest: bool, workers: int | None
) -> Selection:
    dtype, length = array.dtype, array.shape[-1]
    count, shape = array.size // length, (*array.shape[:-1], k)
    require_memory(count * k * (8 + dtype.itemsize), "the selection", "ask for a smaller k")
    if not (dtype.isnative and array.flags.aligned):
        found = _select_along_last(array.astype(dtype.newbyteorder("=")), k, largest, workers)
        return Selection(found.values.astype(dtype), found.indices)

    values, indices = np.empty(shape, dtype), np.empty(shape, np.intp)
    if length > LONGEST_WHOLE_LINE:
        for line in np.ndindex(shape[:-1]):
            select_in_long_line(array[line], largest, values[line], indices[line], workers)
    elif count:
        work = partial(Lines(array, largest).select, k, values, indices)
        run_chunks(work, count, workers, 1e-8 + 1.5e-10 * length + 5e-9 * k)
    return Selection(values, indices)
