"""The k nearest rows of data that is held in parts: segments, blocks of a file, or shards.

Search each part with `nearest_in_part`, `renumber` the first answer, `merge_into` it the others in
any order or grouping, and pass the outcome through `finished`.
"""

import math
import sys
from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.memory import require_memory
from knnfast._base.threads import run_chunks
from knnfast._core import merge as kernels
from knnfast._core.base import TOO_FAR, Measure
from knnfast._engines.protocol import Engine
from knnfast._parts import hits as _queries
from knnfast._parts.hits import Mask, Radii
from knnfast._results import MISSING, Hits, Neighbors

# What the whole calls a part's rows: the first of consecutive numbers, or an ascending array.
Numbering = int | NDArray[np.intp]
Ranking = tuple[NDArray[np.float64], NDArray[np.intp]]

# Stands for a row whose distance is beyond float64. It ranks after real rows and before MISSING.
OVERFLOWED = MISSING - 1
SECONDS_A_SLOT = 2e-9


def nearest_in_part(
    engine: Engine,
    measure: Measure,
    queries: Points | None,
    k: int,
    radii: Radii = math.inf,
    mask: Mask = None,
    workers: int | None = None,
) -> Neighbors:
    """As `_queries.nearest`, but an overflow is only marked: another part may have nearer rows."""
    try:
        return _queries.nearest(engine, measure, queries, k, radii, mask, workers)
    except OverflowError:
        finite = np.minimum(radii, sys.float_info.max)
    found = _queries.nearest(engine, measure, queries, k, finite, mask, workers)
    in_range = _queries.count(engine, measure, queries, radii, mask, workers)
    found.indices[(found.indices == MISSING) & (np.arange(k) < in_range[:, None])] = OVERFLOWED
    return found


def renumber(part: Neighbors, rows: Numbering, workers: int | None = None) -> None:
    """Turn a part's own row numbers into those of the whole, in place."""
    if not isinstance(rows, int) or rows:
        count, k = part.indices.shape
        run_chunks(partial(kernels.renumber, part, rows), count, workers, k * SECONDS_A_SLOT)


def merge_into(
    best: Neighbors, part: Neighbors, rows: Numbering = 0, workers: int | None = None
) -> None:
    """Leave in ``best`` the nearest of both, by distance and then by row.

    ``part`` may have any number of columns, and is not changed. All four arrays are C-ordered.
    """
    count, k = best.indices.shape
    run_chunks(partial(kernels.merge, best, part, rows), count, workers, k * SECONDS_A_SLOT)


def merge_few(best: Ranking | None, part: Ranking, rows: Numbering) -> Ranking:
    """The short way for what `nearest_to_few` gave. ``best`` is None for the first part."""
    count = len(part[0]) if part[0].ndim == 2 else 1
    if best is None:
        kernels.renumber(part, rows, 0, count)
        return part
    kernels.merge(best, part, rows, 0, count)
    return best


def bounds(best: Neighbors, radii: Radii = math.inf) -> NDArray[np.float64]:
    """The radii within which another part could still improve on ``best``."""
    return np.minimum(best.distances[:, -1], radii)


def finished(best: Neighbors) -> Neighbors:
    """The answer, once every part is in it."""
    if best.distances[:, -1].max(initial=0) == math.inf and (best.indices == OVERFLOWED).any():
        raise OverflowError(TOO_FAR)
    return best


def merge_hits(parts: list[Hits], rows: list[Numbering], by_row: bool, workers: int | None) -> Hits:
    """Join the hits of parts that are in the order of their rows."""
    offsets = np.add.reduce([part.offsets for part in parts])
    count, total = len(offsets) - 1, int(offsets[-1])
    require_memory(16 * total, f"the {total:,} hits", "search fewer queries at a time")
    hits = Hits(offsets, np.empty(total, np.intp), np.empty(total))
    filled, seconds = np.zeros(count, np.intp), (total / max(count, 1) + 1) * SECONDS_A_SLOT
    for part, numbering in zip(parts, rows, strict=True):
        work = partial(kernels.merge_hits, hits, filled, part, numbering, by_row)
        run_chunks(work, count, workers, seconds)
    return hits


def without_own_rows(found: Neighbors, first_row: int) -> Neighbors:
    """Drop each query's own row, or its last neighbour if it did not find itself.

    The queries are consecutive rows. The result is a view of ``found``, which is changed.
    """
    own = np.arange(first_row, first_row + len(found.indices))
    displaced = np.flatnonzero(found.indices[:, 0] != own)
    is_past_own = np.logical_or.accumulate(found.indices[displaced, :-1] == own[displaced, None], 1)
    for values in found:
        some = values[displaced]
        values[displaced, 1:] = np.where(is_past_own, some[:, 1:], some[:, :-1])
    return Neighbors(found.distances[:, 1:], found.indices[:, 1:])
