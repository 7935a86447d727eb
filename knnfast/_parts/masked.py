"""Searching the few rows that a mask shows, by indexing those rows alone."""

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._core.base import Measure
from knnfast._engines.protocol import build_engine
from knnfast._parts import nearest as _merge
from knnfast._parts.hits import Radii
from knnfast._results import Neighbors


def hides_too_much(mask: NDArray[np.bool_], queries: int) -> bool:
    """Whether passing over the hidden rows would take longer than indexing the others."""
    return bool(queries >= 64 and np.count_nonzero(mask) < min(len(mask) / 8, 30 * queries))


def nearest_shown(
    points: Points,
    measure: Measure,
    queries: Points | None,
    k: int,
    radii: Radii,
    mask: NDArray[np.bool_],
    workers: int | None,
) -> Neighbors:
    shown = np.flatnonzero(mask.copy())  # NumPy counts, then fills: the mask must hold still
    asked, wanted = (points, k + 1) if queries is None else (queries, k)
    engine = build_engine(points[shown], measure, workers=workers, queries=len(asked), k=k)
    found = _merge.nearest_in_part(engine, measure, asked, wanted, radii, None, workers)
    _merge.renumber(found, shown, workers)
    if queries is None:
        distances, indices = _merge.without_own_rows(found, 0)
        found = Neighbors(distances.copy(), indices.copy())
    return _merge.finished(found)
