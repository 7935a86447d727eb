"""An index's rows at one moment, and each kind of search on them. Arguments are trusted.

Masks and results go by row number. Without queries, a search answers for each row ever issued, and
a removed row finds nothing. It then needs a snapshot that is whole: one segment, all of it live.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from knnfast._base.checks import VALUES_A_PASS, Points
from knnfast._base.memory import require_memory
from knnfast._core import merge
from knnfast._core.base import Metric
from knnfast._engines.costs import COST_OF_THE_REMOVED, QUERIES_WORTH_SHOWN
from knnfast._engines.protocol import Counts, Engine, Floats, Mask, Order, Ranking, Rows, Search
from knnfast._parts import hits, masked, nearest
from knnfast._parts.components import components
from knnfast._parts.part import Numbering, Part, Parts
from knnfast._parts.spanning import spanning_tree
from knnfast._results import MISSING, Edges, Hits, Neighbors


@dataclass(slots=True)
class Segment:
    """An engine over the index's points ``start`` to ``stop``, removed ones included.

    ``price`` is the seconds that it took to build, and ``rent`` the seconds that searches would
    have saved had it been built again together with the segments after it.
    """

    engine: Engine
    start: int
    stop: int
    rows: Numbering
    price: float
    rent: float = 0.0


class Snapshot:
    """Segments in the order of their rows. ``live`` has an entry for each of their points."""

    def __init__(self, segments: tuple[Segment, ...], live: Mask, size: int, issued: int) -> None:
        self._segments, self._live, self.size, self.issued = segments, live, size, issued
        self._first = Part(segments[0].engine, segments[0].rows)
        self.engine = self._first.engine
        self.algorithm = self.engine.algorithm
        self.extra_parts = len(segments) - (live is None)
        self.overdue = False  # whether a segment's rent has passed its price
        if not self.extra_parts and not self._first.is_renumbered:
            self.nearest_to_few = self._first.engine.nearest_to_few  # type: ignore[method-assign]

    @property
    def _parts(self) -> Parts:
        """A sole part pays no rent, and so needs no timing."""
        return self if self.extra_parts else [self._first]

    def __iter__(self) -> Iterator[Part]:
        """The parts. The time that is spent on them is charged as rent."""
        began, ends, live = perf_counter(), [], self._live
        for each in self._segments:
            yield Part(
                each.engine, each.rows, None if live is None else live[each.start : each.stop]
            )
            ends.append(perf_counter())
        if live is not None:
            self._segments[0].rent += COST_OF_THE_REMOVED * (ends[0] - began)
        for segment, end in zip(self._segments, ends, strict=True):
            segment.rent += ends[-1] - end
            self.overdue |= segment.rent > segment.price

    def nearest_to_few(self, metric: Metric, queries: object, k: object) -> Ranking | None:
        if type(k) is not int or k > self.size:
            return None
        best = None
        for engine, rows, live in self:
            wanted = k if best is None else min(k, len(engine))
            try:
                found = engine.nearest_to_few(metric, queries, wanted, live)
            except OverflowError:
                return None
            if found is None:
                return None
            count = len(found[0]) if found[0].ndim == 2 else 1
            if best is None:
                merge.renumber(best := found, rows, 0, count)
            else:
                merge.merge(best, found, rows, 0, count)
        return best

    def nearest(self, search: Search, k: int) -> Neighbors:
        if search.queries is not None:
            found = nearest.room_for_neighbors(len(search.queries), k)
            if search.mask is None or len(search.queries) < QUERIES_WORTH_SHOWN:
                return nearest.fill_nearest(found, self._parts, search)
            parts = (masked.unmasked(part, search, found) for part in self)
            return nearest.fill_nearest(found, parts, search._replace(mask=None))

        self._require_room_for_every_row(16 * k)
        everyone = nearest.room_for_neighbors(self.issued, k)
        found, (engine, rows, _) = nearest.rows_of(everyone, slice(self.size)), self._first
        own = self._first.own(search)
        if shown := masked.shown_part(engine.points, own, found):
            masked.fill_from_shown(found, shown, engine.points, own)
        else:
            nearest.fill_nearest(found, [Part(engine)], own)
        if not isinstance(rows, int):
            nearest.renumber(found, rows, search.workers)
            _spread(everyone.distances, rows, math.inf)
            _spread(everyone.indices, rows, MISSING)
        return everyone

    def count(self, search: Search) -> Counts:
        if search.queries is not None:
            return hits.count(self._parts, search, len(search.queries))
        counts = hits.count([Part(self._first.engine)], self._first.own(search), self.size)
        return self._for_every_row(counts)

    def within(self, search: Search, order: Order) -> Hits:
        if search.queries is not None:
            return hits.within(self._parts, search, len(search.queries), order)
        engine, rows, _ = self._first
        found = hits.within([Part(engine)], self._first.own(search), self.size, order)
        if isinstance(rows, int):
            return found
        hits.renumber(found.indices, rows, search.workers)
        self._require_room_for_every_row(8)
        offsets = np.zeros(self.issued + 1, np.intp)
        offsets[1:][rows] = found.offsets[1:]
        return found._replace(offsets=np.maximum.accumulate(offsets, out=offsets))

    def pairs(self, search: Search) -> Rows:
        found = hits.pairs(self._first.engine, self._first.own(search))
        if self._first.is_renumbered:
            hits.renumber(found, self._first.rows, search.workers)
        return found

    def components(self, search: Search) -> Rows:
        labels = components(self._first.engine, self._first.own(search))
        return self._for_every_row(labels + 1) - 1 if self._first.is_renumbered else labels

    def spanning_tree(self, search: Search) -> Edges:
        edges = spanning_tree(self._first.engine, self._first.own(search))
        if self._first.is_renumbered:
            hits.renumber(edges.pairs, self._first.rows, search.workers)
        return edges

    def box(self, search: Search, low: Floats, high: Floats) -> Rows:
        """The rows inside a box, ascending. Only the search's mask applies."""
        found = []
        for part in self:
            inside, mask = part.engine.box(low, high), part.own(search).mask
            if inside is None:
                inside = _rows_inside(part.engine.points(), low, high)
            found.append(inside if mask is None else inside[mask[inside]])
            if part.is_renumbered:
                hits.renumber(found[-1], part.rows, workers=1)
        return found[0] if len(found) == 1 else np.concatenate(found)

    def _for_every_row(self, counts: Counts) -> Counts:
        if isinstance(rows := self._first.rows, int):
            return counts
        self._require_room_for_every_row(8)
        spread = np.zeros(self.issued, np.intp)
        spread[rows] = counts
        return spread

    def _require_room_for_every_row(self, bytes_a_row: int) -> None:
        if self.issued > self.size:
            what = f"an answer for each of the {self.issued:,} rows ever issued"
            require_memory(bytes_a_row * self.issued, what, "pass index.data as the queries")


def _spread(answers: Points, rows: Rows, empty: float) -> None:
    """Move the first answers to their ascending ``rows``, last first, and empty those between."""
    step, end = nearest.SLOTS_A_BLOCK // answers.shape[1] + 1, len(answers)
    for start in reversed(range(0, len(rows), step)):
        some = answers[start : min(start + step, len(rows))].copy()
        first = rows[start] if start else 0
        answers[first:end] = empty
        answers[rows[start : start + step]], end = some, first


def _rows_inside(points: Points, low: Floats, high: Floats) -> Rows:
    inside = np.empty(len(points), np.bool_)
    step = VALUES_A_PASS // points.shape[1] + 1
    for start in range(0, len(points), step):
        some = points[start : start + step]
        inside[start : start + step] = ((low <= some) & (some <= high)).all(axis=1)
    return np.flatnonzero(inside)
