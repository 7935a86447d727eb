"""Zero vectors under cosine. They have no direction, and are at exactly 1 from everything."""

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.threads import run_chunks
from knnfast._core import merge
from knnfast._core.base import Metric, zero_rows
from knnfast._core.hits import HitList
from knnfast._core.pairwise import Table
from knnfast._core.tree import Tree
from knnfast._engines.protocol import Chunk, Counts, Engine, Mask, Order, Ranking, Search, Stream
from knnfast._results import MISSING, Neighbors

SLOTS_AT_ONCE = 2**19


class ZeroVectors:
    """An engine that hides zero rows and zero queries from another, and answers for them."""

    arranged: Tree | None = None

    def __init__(self, engine: Engine, points: Points) -> None:
        self._engine, self._is_zero = engine, zero_rows(points)
        self.algorithm, self.points, self.box = engine.algorithm, engine.points, engine.box

    def __len__(self) -> int:
        return len(self._engine)

    def nearest(self, search: Search, found: Neighbors) -> None:
        zero_queries = self._zero_queries(search)
        self._engine.nearest(self._without_zeros(search, zero_queries), found)
        if zero_queries is None and self._is_zero is None:
            return
        shown = np.ones(len(self), np.bool_) if search.mask is None else search.mask.copy()
        reaches = np.broadcast_to(np.greater_equal(search.radii, 1), len(found.indices))
        if zero_queries is not None:
            _merge_at_one(search, found, reaches & zero_queries, shown)
            reaches = reaches & ~zero_queries
        if self._is_zero is not None:
            _merge_at_one(
                search, found, reaches & (found.distances[:, -1] >= 1), shown & self._is_zero
            )

    def count(self, search: Search, counts: Counts) -> None:
        zero_queries = self._zero_queries(search)
        if self._reaches_zeros(search, zero_queries):
            stream = TableStream(self._engine, search, "rows_alone")
            run_chunks(
                lambda *span: stream.count(counts, *span),
                len(counts),
                search.workers,
                stream.seconds,
            )
        else:
            self._engine.count(self._without_zeros(search, zero_queries), counts)

    def hits(self, search: Search, order: Order) -> Stream:
        zero_queries = self._zero_queries(search)
        if self._reaches_zeros(search, zero_queries):
            return TableStream(self._engine, search, order)
        return self._engine.hits(self._without_zeros(search, zero_queries), order)

    def nearest_to_few(
        self, metric: Metric, queries: object, k: object, mask: Mask = None
    ) -> Ranking | None:
        if self._is_zero is not None:
            return None
        return self._engine.nearest_to_few(metric, queries, k, mask)

    def near_one(self, metric: Metric, query: object, radius: object, listed: bool) -> None:
        return None

    def _zero_queries(self, search: Search) -> Mask:
        return self._is_zero if search.queries is None else zero_rows(search.query_points(self))

    def _reaches_zeros(self, search: Search, zero_queries: Mask) -> bool:
        has_zeros = zero_queries is not None or self._is_zero is not None
        return has_zeros and bool(np.max(search.radii, initial=0) >= 1)

    def _without_zeros(self, search: Search, zero_queries: Mask) -> Search:
        if zero_queries is not None:
            search = search._replace(radii=np.where(zero_queries, -1.0, search.radii))
        if self._is_zero is None:
            return search
        mask = ~self._is_zero if search.mask is None else search.mask & ~self._is_zero
        return search._replace(mask=mask)


def _merge_at_one(
    search: Search, found: Neighbors, queries: NDArray[np.bool_], rows: NDArray[np.bool_]
) -> None:
    """Offer the lowest of some rows to some queries, at a distance of 1."""
    k, chosen = found.indices.shape[1], np.flatnonzero(queries)
    lowest = np.append(np.flatnonzero(rows)[: k + 1], MISSING)
    for start in range(0, len(chosen), step := SLOTS_AT_ONCE // k + 1):
        slots = chosen[start : start + step]
        indices = np.tile(lowest[:-1], (len(slots), 1))
        if search.queries is None:
            is_past_own = np.logical_or.accumulate(indices == slots[:, None], axis=1)
            indices = np.where(is_past_own, lowest[1:], indices)
        best = found.distances[slots], found.indices[slots]
        merge.merge(best, (np.where(indices == MISSING, np.inf, 1.0), indices), 0, 0, len(slots))
        found.distances[slots], found.indices[slots] = best


class TableStream:
    """Hits picked from the table of all distances. A radius of 1 takes half the sphere anyway."""

    step = 1

    def __init__(self, engine: Engine, search: Search, order: Order) -> None:
        self._data, self._queries = engine.points(), search.query_points(engine)
        self._search, self._order, self.workers = search, order, search.workers
        self.seconds = 1e-6 + 1e-10 * self._data.size

    def find(self, counts: Counts | None, start: int, stop: int) -> tuple[Chunk, int]:
        hits = HitList(self._order)
        distances, is_hit = self._table(start, stop)
        for slot, (row, wanted) in enumerate(zip(distances, is_hit, strict=True), start):
            rows = np.flatnonzero(wanted)
            if self._order == "by_distance":
                rows = rows[np.argsort(row[rows], kind="stable")]
            hits.append(slot, rows.astype(np.int32), row[rows])
        if counts is not None:
            counts[start : start + len(is_hit)] = is_hit.sum(axis=1)
        return hits, start + len(is_hit)

    def count(self, counts: Counts, start: int, stop: int) -> int:
        is_hit = self._table(start, stop)[1]
        counts[start : start + len(is_hit)] = is_hit.sum(axis=1)
        return start + len(is_hit)

    def _table(self, start: int, stop: int) -> tuple[Points, NDArray[np.bool_]]:
        search, rows = self._search, len(self._data)
        stop = min(stop, start + SLOTS_AT_ONCE // (rows + 1) + 1)
        distances = np.empty((stop - start, rows))
        if rows:
            table = Table(search.metric, self._queries[start:stop], self._data, distances)
            run_chunks(table.fill, table.patches, 1, table.seconds_a_patch)
        radii = np.broadcast_to(search.radii, len(self._queries))
        is_hit = distances <= radii[start:stop, None]
        if search.mask is not None:
            is_hit &= search.mask
        if search.queries is None:
            offsets = np.arange(rows) - np.arange(start, stop)[:, None]
            is_hit &= offsets > 0 if search.later_rows_only else offsets != 0
        return distances, is_hit
