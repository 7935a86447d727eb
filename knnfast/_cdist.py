"""Distances between every pair of rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import CHANGED, VALUES_A_PASS, Points, as_points, is_ready
from knnfast._base.formulas import fill_by_formula
from knnfast._base.memory import require_memory
from knnfast._base.metrics import check_domain, placed_for_reading, resolve_metric
from knnfast._base.names import column_names, matched_pair
from knnfast._base.parameters import by_column_name
from knnfast._base.sparse import SparseRows
from knnfast._base.sparse_input import as_data
from knnfast._base.threads import check_workers, run_chunks
from knnfast._core.base import TOO_FAR, Metric
from knnfast._core.pairwise import Table, small_table
from knnfast._engines.sparse import as_served, fill_sparse_table

ROWS_A_RECHECK = 1024  # whose table takes 8 MB


def cdist(
    a: ArrayLike,
    b: ArrayLike,
    metric: str | None = None,
    *,
    p: float | None = None,
    out: NDArray[np.float64] | None = None,
    workers: int | None = None,
    **params: Any,
) -> NDArray[np.float64]:
    """Measure the distance from each row of ``a`` to each row of ``b``.

    These are the distances that searches report, bit for bit.

    Parameters
    ----------
    a, b : array_like or sparse matrix of shape (m, dims) and (n, dims)
        Finite points. C-ordered float64, float32, float16 and uint8 arrays are not copied. The
        columns of two data frames are matched by name, and either may have others besides.
    metric : str, optional
        As in `Index`. The default is "euclidean", or "minkowski" if ``p`` is given.
    p : float, optional
        The Minkowski exponent, above 0.
    out : ndarray of shape (m, n), optional
        A C-ordered float64 array to fill, which shares no memory with the points. An error in the
        points' values may leave it partly filled.
    workers : int, optional
        The most threads to use, as in `Index`.
    **params
        The metric's parameters, such as ``VI=matrix`` for "mahalanobis".

    Returns
    -------
    ndarray of shape (m, n)
        The float64 distances: ``out``, if that is given.

    Raises
    ------
    OverflowError
        If a distance is too large for float64.

    Examples
    --------
    >>> cdist([[0, 0], [3, 0]], [[3, 4], [0, 0]]).tolist()
    [[5.0, 0.0], [4.0, 3.0]]
    >>> cdist([[0, 0]], [[3, 4]], "cityblock").tolist()
    [[7.0]]
    """
    if workers is not None:
        check_workers(workers)
    # Parameters need the number of columns.
    dims = (
        b.shape[1]
        if params and type(a) is np.ndarray and type(b) is np.ndarray and b.ndim == 2
        else 0
    )
    if dims or not params:
        resolved = resolve_metric(metric, p, dims, None, params or None)
        if out is None and (distances := small_table(resolved, a, b)) is not None:
            return _finite(distances) if resolved.p < 1 else distances
        formula = resolved.definition.own_formula
        if formula and out is None and (distances := formula.small_table(a, b)) is not None:
            return distances
        params = {}

    if type(a) is not np.ndarray:
        a, b = matched_pair(a, b)
    if params:
        params = by_column_name(params, column_names(b) or column_names(a))
    a, b = as_data(a, "a"), as_data(b, "b")
    (m, dims), (n, columns) = a.shape, b.shape
    if dims != columns:
        raise ValueError(f"a has {dims} columns, but b has {columns}")
    if params:
        resolved = resolve_metric(metric, p, dims, params=params)
    a = as_served(a, resolved, "a") if isinstance(a, SparseRows) else a
    b = as_served(b, resolved, "b") if isinstance(b, SparseRows) else b
    if out is None:
        require_memory(8 * m * n, "the distances", "pass fewer rows at a time, or use knn")
        out = np.empty((m, n))
    else:
        _check_out(out, a, b)

    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        a = as_points(a, "a") if isinstance(a, np.ndarray) else a
        b = as_points(b, "b") if isinstance(b, np.ndarray) else b
        fill_sparse_table(out, a, b, resolved, workers)
        return out
    definition = resolved.definition
    if not (m and n) or definition.fill or (definition.check and not definition.own_formula):
        _check_values(a, b, resolved)
    if not (m and n):
        return out
    if definition.fill:
        definition.fill(out, _ready(a, "a", resolved), _ready(b, "b", resolved), resolved, workers)
        return out
    try:
        _fill(out, a, b, resolved, workers)
    except OverflowError:
        pass
    else:
        return _finite(out) if resolved.p < 1 else out
    # The kernel spares itself a pass to check the values, so a bad one looks like an overflow.
    _check_values(a, b, resolved)
    # So does one that another thread has since overwritten. A true overflow recurs on copies.
    for some_a in _copies(a, "a", resolved):
        for some_b in _copies(b, "b", resolved):
            distances = np.empty((len(some_a), len(some_b)))
            _fill(distances, some_a, some_b, resolved, workers)
            _finite(distances)
    raise RuntimeError(f"the values of a or b were {CHANGED}")


def _fill(
    out: NDArray[np.float64],
    a: NDArray[Any],
    b: NDArray[Any],
    metric: Metric,
    workers: int | None,
) -> None:
    a, b = _ready(a, "a", metric), _ready(b, "b", metric)
    if formula := metric.definition.own_formula:
        fill_by_formula(out, a, b, formula, workers)
        return
    table = Table(
        metric, placed_for_reading(a, metric, workers), placed_for_reading(b, metric, workers), out
    )
    run_chunks(table.fill, table.patches, workers, table.seconds_a_patch)


def _copies(matrix: NDArray[Any], name: str, metric: Metric) -> Iterator[Points]:
    step = min(VALUES_A_PASS // matrix.shape[1] + 1, ROWS_A_RECHECK)
    for start in range(0, len(matrix), step):
        some = matrix[start : start + step].copy()
        points = as_points(some, name, start, takes_nan=metric.definition.takes_nan)
        check_domain(points, metric, name, start)
        yield points


def _finite(distances: NDArray[np.float64]) -> NDArray[np.float64]:
    """The kernel checks the sums, but below p = 1 a finite sum can have a root beyond float64."""
    if distances.max(initial=0) == np.inf:
        raise OverflowError(TOO_FAR)
    return distances


def _ready(matrix: NDArray[Any], name: str, metric: Metric) -> Points:
    takes_nan = metric.definition.takes_nan
    return matrix if is_ready(matrix) else as_points(matrix, name, takes_nan=takes_nan)


def _check_values(a: NDArray[Any], b: NDArray[Any], metric: Metric) -> None:
    step, takes_nan = VALUES_A_PASS // a.shape[1] + 1, metric.definition.takes_nan
    for name, matrix in ("a", a), ("b", b):
        for start in range(0, len(matrix), step):
            points = as_points(matrix[start : start + step], name, start, takes_nan=takes_nan)
            check_domain(points, metric, name, start)


def _check_out(out: object, a: NDArray[Any], b: NDArray[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, but is a {type(out).__name__}")
    if out.shape != (len(a), len(b)):
        raise ValueError(f"out must have shape {len(a), len(b)}, but has shape {out.shape}")
    if out.dtype != np.float64:
        raise ValueError(f"out must be float64 in native byte order, but is {out.dtype}")
    if not (out.flags.c_contiguous and out.flags.aligned):
        raise ValueError("out must be C-ordered, contiguous and aligned")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    for name, points in ("a", a), ("b", b):
        if isinstance(points, np.ndarray) and np.may_share_memory(out, points):
            raise ValueError(f"out overlaps {name}, which would be overwritten while it is read")
