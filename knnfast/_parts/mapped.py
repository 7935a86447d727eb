"""Searching a memory-mapped matrix a part at a time, so that it is never in memory whole."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import VALUES_A_PASS, Points
from knnfast._engines.scan import ScanEngine
from knnfast._engines.settings import Settings
from knnfast._parts import nearest as _merge
from knnfast._parts.hits import Mask, Radii, room_for_neighbors
from knnfast._results import MISSING, Neighbors

# A part may be converted and wrapped, and has codes: up to 17 bytes for each of these values.
VALUES_A_PART = VALUES_A_PASS // 2
# The file is read once for each batch of queries that has this many results.
SLOTS_A_BATCH = 2**18


def nearest_in_file(
    settings: Settings,
    matrix: NDArray[Any],
    queries: Points | None,
    k: int,
    radii: Radii,
    mask: Mask,
) -> Neighbors:
    """As `_queries.nearest`, for a matrix whose values are not yet converted or checked."""
    count = len(matrix if queries is None else queries)
    found = room_for_neighbors(count, k)
    step = min(SLOTS_A_BATCH // k, VALUES_A_PART // (2 * settings.dims)) + 1
    for start in range(0, max(count, 1), step):  # even no queries call for a check of the data
        batch = slice(start, start + step)
        within = radii if isinstance(radii, float) else radii[batch]
        if queries is None:
            rows = settings.points(matrix[batch], "data", start)
            best = _scan_parts(settings, matrix, rows, k + 1, within, mask)
            best = _merge.without_own_rows(best, start)
        else:
            best = _scan_parts(settings, matrix, queries[batch], k, within, mask)
        found.distances[batch], found.indices[batch] = _merge.finished(best)
    return found


def _scan_parts(
    settings: Settings, matrix: NDArray[Any], queries: Points, k: int, radii: Radii, mask: Mask
) -> Neighbors:
    measure, workers, shape = settings.measure, settings.workers, (len(queries), k)
    best = Neighbors(np.full(shape, np.inf), np.full(shape, MISSING, np.intp))
    step = VALUES_A_PART // (settings.dims + 2) + 1
    for start in range(0, len(matrix), step):
        points = settings.points(matrix[start : start + step], "data", start)
        engine = ScanEngine(points, measure, workers, len(queries))
        searched = None if mask is None else mask[start : start + step]
        bounds = _merge.bounds(best, radii)
        part = _merge.nearest_in_part(engine, measure, queries, k, bounds, searched, workers)
        _merge.merge_into(best, part, start, workers)
        del points, engine, part
    return best
