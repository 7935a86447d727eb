"""One search, from raw arrays to the answer."""

import math
from contextlib import suppress
from typing import Any

from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import VALUES_A_PASS, as_k, as_mask
from knnfast._base.metrics import Params, resolve_metric
from knnfast._base.names import column_names
from knnfast._base.sparse import SparseRows
from knnfast._base.sparse_input import as_data
from knnfast._base.stacks import as_stack
from knnfast._base.threads import check_workers
from knnfast._core.base import SuspectData
from knnfast._core.small import as_few_points, knn_of_few
from knnfast._engines.protocol import Search
from knnfast._engines.scan import ScanEngine, scan_can_check
from knnfast._engines.settings import Settings
from knnfast._parts.mapped import fill_from_matrix, rows_a_part
from knnfast._parts.masked import fill_from_shown, rows_of_matrix, shown_part
from knnfast._parts.nearest import fill_nearest, room_for_neighbors
from knnfast._parts.part import Part
from knnfast._parts.short import knn_within_limits
from knnfast._results import Neighbors


def knn(
    data: ArrayLike,
    queries: ArrayLike | None = None,
    k: int = 1,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params | None = None,
    algorithm: str = "auto",
    split: str = "spread",
    leaf_size: int | None = None,
    boxsize: ArrayLike | None = None,
    max_distance: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    workers: int | None = None,
) -> Neighbors:
    """Find the k nearest rows of ``data`` to each query.

    The options are those of `Index` and `Index.knn`. To search the same data again, keep an
    `Index`. An ``np.memmap`` is searched a part at a time, unless ``algorithm="kd_tree"``.

    Examples
    --------
    >>> distances, indices = knn([[0, 0], [3, 4], [6, 8]], [[3, 0]], k=2)
    >>> distances.tolist(), indices.tolist()
    ([[3.0, 4.0]], [[0, 1]])
    >>> knn([[0], [1], [5]], k=1).indices.tolist()
    [[1], [0], [1]]
    """
    is_usual = leaf_size is None and boxsize is None and metric_params is None
    is_usual = is_usual and algorithm == "auto" and split == "spread"
    if is_usual and (points := as_few_points(data)) is not None:
        measure = resolve_metric(metric, p, points.shape[1])
        if mask is max_distance is None:
            few = knn_of_few(points, queries, k, measure)
        else:
            few = knn_within_limits(points, queries, k, measure, max_distance, mask)
        if few is not None and (workers is None or check_workers(workers)):
            return tuple.__new__(Neighbors, few)
    matrix = as_data(data, "data")
    rows, dims = matrix.shape
    names = None if matrix is data else column_names(data)
    settings = Settings(
        dims, metric, p, algorithm, split, leaf_size, boxsize, workers, names, metric_params
    )
    if stack := as_stack(queries, max_distance, "max_distance", names):
        queries, max_distance, _ = stack
    asked, single = (None, False) if queries is None else settings.queries(queries)
    count = rows if asked is None else len(asked)
    k = as_k(k, rows, asked is None)
    radii = (
        math.inf if max_distance is None else settings.radii(max_distance, "max_distance", count)
    )
    shown = None if mask is None else as_mask(mask, rows)
    search = Search(settings.metric, asked, radii, shown, settings.workers)
    found = room_for_neighbors(count, k)
    is_large = matrix.size > VALUES_A_PASS and not isinstance(matrix, SparseRows)
    step = rows_a_part(settings, data, matrix, count, k) if is_large else rows
    if step < rows:
        fill_from_matrix(found, settings, matrix, search, step)
    else:
        _fill_from_points(found, settings, matrix, search)
    if stack:
        return stack.shaped(found)
    return Neighbors(found.distances[0], found.indices[0]) if single else found


def _fill_from_points(
    found: Neighbors, settings: Settings, matrix: NDArray[Any], search: Search
) -> None:
    (queries, k), metric = found.indices.shape, settings.metric
    # Without queries, unchecked rows would serve as queries, which the kernels trust.
    is_plain = search.mask is None and search.queries is not None
    may_scan = is_plain and settings.algorithm != "kd_tree" and not isinstance(matrix, SparseRows)
    if may_scan and not metric.definition.engine and scan_can_check(matrix, metric, queries):
        with suppress(SuspectData):  # the full check says what is wrong, if anything is
            scan = ScanEngine(matrix, metric, queries=queries, unchecked=True)
            fill_nearest(found, [Part(scan)], search)
            return
    points = settings.points(matrix, "data")
    points_of = rows_of_matrix(points)
    if shown := shown_part(points_of, search, found, is_indexed=False):
        fill_from_shown(found, shown, points_of, search)
    else:
        fill_nearest(found, [Part(settings.build(points, queries=queries, k=k))], search)
