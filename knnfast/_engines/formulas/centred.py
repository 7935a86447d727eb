"""Correlation, which is the cosine distance of rows that have had their means taken off."""

from collections.abc import Callable

from knnfast._base.checks import Points
from knnfast._base.formulas import centred
from knnfast._base.metrics import resolve_metric
from knnfast._core.base import Metric
from knnfast._engines.formulas.direct import HeldPoints
from knnfast._engines.protocol import Counts, Engine, Order, Search, Stream
from knnfast._results import Neighbors


class CentredEngine(HeldPoints):
    def __init__(
        self,
        points: Points,
        metric: Metric,
        *,
        workers: int | None,
        queries: float,
        build: Callable[[Points, Metric], Engine],
    ) -> None:
        super().__init__(points, queries)
        self._cosine = resolve_metric("cosine", dims=points.shape[1])
        self._engine = build(centred(self._points, workers), self._cosine)
        self.algorithm = self._engine.algorithm

    def nearest(self, search: Search, found: Neighbors) -> None:
        self._engine.nearest(self._by_cosine(search), found)

    def count(self, search: Search, counts: Counts) -> None:
        self._engine.count(self._by_cosine(search), counts)

    def hits(self, search: Search, order: Order) -> Stream:
        return self._engine.hits(self._by_cosine(search), order)

    def _by_cosine(self, search: Search) -> Search:
        if search.queries is not None:
            search = search._replace(queries=centred(search.query_points(self), search.workers))
        return search._replace(metric=self._cosine)
