"""Each kind of search on one engine, from checked arguments to filled arrays."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import VALUES_A_PASS, Points
from knnfast._base.memory import ALWAYS_FITS, available_bytes, require_memory
from knnfast._core.base import Measure, Search
from knnfast._core.ranges import HitLog
from knnfast._engines import tree_ranges as _tree_ranges
from knnfast._engines.protocol import Engine
from knnfast._engines.tree import TreeEngine
from knnfast._engines.tree_ranges import Order, Queries
from knnfast._results import Hits, Neighbors

Radii = float | NDArray[np.float64]
Mask = NDArray[np.bool_] | None
Skip = Literal["own", "up_to_own"] | None


def room_for_neighbors(queries: int, k: int) -> Neighbors:
    require_memory(16 * queries * k, "the neighbours", "search fewer queries at a time")
    return Neighbors(np.empty((queries, k)), np.empty((queries, k), np.intp))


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
    found = room_for_neighbors(len(engine if queries is None else queries), k)
    skip: Skip = "own" if queries is None else None
    search = Search("nearest", measure, found.indices, found.distances, k, radii, mask, skip)
    engine.run(search, queries, workers)
    return found


def count(
    engine: Engine,
    measure: Measure,
    queries: Queries,
    radii: Radii,
    mask: Mask = None,
    workers: int | None = None,
    skip: Skip = "own",
) -> NDArray[np.intp]:
    """How many rows are within each radius. ``skip`` applies when there are no ``queries``."""
    search = _counting(engine, measure, queries, radii, mask, skip)
    if isinstance(engine, TreeEngine):
        _tree_ranges.count(engine, search, queries, workers)
    else:
        _run(engine, search, queries, workers)
    return search.indices


def _counting(
    engine: Engine, measure: Measure, queries: Queries, radii: Radii, mask: Mask, skip: Skip
) -> Search:
    counts = np.empty(len(engine) if queries is None else len(queries), np.intp)
    return Search("count", measure, counts, None, 0, radii, mask, skip if queries is None else None)


def _run(engine: Engine, search: Search, queries: Queries, workers: int | None) -> None:
    engine.run(search, queries.points() if isinstance(queries, TreeEngine) else queries, workers)


class _Room:
    """Makes sure of the memory for the hits, and explains any lack of it."""

    ADVICE = "use a smaller radius or fewer queries at a time, or `count` if numbers are enough"

    def __init__(self, bytes_a_hit: int, count_hits: Callable[[], int]) -> None:
        self.bytes_a_hit, self.count_hits = bytes_a_hit, count_hits
        self.known_to_fit: float = ALWAYS_FITS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, _: object) -> None:
        if kind and issubclass(kind, MemoryError) and self.ADVICE not in str(error):
            hits = self.count_hits()
            raise MemoryError(f"the {hits:,} hits do not fit in memory; {self.ADVICE}") from None

    def foresee(self, likely_hits: float) -> None:
        """Counting is much faster than finding, so it settles any doubt early in a search."""
        if likely_hits * self.bytes_a_hit > self.known_to_fit:
            self.known_to_fit = available_bytes()
            if likely_hits * self.bytes_a_hit > self.known_to_fit:
                self.known_to_fit = math.inf
                self._require(self.count_hits())

    def offsets(self, counts: NDArray[np.intp]) -> NDArray[np.intp]:
        offsets = np.zeros(len(counts) + 1, np.intp)
        np.add.accumulate(counts, out=offsets[1:])
        self._require(int(offsets[-1]))
        return offsets

    def _require(self, hits: int) -> None:
        require_memory(self.bytes_a_hit * hits, f"the {hits:,} hits", self.ADVICE)


def within(
    engine: Engine,
    measure: Measure,
    queries: Queries,
    radii: Radii,
    mask: Mask = None,
    workers: int | None = None,
    by_row: bool = False,
    measured: bool = True,
) -> Hits:
    """The rows within each radius. Unless ``measured``, they come by row and with no distances.

    Counting them first gives each query its place to write. A tree keeps what it counted if
    it can, and otherwise the search runs again.
    """
    recount = partial(count, engine, measure, queries, radii, mask, workers)
    with _Room(16 if measured else 8, lambda: int(recount().sum())) as room:
        counting = _counting(engine, measure, queries, radii, mask, "own")
        order: Order = "rows alone" if not measured else "by row" if by_row else "by distance"
        logs = _count_and_keep(engine, counting, queries, workers, order, room)
        offsets = room.offsets(counting.indices)
        indices = np.empty(offsets[-1], np.intp)
        distances = np.empty(offsets[-1]) if measured else None
        filling = partial(Search, "within", measure, indices, distances, offsets=offsets)
        if logs is None:
            skip: Skip = "own" if queries is None else None
            search = filling(radii=radii, mask=mask, skip=skip, by_row=by_row or not measured)
            _run(engine, search, queries, workers)
        else:
            _tree_ranges.write(logs, filling(by_row=by_row), workers)
    return Hits(offsets, indices, np.empty(0) if distances is None else distances)


def _count_and_keep(
    engine: Engine,
    counting: Search,
    queries: Queries,
    workers: int | None,
    order: Order,
    room: _Room,
) -> list[HitLog] | None:
    if isinstance(engine, TreeEngine):
        return _tree_ranges.find(engine, counting, queries, workers, order, room.foresee)
    _run(engine, counting, queries, workers)
    return None


def pairs(
    engine: Engine, measure: Measure, radius: float, mask: Mask = None, workers: int | None = None
) -> NDArray[np.intp]:
    """The pairs of rows ``i < j`` within the radius, in order."""
    # A negative radius finds nothing, so a hidden row starts no pair.
    radii = radius if mask is None else np.where(mask, radius, -1.0)
    recount = partial(count, engine, measure, None, radii, mask, workers)
    with _Room(24, lambda: int(recount().sum()) // 2) as room:
        counting = _counting(engine, measure, None, radii, mask, "up_to_own")
        logs = _count_and_keep(engine, counting, None, workers, "rows alone", room)
        offsets = room.offsets(counting.indices)
        found = np.empty((offsets[-1], 2), np.intp)
        if logs is not None:
            search = Search("within", measure, found, offsets=offsets)
            _tree_ranges.write(logs, search, workers, as_pairs=True)
            return found
        later = np.empty(offsets[-1], np.intp)
        search = Search("within", measure, later, None, 0, radii, mask, "up_to_own", offsets, True)
        engine.run(search, None, workers)
        found[:, 1] = later
        del later, search
        found[:, 0] = np.repeat(np.arange(len(engine)), counting.indices)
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
