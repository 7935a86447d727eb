"""Measuring every row by a formula, or those that its codes let pass."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.formulas import formula_of, seconds_a_pair
from knnfast._base.threads import SECONDS_WORTH_A_THREAD, resolve_workers, run_chunks, usable_cpus
from knnfast._core.base import Metric, Request
from knnfast._core.formulas import GROUP_LIMIT, Codes
from knnfast._core.hits import HitList
from knnfast._core.tree import Tree
from knnfast._engines import costs
from knnfast._engines.formulas.codes import codes_for
from knnfast._engines.protocol import Chunk, Counts, Floats, Mask, Order, Ranking, Search, Stream
from knnfast._results import Neighbors

# The queries of a group hold their neighbours or hits until all have passed through the data...
HITS_A_GROUP = 2**17
SECONDS_A_GROUP = 0.1  # ...and cannot be interrupted
GAIN_FROM_CODES = 8


class HeldPoints:
    """An engine's points as they were given. It declines the short ways."""

    algorithm = "brute"
    arranged: Tree | None = None

    def __init__(self, points: Points, queries: float) -> None:
        self._points = points.copy() if queries == math.inf else points

    def __len__(self) -> int:
        return len(self._points)

    def points(self, rows: slice | NDArray[np.bool_] = slice(None)) -> Points:
        return self._points[rows]

    def nearest_to_few(
        self, metric: Metric, queries: object, k: object, mask: Mask = None
    ) -> Ranking | None:
        return None

    def near_one(self, metric: Metric, query: object, radius: object, listed: bool) -> None:
        return None

    def box(self, low: Floats, high: Floats) -> None:
        return None


class FormulaEngine(HeldPoints):
    def __init__(
        self, points: Points, metric: Metric, *, workers: int | None, queries: float, build: object
    ) -> None:
        super().__init__(points, queries)
        self._formula = formula_of(metric)
        self._codes = codes_for(self._points, self._formula, workers, queries)
        self._seconds_a_query = 3e-7 + len(points) * seconds_a_pair(self._formula, points.shape[1])

    def nearest(self, search: Search, found: Neighbors) -> None:
        stream = self._stream(search, k=found.indices.shape[1])
        request = search.request("nearest", found.indices, found.distances)
        work = partial(stream.run_group, request)
        run_chunks(work, len(found.indices), stream.workers, stream.seconds, stream.step)

    def count(self, search: Search, counts: Counts) -> None:
        stream = self.hits(search, "rows_alone")
        work = partial(stream.count, counts)
        run_chunks(work, len(counts), stream.workers, stream.seconds, stream.step)

    def hits(self, search: Search, order: Order) -> Stream:
        return self._stream(search, order)

    def nearest_to_few(
        self, metric: Metric, queries: object, k: object, mask: Mask = None
    ) -> Ranking | None:
        if type(k) is not int or metric.definition.check:
            return None
        codes, seconds = self._codes_for(k)
        most = min(int(2 * SECONDS_WORTH_A_THREAD / seconds) + 1, GROUP_LIMIT)
        return self._formula.nearest_to_few(self._points, codes, metric, queries, k, mask, most)

    def _codes_for(self, k: int) -> tuple[Codes | None, float]:
        """Any that suit this many neighbours, and the seconds that a query then takes."""
        if self._codes is None or k * costs.ROWS_FOR_EACH_NEIGHBOUR > len(self):
            return None, self._seconds_a_query
        return self._codes, self._seconds_a_query / GAIN_FROM_CODES

    def _stream(self, search: Search, order: Order = "rows_alone", k: int = 1) -> "GroupStream":
        codes, seconds = self._codes_for(k)
        queries = search.query_points(self)
        largest = int(min(GROUP_LIMIT, HITS_A_GROUP / k, max(SECONDS_A_GROUP / seconds, 4))) or 1
        run = partial(self._formula.search, self._points, codes, queries)
        return GroupStream(run, search, order, len(queries), seconds, largest)


class GroupStream:
    """Groups of queries that are as large as they can be, and as many as suits the threads."""

    def __init__(
        self,
        run: Callable[[Request, HitList | None, int, int], None],
        search: Search,
        order: Order,
        size: int,
        seconds: float,
        largest: int,
    ) -> None:
        self._run, self._search, self._order, self.seconds = run, search, order, seconds
        threads = 1
        if (worthwhile := int(size * seconds / SECONDS_WORTH_A_THREAD)) > 1:
            threads = min(resolve_workers(search.workers), usable_cpus(), worthwhile)
        self.workers: int | None = threads
        groups = threads * math.ceil(size / (largest * threads))
        self.step = self._found_at_once = math.ceil(size / groups) if size else 1

    def run_group(self, request: Request, start: int, stop: int) -> int:
        if (stop := min(stop, start + self.step)) > start:
            self._run(request, None, start, stop)
        return stop

    def count(self, counts: Counts, start: int, stop: int) -> int:
        return self.run_group(self._search.request("count", counts), start, stop)

    def find(self, counts: Counts | None, start: int, stop: int) -> tuple[Chunk, int]:
        """A group with too many hits to hold gives up, and smaller ones take its place."""
        request = self._search.request("within", counts)
        while (size := min(stop - start, self._found_at_once)) > 1:
            self._run(
                request, hits := HitList(self._order, HITS_A_GROUP // size), start, start + size
            )
            if not hits.overfull:
                return hits, start + size
            self._found_at_once = max(size // 4, 1)
        self._run(request, hits := HitList(self._order), start, start + 1)
        return hits, start + 1
