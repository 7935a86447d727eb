"""One search, from raw arrays to the answer."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import (
    CHANGED,
    VALUES_A_PASS,
    Points,
    as_k,
    as_mask,
    as_matrix,
    as_queries,
    as_radii,
)
from knnfast._base.metrics import check_domain
from knnfast._base.names import column_names, matched
from knnfast._engines.scan import ScanEngine, scan_can_check
from knnfast._engines.settings import Settings
from knnfast._parts.hits import Mask, Radii, nearest
from knnfast._parts.mapped import nearest_in_file
from knnfast._parts.masked import hides_too_much, nearest_shown
from knnfast._results import Neighbors


def knn(
    data: ArrayLike,
    queries: ArrayLike | None = None,
    k: int = 1,
    *,
    metric: str | None = None,
    p: float | None = None,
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
    `Index`. An ``np.memmap`` is scanned a part at a time, unless ``algorithm="kd_tree"``.

    Examples
    --------
    >>> distances, indices = knn([[0, 0], [3, 4], [6, 8]], [[3, 0]], k=2)
    >>> distances.tolist(), indices.tolist()
    ([[3.0, 4.0]], [[0, 1]])
    >>> knn([[0], [1], [5]], k=1).indices.tolist()
    [[1], [0], [1]]
    """
    matrix = as_matrix(data, "data")
    rows, dims = matrix.shape
    names = None if matrix is data else column_names(data)
    settings = Settings(dims, metric, p, algorithm, split, leaf_size, boxsize, workers, names)
    if names:
        queries = matched(queries, names)
    asked, single = (None, False) if queries is None else as_queries(queries, dims)
    if asked is not None:
        check_domain(asked, settings.measure, "queries")
    count = rows if asked is None else len(asked)
    k = as_k(k, rows, asked is None)
    radii = math.inf if max_distance is None else as_radii(max_distance, "max_distance", count)
    searched = None if mask is None else as_mask(mask, rows)
    if isinstance(data, np.memmap) and algorithm != "kd_tree" and matrix.size > VALUES_A_PASS:
        found = nearest_in_file(settings, matrix, asked, k, radii, searched)
    else:
        found = _nearest_in_memory(settings, matrix, asked, k, radii, searched)
    return Neighbors(found.distances[0], found.indices[0]) if single else found


def _nearest_in_memory(
    settings: Settings,
    matrix: NDArray[Any],
    queries: Points | None,
    k: int,
    radii: Radii,
    mask: Mask,
) -> Neighbors:
    measure, workers = settings.measure, settings.workers
    count = len(matrix if queries is None else queries)
    if settings.algorithm != "kd_tree" and mask is None and scan_can_check(matrix, measure, count):
        try:
            scan = ScanEngine(matrix, measure, workers, count, unchecked=True)
            return nearest(scan, measure, queries, k, radii, mask, workers)
        except RuntimeError as error:
            # So the scan reports a sum that is not finite. The full check then says why, if it can.
            if not str(error).endswith(CHANGED):
                raise
    points = settings.points(matrix, "data")
    if mask is not None and hides_too_much(mask, count):
        return nearest_shown(points, measure, queries, k, radii, mask, workers)
    engine = settings.build_for(points, count, k)
    return nearest(engine, measure, queries, k, radii, mask, workers)
