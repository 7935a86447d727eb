"""Each kind of search on one engine, from checked arguments to filled arrays."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from knnfast._checks import VALUES_A_PASS, Points
from knnfast._core.base import Measure, Search
from knnfast._engines import Engine
from knnfast._memory import require_memory
from knnfast._results import Hits, Neighbors

Radii = float | NDArray[np.float64]
Mask = NDArray[np.bool_] | None
Skip = Literal["own", "up_to_own"] | None


def nearest(
    engine: Engine,
    measure: Measure,
    queries: Points | None,
    k: int,
    radii: Radii = math.inf,
    mask: Mask = None,
    workers: int | None = None,
) -> Neighbors:
    """The k nearest rows. Slots beyond the rows that there are stay empty."""
    shape = len(engine) if queries is None else len(queries), k
    require_memory(16 * shape[0] * k, "the neighbours", "search fewer queries at a time")
    found = Neighbors(np.empty(shape), np.empty(shape, np.intp))
    skip: Skip = "own" if queries is None else None
    search = Search("nearest", measure, found.indices, found.distances, k, radii, mask, skip)
    engine.run(search, queries, workers)
    return found


def count(
    engine: Engine,
    measure: Measure,
    queries: Points | None,
    radii: Radii,
    mask: Mask = None,
    workers: int | None = None,
    skip: Skip = "own",
) -> NDArray[np.intp]:
    """How many rows are within each radius. ``skip`` applies when there are no ``queries``."""
    counts = np.empty(len(engine) if queries is None else len(queries), np.intp)
    skip = skip if queries is None else None
    engine.run(Search("count", measure, counts, None, 0, radii, mask, skip), queries, workers)
    return counts


@contextmanager
def _room_for(counts: NDArray[np.intp], bytes_a_hit: int) -> Iterator[NDArray[np.intp]]:
    """Give the offsets of the hits, and explain any lack of memory for them."""
    offsets = np.zeros(len(counts) + 1, np.intp)
    np.cumsum(counts, out=offsets[1:])
    what = f"the {offsets[-1]:,} hits"
    advice = "use a smaller radius or fewer queries at a time, or `count` if numbers are enough"
    require_memory(bytes_a_hit * int(offsets[-1]), what, advice)
    try:
        yield offsets
    except MemoryError:
        raise MemoryError(f"{what} do not fit in memory; {advice}") from None


def within(
    engine: Engine,
    measure: Measure,
    queries: Points | None,
    radii: Radii,
    mask: Mask = None,
    workers: int | None = None,
    by_row: bool = False,
) -> Hits:
    """The rows within each radius. Counting them first gives each query its place to write."""
    skip: Skip = "own" if queries is None else None
    with _room_for(count(engine, measure, queries, radii, mask, workers), 16) as offsets:
        indices, distances = np.empty(offsets[-1], np.intp), np.empty(offsets[-1])
        search = Search(
            "within", measure, indices, distances, 0, radii, mask, skip, offsets, by_row
        )
        engine.run(search, queries, workers)
    return Hits(offsets, indices, distances)


def pairs(
    engine: Engine, measure: Measure, radius: float, mask: Mask = None, workers: int | None = None
) -> NDArray[np.intp]:
    """The pairs of rows ``i < j`` within the radius, in order."""
    # A negative radius finds nothing, so a hidden row starts no pair.
    radii = radius if mask is None else np.where(mask, radius, -1.0)
    counts = count(engine, measure, None, radii, mask, workers, "up_to_own")
    with _room_for(counts, 24) as offsets:
        found, later = np.empty((offsets[-1], 2), np.intp), np.empty(offsets[-1], np.intp)
        search = Search("within", measure, later, None, 0, radii, mask, "up_to_own", offsets, True)
        engine.run(search, None, workers)
        found[:, 1] = later
        del later, search
        found[:, 0] = np.repeat(np.arange(len(counts)), counts)
    return found


def box(
    engine: Engine, low: NDArray[np.float64], high: NDArray[np.float64], mask: Mask = None
) -> NDArray[np.intp]:
    """The rows inside a box, ascending."""
    rows = engine.box(low, high)
    if rows is None:
        points = engine.points()
        inside = np.empty(len(points), np.bool_)
        step = VALUES_A_PASS // points.shape[1] + 1
        for start in range(0, len(points), step):
            some = points[start : start + step]
            inside[start : start + step] = ((low <= some) & (some <= high)).all(axis=1)
        rows = np.flatnonzero(inside)
    return rows if mask is None else rows[mask[rows]]
