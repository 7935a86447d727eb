"""Weighted, Mahalanobis, Canberra and Bray-Curtis distances on the tree and the scan.

Those search proxies of the points, which only nominate rows for the formula to measure.
_core/formulas/proxies.h proves that none is missed.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from knnfast._base.checks import Points
from knnfast._base.formulas import seconds_a_pair
from knnfast._base.metrics import resolve_metric
from knnfast._base.threads import run_chunks
from knnfast._core.base import Metric, Request
from knnfast._core.formulas import PROXIED_P_LIMIT, Formula, Placing
from knnfast._core.hits import HitList, HitTable
from knnfast._engines.costs import QUERIES_WORTH_A_PROBE, ROWS_WORTH_A_PROBE, USUAL_K
from knnfast._engines.formulas.codes import sample_for_fitting
from knnfast._engines.formulas.direct import FormulaEngine
from knnfast._engines.protocol import (
    Chunk,
    Counts,
    Engine,
    Floats,
    Mask,
    Order,
    Radii,
    Ranking,
    Rows,
    Search,
    Stream,
)
from knnfast._results import Neighbors

Nominees = tuple[Rows, Rows, Rows]  # slots, offsets and rows

RATIOS = {"canberra": 0.35, "braycurtis": 0.2}  # and the distances up to which proxies serve
PROBES = 16
VALUES_AT_ONCE = 2**19  # of proxies, or of nominees
QUERIES_AT_ONCE = 1024  # of a search within radii
SECONDS_TO_PLACE_A_VALUE = 1e-9
SECONDS_OF_OVERHEAD = 4e-5
SECONDS_A_NOMINEE = 2e-8
SECONDS_TO_NOMINATE = 2e-6  # for one query, by the short way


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
        a_nominee = SECONDS_A_NOMINEE + seconds_a_pair(self._formula, points.shape[1])
        self._most_nominees = 64 + self._seconds_a_query / a_nominee  # a query, that pay
        if self._repays_proxies(metric, queries):
            proxied = ProxySearches(self._formula, self._points)
            if proxied.index(build, workers):
                self._proxied, self.algorithm = proxied, proxied.engine.algorithm

    def _repays_proxies(self, metric: Metric, queries: float) -> bool:
        points = self._points
        if self._formula.kind not in RATIOS:
            seconds = 2 * SECONDS_OF_OVERHEAD + SECONDS_TO_PLACE_A_VALUE * points.size
            return metric.p >= PROXIED_P_LIMIT and queries * self._seconds_a_query > seconds
        if len(points) < ROWS_WORTH_A_PROBE or queries < QUERIES_WORTH_A_PROBE:
            return False
        # A ratio's proxies rank rows nearly as it does only while the ratio is small.
        probes = points[:: len(points) // PROBES].copy()
        found = Neighbors(np.empty(shape := (len(probes), USUAL_K)), np.empty(shape, np.intp))
        super().nearest(Search(metric, probes, radii=1.0, workers=1), found)
        return bool(np.mean(found.distances[:, -1] < RATIOS[self._formula.kind]) > 0.8)

    def nearest_to_few(
        self, metric: Metric, queries: object, k: object, mask: Mask = None
    ) -> Ranking | None:
        if (
            (proxied := self._proxied) is None
            or self._seconds_a_query < SECONDS_TO_NOMINATE
            or metric.definition.check
        ):
            return super().nearest_to_few(metric, queries, k, mask)
        nominate = partial(proxied.engine.nearest_to_few, proxied.metric)
        return proxied.placing.nearest_to_few(self._points, nominate, metric, queries, k, mask)

    def nearest(self, search: Search, found: Neighbors) -> None:
        if (proxied := self._proxied_for(search)) and found.indices.shape[1] <= self._most_nominees:
            proxied.nearest(search, search.query_points(self), found)
        else:
            super().nearest(search, found)

    def hits(self, search: Search, order: Order) -> Stream:
        direct = super().hits(search, order)
        if proxied := self._proxied_for(search):
            queries = search.query_points(self)
            return ProxyStream(proxied, direct, self._most_nominees, search, queries, order)
        return direct

    def _proxied_for(self, search: Search) -> "ProxySearches | None":
        is_brief = search.size(self) * self._seconds_a_query < SECONDS_OF_OVERHEAD
        return None if is_brief else self._proxied


class ProxySearches:
    engine: Engine

    def __init__(self, formula: Formula, points: Points) -> None:
        self._formula, self._points, factor = formula, points, formula.factor
        if formula.kind in RATIOS:
            self.metric = resolve_metric("manhattan", dims=points.shape[1])
            self.placing = Placing(formula, points.shape[1])
            return
        dims = len(formula.axes if factor is None else factor)
        self.metric = resolve_metric("minkowski", formula.norm.p, dims)
        sample = sample_for_fitting(points) if len(points) else np.zeros((1, points.shape[1]))
        centre = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2].copy()
        lengths = formula.scales if factor is None else np.abs(factor).sum(axis=0)
        self.placing = Placing(formula, dims, centre, lengths)

    def index(self, build: Callable[[Points, Metric], Engine], workers: int | None) -> bool:
        """Build the engine, unless no axis counts or a point is too far out."""
        proxies, sizes = self.place(self._points, workers)
        if not self.metric.dims or (largest := sizes.max(initial=0)) == np.inf:
            return False
        self.placing.set_largest_size(largest)
        self.engine = build(proxies, self.metric)
        return True

    def place(self, points: Points, workers: int | None) -> tuple[Floats, Floats]:
        """The proxies and their sizes."""
        proxies, sizes = np.empty((len(points), self.metric.dims)), np.empty(len(points))
        dims = points.shape[1]
        seconds = SECONDS_TO_PLACE_A_VALUE * dims + seconds_a_pair(self._formula, dims)
        run_chunks(
            partial(self.placing.place, points, proxies, sizes), len(points), workers, seconds
        )
        return proxies, sizes

    def nearest(self, search: Search, queries: Points, found: Neighbors) -> None:
        """One more nominee than is wanted shows whether the others can be trusted."""
        (count, k), rows = found.indices.shape, len(self._points)
        request = search.request("nearest", found.indices, found.distances)
        width = max(min(k + 1 + (search.queries is None), rows), 1)
        for start in range(0, count, step := VALUES_AT_ONCE // max(width, queries.shape[1]) + 1):
            span, slots = slice(start, start + step), np.arange(start, min(start + step, count))
            proxies, sizes = self.place(queries[span], search.workers)
            is_unbounded = isinstance(search.radii, float) and search.radii == np.inf
            reach = np.inf if is_unbounded else self.placing.reaches(request, start, sizes)
            near = Neighbors(np.empty((len(slots), width)), np.empty((len(slots), width), np.intp))
            self.engine.nearest(self._search(search, proxies, reach, search.workers), near)
            nominees = slots, np.arange(0, near.indices.size + 1, width), near.indices
            work = partial(self.measure, nominees, queries, request, None)
            run_chunks(work, len(slots), search.workers, width * SECONDS_A_NOMINEE)

            reach = self.placing.open_reaches(request, start, sizes, near)
            if width < rows and len(unsure := np.flatnonzero(reach >= 0)):
                unsure = unsure[np.argsort(reach[unsure] == np.inf, kind="stable")]
                left = slots[unsure], proxies[unsure], reach[unsure]
                settle = partial(self._settle, search, queries, request, *left)
                run_chunks(settle, len(left[0]), search.workers, ProxyStream.seconds, 32)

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
        if reach[start] == np.inf:  # these come last
            slot = int(slots[start])
            self._formula.search(self._points, None, queries, request, None, slot, slot + 1)
            return start + 1
        span = slice(start, min(stop, start + QUERIES_AT_ONCE, int(reach.searchsorted(np.inf))))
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
        return Search(self.metric, proxies, reach, search.mask, workers)


class ProxyStream:
    """It leaves the rest of its queries to ``direct`` once a run has too many nominees."""

    seconds = 2e-6  # the radius decides, and the clock corrects this
    step = 32

    def __init__(
        self,
        proxied: ProxySearches,
        direct: Stream,
        most_nominees: float,
        search: Search,
        queries: Points,
        order: Order,
    ) -> None:
        self._proxied, self._search, self._queries, self._order = proxied, search, queries, order
        self._direct, self._most_nominees, self._is_crowded = direct, most_nominees, False
        self._at_once, self.workers = self.step, search.workers

    def find(self, counts: Counts | None, start: int, stop: int) -> tuple[Chunk, int]:
        if self._is_crowded:
            return self._direct.find(counts, start, stop)
        hits = HitList(self._order)
        return hits, self._run(self._search.request("within", counts), hits, start, stop)

    def count(self, counts: Counts, start: int, stop: int) -> int:
        if self._is_crowded:
            return self._direct.count(counts, start, stop)
        return self._run(self._search.request("count", counts), None, start, stop)

    def _run(self, request: Request, hits: HitList | None, start: int, stop: int) -> int:
        proxied, span = self._proxied, slice(start, min(stop, start + self._at_once))
        proxies, sizes = proxied.place(self._queries[span], workers=1)
        reach = proxied.placing.reaches(request, start, sizes)
        nominees = proxied.within(self._search, np.arange(start, span.stop), proxies, reach)
        proxied.measure(nominees, self._queries, request, hits, 0, done := len(nominees[0]))
        self._is_crowded = len(nominees[2]) > done * self._most_nominees
        self._at_once = min(4 * done, QUERIES_AT_ONCE)
        return start + done
