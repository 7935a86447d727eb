"""The scan engine: choosing whether to screen, and sharing queries or data among threads."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points, is_ready
from knnfast._base.metrics import placed_for_reading
from knnfast._base.threads import SECONDS_WORTH_A_THREAD, resolve_workers, run_chunks, usable_cpus
from knnfast._core import merge
from knnfast._core.base import Metric, Request
from knnfast._core.hits import HitList
from knnfast._core.scan import GROUP_LIMIT, Codes, Scan, can_be_coded, nearest_to_few
from knnfast._core.tree import Tree
from knnfast._engines import costs
from knnfast._engines.codes import encode
from knnfast._engines.copies import find_copies
from knnfast._engines.protocol import Chunk, Counts, Floats, Mask, Order, Ranking, Search
from knnfast._results import Neighbors

# With fewer queries than this for each thread, reading the data takes longer than searching it.
QUERIES_WORTH_A_THREAD = 32
# Threads that divide the data each find k neighbours, in arrays of their own.
ROWS_A_NEIGHBOUR_TO_DIVIDE = 64
MOST_DIVIDED_SLOTS = 2**19
# The queries of a group hold their hits until all have passed through the data.
HITS_A_GROUP = 2**18


def _copied(points: Points, workers: int | None) -> Points:
    copy = np.empty_like(points)

    def copy_rows(start: int, stop: int) -> None:
        copy[start:stop] = points[start:stop]

    seconds = costs.SECONDS_TO_MOVE_A_VALUE * points.shape[1] * points.itemsize
    run_chunks(copy_rows, len(points), workers, seconds)
    return copy


def scan_can_check(matrix: NDArray[Any], metric: Metric, queries: int) -> bool:
    """Whether a scan can be its own check of the data, which would otherwise double its time."""
    if not 0 < queries < costs.QUERIES_WORTH_CODES or metric.definition.place:
        return False
    return is_ready(matrix) and matrix.dtype != np.float16 and can_be_coded(metric)


class ScanEngine:
    """With a number of ``queries``, it serves one search of that size and borrows the points.

    If they are ``unchecked`` and may be bad, the search raises SuspectData.
    """

    algorithm = "brute"
    arranged: Tree | None = None

    def __init__(
        self,
        points: Points,
        metric: Metric,
        *,
        workers: int | None = None,
        queries: float = math.inf,
        unchecked: bool = False,
    ) -> None:
        given = _copied(points, workers) if queries == math.inf else points
        self._data = placed_for_reading(given, metric, workers)
        self._points = given if metric.definition.place else self._data
        self._p, self._unchecked = metric.p, unchecked
        rows, dims = self._data.shape
        screened = costs.worth_coding(rows, metric, queries)
        self._codes = encode(self._data, metric, workers, queries) if screened else None
        self._copies = find_copies(self._data) if screened else None
        screened = self._codes is not None
        # So many lone queries are over before a second thread could help.
        self._few = 2 * SECONDS_WORTH_A_THREAD / costs.scan_seconds_a_query(rows, dims, screened, 1)

    def __len__(self) -> int:
        return len(self._data)

    def points(self, rows: slice | NDArray[np.bool_] = slice(None)) -> Points:
        return self._points[rows]

    def nearest(self, search: Search, found: Neighbors) -> None:
        count, k = found.indices.shape
        if self._copies and not search.later_rows_only:
            search = search._replace(mask=self._copies.first_few(k + 1, search.mask))
        stream = self._stream(search, k)
        if self._should_divide(search, stream, k):
            shape = count, k
            others = [(np.empty(shape), np.empty(shape, np.intp)) for _ in range(1, stream.threads)]
            with suppress(OverflowError):  # in one part, where it may not be part of the answer
                stream.run_in_parts([search.request("nearest", i, d) for d, i in [found, *others]])
                for other in others:
                    merge.merge(found, other, 0, 0, count)
                return
        request = search.request("nearest", found.indices, found.distances)
        stream.run(partial(stream.scan.run, request))

    def count(self, search: Search, counts: Counts) -> None:
        stream = self._stream(search)
        if self._should_divide(search, stream, 1):
            by_part = np.empty((stream.threads, len(counts)), np.intp)
            stream.run_in_parts([search.request("count", each) for each in by_part])
            by_part.sum(axis=0, out=counts)
        else:
            stream.run(partial(stream.count, counts))

    def hits(self, search: Search, order: Order) -> "ScanStream":
        return self._stream(search, order=order)

    def nearest_to_few(
        self, metric: Metric, queries: object, k: object, mask: Mask = None
    ) -> Ranking | None:
        if type(k) is not int:
            return None
        codes = self._codes_for(metric, k)
        if self._copies and mask is None:
            mask = self._copies.first_few(k + 1)
        return nearest_to_few(self._data, codes, metric, queries, k, mask, self._few)

    def near_one(self, metric: Metric, query: object, radius: object, listed: bool) -> None:
        return None

    def box(self, low: Floats, high: Floats) -> None:
        return None

    def _codes_for(self, metric: Metric, k: int) -> Codes | None:
        suits = metric.p == self._p and k * costs.ROWS_FOR_EACH_NEIGHBOUR <= len(self._data)
        return self._codes if suits else None

    def _stream(self, search: Search, k: int = 0, order: Order = "rows_alone") -> "ScanStream":
        queries = self._data
        if search.queries is not None:
            queries = placed_for_reading(search.query_points(self), search.metric, search.workers)
        codes = self._codes_for(search.metric, k)
        rows, dims = self._data.shape
        seconds = costs.scan_seconds_a_query(rows, dims, codes is not None, len(queries))
        # The rows of a zone want the same other zones, and so go through the data together.
        slots = codes.rows_by_zone if codes and search.queries is None else None
        scan = Scan(self._data, codes, queries, self._unchecked, slots)
        return ScanStream(scan, search, order, len(queries), seconds)

    def _should_divide(self, search: Search, stream: "ScanStream", k: int) -> bool:
        """Whether threads should each take all the queries, and a part of the data."""
        threads, queries = stream.threads, stream.size
        if threads == 1 or search.queries is None or queries >= QUERIES_WORTH_A_THREAD * threads:
            return False
        enough_rows = len(self) >= threads * ROWS_A_NEIGHBOUR_TO_DIVIDE * max(k, 8)
        return enough_rows and queries * k <= MOST_DIVIDED_SLOTS


class ScanStream:
    """The data is read once for each group of queries, so groups are as large as they can be."""

    def __init__(self, scan: Scan, search: Search, order: Order, size: int, seconds: float) -> None:
        self.scan, self._search, self._order = scan, search, order
        self.size, self.seconds = size, seconds
        self.threads = 1
        if (worthwhile := int(size * seconds / SECONDS_WORTH_A_THREAD)) > 1:
            # Threads beyond the CPUs would only make the groups smaller.
            self.threads = min(resolve_workers(search.workers), usable_cpus(), worthwhile)
        self.workers: int | None = self.threads
        scan.threads = self.threads
        groups = self.threads * math.ceil(size / (GROUP_LIMIT * self.threads))
        step = math.ceil(size / groups) if size else 1
        self.step = self._found_at_once = step if step <= 8 else 8 * math.ceil(step / 8)

    def run(self, work: Callable[[int, int], int | None]) -> None:
        if self.size:
            run_chunks(work, self.size, self.threads, self.seconds, self.step)

    def run_in_parts(self, requests: list[Request]) -> None:
        parts = len(requests)

        def run_parts(start: int, stop: int) -> None:
            for part in range(start, stop):
                self.scan.run(requests[part], 0, self.size, part=part, parts=parts)

        run_chunks(run_parts, parts, workers=parts, seconds=1.0)  # so long that each is a chunk

    def find(self, counts: Counts | None, start: int, stop: int) -> tuple[Chunk, int]:
        """A group with too many hits to hold gives up early, and a smaller one takes its place."""
        request = self._search.request("within", counts)
        while True:
            size = min(stop - start, self._found_at_once)
            hits = HitList(self._order, HITS_A_GROUP // size) if size > 1 else HitList(self._order)
            self.scan.run(request, start, start + size, hits=hits)
            if not hits.overfull:
                break
            self._found_at_once = max(size // 4, 1)
        if hits.nbytes < HITS_A_GROUP // 2:
            self._found_at_once = min(2 * self._found_at_once, self.step)
        return hits, start + size

    def count(self, counts: Counts, start: int, stop: int) -> int:
        self.scan.run(self._search.request("count", counts), start, stop)
        return stop
