"""Weighted and Mahalanobis distances on the tree and the scan.

A point's *proxy* is its offset from a centre, times the scales or the factor. The plain Lp distance
of two proxies is the metric's own but for rounding, which grows with the offsets. So the proxies
only nominate rows, and the formula measures those from the points themselves.

Let a point's *size* be the sum over the axes of its offset times the L1 length of what that axis
maps to. In any order of adding, a proxy is off by at most (dims + 1) 2^-53 times its size in L1,
and so are the formula's products by the sum of both sizes. By the triangle inequality, a row within
r of a query then has a proxy within r and those errors of the query's. Below p = 1 that inequality
holds between the p-th powers.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from knnfast._base.checks import Points
from knnfast._base.metrics import resolve_metric
from knnfast._base.threads import run_chunks
from knnfast._core.base import Metric, Request
from knnfast._core.formulas import Formula
from knnfast._core.hits import HitList, HitTable
from knnfast._engines.formulas.codes import sample_for_fitting
from knnfast._engines.formulas.direct import FormulaEngine
from knnfast._engines.protocol import (
    Chunk,
    Counts,
    Engine,
    Floats,
    Order,
    Radii,
    Rows,
    Search,
    Stream,
)
from knnfast._results import MISSING, Neighbors

Nominees = tuple[Rows, Rows, Rows]  # slots, offsets and rows

# Within these, no distance between proxies overflows.
LARGEST_SIZE, LEAST_P = 1e140, 0.25
# Covers the terms that underflow in a distance which is not rescued.
LEAST_ERROR = 1e-80
VALUES_AT_ONCE = 2**19  # of proxies, or of nominees
QUERIES_AT_ONCE = 1024  # of a search within radii
SECONDS_TO_PLACE_A_VALUE = 3e-9
SECONDS_OF_OVERHEAD = 4e-5
SECONDS_A_NOMINEE = 2e-8


class Placing:
    """The map from points to their proxies, and the bound on what it gets wrong."""

    def __init__(self, formula: Formula, points: Points, workers: int | None) -> None:
        self._p, dims = formula.norm.p, points.shape[1]
        self._is_squared = formula.norm.definition.is_squared
        self._centre = np.zeros(dims)
        if len(points):
            self._centre = np.median(sample_for_fitting(points), axis=0)
        self._axes: Rows | None = None  # those that count, if some do not
        self._lengths = np.zeros(dims)
        if formula.factor is None:
            self._lengths[formula.axes] = self._map = formula.scales
            self._axes = formula.axes if len(formula.axes) < dims else None
        else:
            self._map = np.empty((dims, len(formula.factor)))
            self._map[formula.axes] = formula.factor.T
            self._lengths = np.abs(self._map).sum(axis=1)
        self.dims: int = self._map.shape[-1]
        self.proxies, sizes = self.place(points, workers)
        self.largest_size = float(sizes.max(initial=0))

    def place(self, points: Points, workers: int | None) -> tuple[Floats, Floats]:
        """The proxies and their sizes. One that is too large is 0, with an infinite size."""
        proxies, sizes = np.empty((len(points), self.dims)), np.empty(len(points))
        most = VALUES_AT_ONCE // (16 * len(self._centre)) + 16  # which stay in the cache

        def place_some(start: int, stop: int) -> int:
            span = slice(start, min(stop, start + most))
            with np.errstate(all="ignore"):
                offsets = points[span] - self._centre
                if self._map.ndim == 2:
                    np.matmul(offsets, self._map, out=proxies[span])
                else:
                    counted = offsets if self._axes is None else offsets[:, self._axes]
                    np.multiply(counted, self._map, out=proxies[span])
                np.matmul(np.abs(offsets, out=offsets), self._lengths, out=sizes[span])
            return int(span.stop)

        run_chunks(place_some, len(points), workers, SECONDS_TO_PLACE_A_VALUE * len(self._centre))
        if not sizes.max(initial=0) <= LARGEST_SIZE:
            too_large = ~(sizes <= LARGEST_SIZE)
            proxies[too_large], sizes[too_large] = 0, np.inf
        return proxies, sizes

    def reach(self, radii: Radii, sizes: Floats) -> Floats:
        """How far from a query's proxy lie those of the rows within its radius."""
        dims, p = len(self._centre), min(self._p, 1)
        rounding = (dims + 8) * 2.0**-50
        errors = (rounding * (sizes + self.largest_size) + LEAST_ERROR) * dims ** (1 / p - 1)
        lengths = np.maximum(radii, 0) ** (0.5 if self._is_squared else 1)
        with np.errstate(over="ignore"):
            reach = lengths + errors if p == 1 else (lengths**p + errors**p) ** (1 / p)
            # Each of the two distances has a rounding for each axis, and those of its root.
            return np.where(np.less(radii, 0), -1.0, reach * (1 + (rounding + 2.0**-38) / p))


class ProxyEngine(FormulaEngine):
    """It measures every row where proxies would not pay, or cannot be had."""

    def __init__(
        self,
        points: Points,
        metric: Metric,
        *,
        workers: int | None,
        queries: float,
        build: Callable[[Points, Metric], Engine],
    ) -> None:
        super().__init__(points, metric, workers=workers, queries=queries, build=build)
        self._proxied: ProxySearches | None = None
        seconds_to_place = 2 * SECONDS_OF_OVERHEAD + SECONDS_TO_PLACE_A_VALUE * points.size
        if metric.p >= LEAST_P and queries * self._seconds_a_query > seconds_to_place:
            placing = Placing(self._formula, self._points, workers)
            if placing.dims and placing.largest_size <= LARGEST_SIZE:
                self._proxied = ProxySearches(self._formula, self._points, placing, build)
                self.algorithm = self._proxied.engine.algorithm

    def nearest(self, search: Search, found: Neighbors) -> None:
        if proxied := self._proxied_for(search):
            proxied.nearest(search, search.query_points(self), found)
        else:
            super().nearest(search, found)

    def hits(self, search: Search, order: Order) -> Stream:
        if proxied := self._proxied_for(search):
            return ProxyStream(proxied, search, search.query_points(self), order)
        return super().hits(search, order)

    def _proxied_for(self, search: Search) -> "ProxySearches | None":
        is_brief = search.size(self) * self._seconds_a_query < SECONDS_OF_OVERHEAD
        return None if is_brief else self._proxied


