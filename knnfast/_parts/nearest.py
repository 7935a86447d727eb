"""The k nearest rows of data that is held in parts.

A distance that overflows in one part is only marked, since another may have nearer rows. It is
`finished` that raises, if a mark is left in the answer.
"""

import math
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from knnfast._base.memory import require_memory
from knnfast._base.threads import run_chunks
from knnfast._core import merge
from knnfast._core.base import TOO_FAR
from knnfast._engines.protocol import Engine, Rows, Search
from knnfast._engines.sparse import reads_sparse
from knnfast._parts.part import EVERY, Numbering, Parts, slabs
from knnfast._results import MISSING, Neighbors

# Stands for a row whose distance is beyond float64. It ranks after real rows and before MISSING.
OVERFLOWED = MISSING - 1
SECONDS_A_SLOT = 2e-9
# Neighbours that are not the caller's output come in blocks of 16 MB. Those reuse their memory,
# yet hold queries that lie close enough to share a walk.
SLOTS_A_BLOCK = 2**20


def room_for_neighbors(queries: int, k: int) -> Neighbors:
    require_memory(16 * queries * k, "the neighbours", "search fewer queries at a time")
    arrays = np.empty((queries, k)), np.empty((queries, k), np.intp)
    return tuple.__new__(Neighbors, arrays)  # half the time of Neighbors(*arrays)


def rows_of(found: Neighbors, span: slice) -> Neighbors:
    return found if span is EVERY else Neighbors(found.distances[span], found.indices[span])


def fill_nearest(found: Neighbors, parts: Parts, search: Search) -> Neighbors:
    return finished(found) if fill_and_mark(found, parts, search) else found


def fill_and_mark(found: Neighbors, parts: Parts, search: Search) -> bool:
    """Returns whether anything overflowed."""
    overflowed, is_first = False, True
    for part in parts:
        sparse = reads_sparse(part.engine)
        if is_first:
            for span, slab in slabs(part.own(search), sparse=sparse):
                overflowed |= _search(part.engine, slab, rows_of(found, span))
            if part.is_renumbered:
                renumber(found, part.rows, search.workers)
        elif k := min(found.indices.shape[1], len(part.engine)):
            for span, slab in slabs(part.own(search), SLOTS_A_BLOCK // k + 1, sparse):
                best = rows_of(found, span)
                bounds = np.minimum(best.distances[:, -1], slab.radii)
                nearer = room_for_neighbors(len(bounds), k)
                overflowed |= _search(part.engine, slab._replace(radii=bounds), nearer)
                merge_into(best, nearer, part.rows, search.workers)
        is_first = False
        del part  # the next may be made on demand, and needs its memory
    return overflowed


def _search(engine: Engine, search: Search, found: Neighbors) -> bool:
    try:
        engine.nearest(search, found)
    except OverflowError:
        pass
    else:
        return False
    engine.nearest(search._replace(radii=np.minimum(search.radii, sys.float_info.max)), found)
    count, k = found.indices.shape
    engine.count(search, in_range := np.empty(count, np.intp))
    found.indices[(found.indices == MISSING) & (np.arange(k) < in_range[:, None])] = OVERFLOWED
    return True


def finished(found: Neighbors) -> Neighbors:
    """The answer, once every part is in it."""
    if found.distances[:, -1].max(initial=0) == math.inf and (found.indices == OVERFLOWED).any():
        raise OverflowError(TOO_FAR)
    return found


def renumber(found: Neighbors, rows: Numbering, workers: int | None) -> None:
    """Turn a part's own row numbers into those of the whole, in place."""
    count, k = found.indices.shape
    run_chunks(partial(merge.renumber, found, rows), count, workers, k * SECONDS_A_SLOT)


def merge_into(best: Neighbors, part: Neighbors, rows: Numbering, workers: int | None) -> None:
    """Leave in ``best`` the nearest of both, by distance and then by row.

    ``part`` may have any number of columns, and is not changed. All four arrays are C-ordered.
    """
    count, k = best.indices.shape
    run_chunks(partial(merge.merge, best, part, rows), count, workers, k * SECONDS_A_SLOT)


def nearest_in_blocks(
    parts: Parts, search: Search, k: int, first_own_row: int | None = None
) -> Iterator[tuple[slice, Neighbors]]:
    """The answer for one run of an array of queries after another.

    They may be consecutive rows of the data from ``first_own_row``, which do not find themselves.
    """
    width = k if first_own_row is None else k + 1
    for span, slab in slabs(search, SLOTS_A_BLOCK // width + 1, sparse=True):
        assert slab.queries is not None
        found = room_for_neighbors(len(slab.queries), width)
        overflowed = fill_and_mark(found, parts, slab)
        if first_own_row is not None:
            found = _without_own_rows(found, first_own_row + (span.start or 0))
        yield span, finished(found) if overflowed else found


def nearest_at_ranks(parts: Parts, search: Search, queries: int, ranks: Rows) -> Neighbors:
    """Only the neighbours of some ranks, which count from 0."""
    found = room_for_neighbors(queries, len(ranks))
    for span, block in nearest_in_blocks(parts, search, int(ranks.max()) + 1):
        found.distances[span], found.indices[span] = (each[:, ranks] for each in block)
    return found


def _without_own_rows(found: Neighbors, first_row: int) -> Neighbors:
    """Drop each query's own row, or its last neighbour if it did not find itself.

    The result is a view of ``found``, which is changed.
    """
    own = np.arange(first_row, first_row + len(found.indices))
    displaced = np.flatnonzero(found.indices[:, 0] != own)
    is_past_own = np.logical_or.accumulate(found.indices[displaced, :-1] == own[displaced, None], 1)
    for values in found:
        some = values[displaced]
        values[displaced, 1:] = np.where(is_past_own, some[:, 1:], some[:, :-1])
    return Neighbors(found.distances[:, 1:], found.indices[:, 1:])
