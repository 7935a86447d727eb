"""Zero vectors under cosine. They have no direction, and are at exactly 1 from everything."""

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._core import merge
from knnfast._core.base import Measure, Search, zero_rows
from knnfast._engines.scan import ScanEngine
from knnfast._engines.tree import TreeEngine
from knnfast._results import MISSING, Neighbors

Rows = NDArray[np.intp]


class ZeroVectors:
    """An engine that hides zero rows and zero queries from another, and answers for them."""

    def __init__(self, engine: TreeEngine | ScanEngine, points: Points) -> None:
        self._engine, self.algorithm = engine, engine.algorithm
        self._is_zero = zero_rows(points)
        self.points, self.box = engine.points, engine.box

    def __len__(self) -> int:
        return len(self._engine)

    def nearest_to_few(
        self, measure: Measure, queries: object, k: object, mask: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]] | None:
        if self._is_zero is not None:
            return None
        return self._engine.nearest_to_few(measure, queries, k, mask)

    def run(self, search: Search, queries: Points | None, workers: int | None) -> None:
        zero_queries = self._is_zero if queries is None else zero_rows(queries)
        if zero_queries is None and self._is_zero is None:
            return self._engine.run(search, queries, workers)
        count = len(self if queries is None else queries)
        zero_queries = np.zeros(count, bool) if zero_queries is None else zero_queries
        shown = np.ones(len(self), bool) if search.mask is None else search.mask
        zeros = shown & (self._is_zero is not None and self._is_zero)
        reaches = np.broadcast_to(search.radii, count) >= 1
        at_one = [
            (np.flatnonzero(reaches & zero_queries), np.flatnonzero(shown)),
            (np.flatnonzero(reaches & ~zero_queries), np.flatnonzero(zeros)),
        ]
        radii, mask = np.where(zero_queries, -1.0, search.radii), shown & ~zeros
        options = search.k, radii, mask, search.skip

        if search.goal != "within":
            inner = Search(search.goal, search.measure, search.indices, search.distances, *options)
            self._engine.run(inner, queries, workers)
            for slots, rows in at_one:
                if search.goal == "count":
                    search.indices[slots] += _count(search, slots, rows)
                elif len(rows):
                    _merge_nearest(search, slots, rows)
            return None

        assert search.offsets is not None
        counts = np.diff(search.offsets)
        for slots, rows in at_one:
            counts[slots] -= _count(search, slots, rows)
        offsets = np.append(0, counts.cumsum())
        indices, distances = np.empty(offsets[-1], np.intp), np.empty(offsets[-1])
        inner = Search("within", search.measure, indices, distances, *options, offsets, True)
        self._engine.run(inner, queries, workers)
        hits = [(np.arange(count).repeat(counts), indices, distances)]
        for slots, rows in at_one:
            i, j = slots.repeat(len(rows)), np.tile(rows, len(slots))
            kept = slice(None) if search.skip is None else i != j if search.skip == "own" else i < j
            hits.append((i[kept], j[kept], np.ones(len(i))[kept]))
        i, j, distances = map(np.concatenate, zip(*hits, strict=True))
        order = np.lexsort((j, i) if search.by_row else (j, distances, i))
        search.indices[:] = j[order]
        if search.distances is not None:
            search.distances[:] = distances[order]
        return None


def _count(search: Search, slots: Rows, rows: Rows) -> Rows | int:
    """How many of the rows each slot may find."""
    if search.skip is None:
        return len(rows)
    through_own = rows.searchsorted(slots, "right")
    return len(rows) - through_own + (rows.searchsorted(slots) if search.skip == "own" else 0)


def _merge_nearest(search: Search, slots: Rows, rows: Rows) -> None:
    assert search.distances is not None
    lowest = np.append(rows[: search.k + 1], MISSING)
    indices = np.tile(lowest[:-1], (len(slots), 1))
    if search.skip:
        is_past_own = np.logical_or.accumulate(indices == slots[:, None], 1)
        indices = np.where(is_past_own, lowest[1:], indices)
    best = Neighbors(search.distances[slots], search.indices[slots])
    merge.merge(best, (np.where(indices == MISSING, np.inf, 1.0), indices), 0, 0, len(slots))
    search.distances[slots], search.indices[slots] = best