class ProxySearches:
    def __init__(
        self,
        formula: Formula,
        points: Points,
        placing: Placing,
        build: Callable[[Points, Metric], Engine],
    ) -> None:
        self._formula, self._points, self.placing = formula, points, placing
        self._metric = resolve_metric("minkowski", formula.norm.p, placing.dims)
        self.engine = build(placing.proxies, self._metric)
        del placing.proxies

    def nearest(self, search: Search, queries: Points, found: Neighbors) -> None:
        """One more nominee than is wanted shows whether the others can be trusted."""
        (count, k), rows = found.indices.shape, len(self._points)
        request = search.request("nearest", found.indices, found.distances)
        width = max(min(k + 1 + (search.queries is None), rows), 1)
        for start in range(0, count, step := VALUES_AT_ONCE // max(width, queries.shape[1]) + 1):
            span, slots = slice(start, start + step), np.arange(start, min(start + step, count))
            proxies, sizes = self.placing.place(queries[span], search.workers)
            radii = reach = radii_of(search, span)
            if not (isinstance(radii, float) and radii == np.inf):
                reach = self.placing.reach(radii, sizes)
            near = Neighbors(np.empty((len(slots), width)), np.empty((len(slots), width), np.intp))
            self.engine.nearest(self._search(search, proxies, reach, search.workers), near)
            nominees = slots, np.arange(0, near.indices.size + 1, width), near.indices
            work = partial(self.measure, nominees, queries, request, None)
            run_chunks(work, len(slots), search.workers, width * SECONDS_A_NOMINEE)

            reach = self.placing.reach(np.minimum(found.distances[span, -1], radii), sizes)
            is_open = (near.distances[:, -1] <= reach) & (near.indices[:, -1] != MISSING)
            if width < rows and is_open.any():
                left = slots[is_open], proxies[is_open], reach[is_open]
                work = partial(self._settle, search, queries, request, *left)
                run_chunks(work, len(left[0]), search.workers, ProxyStream.seconds, 32)

    def _settle(
        self,
        search: Search,
        queries: Points,
        request: Request,
        slots: Rows,
        proxies: Floats,
        reach: Floats,
        start: int,
        stop: int,
    ) -> int:
        """Answer again from every row that could tie with the k-th."""
        span = slice(start, min(stop, start + QUERIES_AT_ONCE))
        nominees = self.within(search, slots[span], proxies[span], reach[span])
        self.measure(nominees, queries, request, None, 0, len(nominees[0]))
        return start + len(nominees[0])

    def within(self, search: Search, slots: Rows, proxies: Floats, reach: Floats) -> Nominees:
        """The nominees of the first queries: of as many as there is room for, or of one."""
        size = len(slots)
        while True:
            stream = self.engine.hits(
                self._search(search, proxies[:size], reach[:size], workers=1), "rows_alone"
            )
            offsets, chunks, done = np.zeros(size + 1, np.intp), [], 0
            while done < size and (size == 1 or offsets.sum() <= VALUES_AT_ONCE):
                chunk, done = stream.find(offsets[1:], done, size)
                chunks.append(chunk)
            if done == size:
                break
            size = max(min(done, size // 2), 1)
        rows = np.empty(np.cumsum(offsets, out=offsets)[-1], np.intp)
        table = HitTable(offsets[:-1].copy(), rows, None)
        for chunk in chunks:
            chunk.write(table)
        return slots[:size], offsets, rows

    def measure(
        self,
        nominees: Nominees,
        queries: Points,
        request: Request,
        hits: HitList | None,
        start: int,
        stop: int,
    ) -> None:
        self._formula.search_nominees(self._points, nominees, queries, request, hits, start, stop)

    def _search(self, search: Search, proxies: Floats, reach: Radii, workers: int | None) -> Search:
        return Search(self._metric, proxies, reach, search.mask, workers)


def radii_of(search: Search, span: slice) -> Radii:
    return search.radii if isinstance(search.radii, float) else search.radii[span]


class ProxyStream:
    seconds = 2e-6  # the radius decides, and the clock corrects this
    step = 32

    def __init__(
        self, proxied: ProxySearches, search: Search, queries: Points, order: Order
    ) -> None:
        self._proxied, self._search, self._queries, self._order = proxied, search, queries, order
        self.workers = search.workers

    def find(self, counts: Counts | None, start: int, stop: int) -> tuple[Chunk, int]:
        hits = HitList(self._order)
        return hits, self._run(self._search.request("within", counts), hits, start, stop)

    def count(self, counts: Counts, start: int, stop: int) -> int:
        return self._run(self._search.request("count", counts), None, start, stop)

    def _run(self, request: Request, hits: HitList | None, start: int, stop: int) -> int:
        proxied, span = self._proxied, slice(start, min(stop, start + QUERIES_AT_ONCE))
        proxies, sizes = proxied.placing.place(self._queries[span], workers=1)
        reach = proxied.placing.reach(radii_of(self._search, span), sizes)
        nominees = proxied.within(self._search, np.arange(start, span.stop), proxies, reach)
        proxied.measure(nominees, self._queries, request, hits, 0, len(nominees[0]))
        return start + len(nominees[0])
