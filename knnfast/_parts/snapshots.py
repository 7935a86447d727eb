"""An index's rows at one moment, and each kind of search on them. Arguments are trusted.

Masks and results go by row number. Engines number their own points from 0, in the same order, so
ties fall the same way in both.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.memory import require_memory
from knnfast._core.base import Measure
from knnfast._engines.protocol import Engine
from knnfast._parts import hits as _queries
from knnfast._parts import nearest as _merge
from knnfast._parts.hits import Mask, Radii
from knnfast._parts.masked import hides_too_much, nearest_shown
from knnfast._results import MISSING, Hits, Neighbors

Rows = NDArray[np.intp]
Bounds = NDArray[np.float64]
Few = tuple[NDArray[np.float64], Rows] | None

# The share of a search's time that is put down to passing over removed points.
COST_OF_THE_REMOVED = 0.25
# Later segments answer this many neighbours at a time, so that they need no second output.
SLOTS_A_PASS = 2**21


class Whole:
    """One engine with every live row and no other. ``rows`` is None if none was ever removed.

    Without queries, a search answers for each row ever issued; a removed row finds nothing.
    """

    def __init__(self, engine: Engine, measure: Measure, rows: Rows | None, issued: int) -> None:
        self.engine, self._measure, self._rows = engine, measure, rows
        self.size, self.issued = len(engine), issued
        if rows is None:
            self.nearest_to_few = engine.nearest_to_few  # type: ignore[method-assign]

    def nearest_to_few(self, measure: Measure, queries: object, k: object) -> Few:
        few = self.engine.nearest_to_few(measure, queries, k)
        return few and (few[0], self._renumbered(few[1]))

    def nearest(
        self, queries: Points | None, k: int, radii: Radii, mask: Mask, workers: int | None
    ) -> Neighbors:
        radii, mask = self._own_radii(queries, radii), self._own_mask(mask)
        if mask is not None and hides_too_much(mask, len(mask if queries is None else queries)):
            found = nearest_shown(
                self.engine.points(), self._measure, queries, k, radii, mask, workers
            )
        else:
            found = _queries.nearest(self.engine, self._measure, queries, k, radii, mask, workers)
        if self._rows is None:
            return found
        _merge.renumber(found, self._rows, workers)
        if queries is not None:
            return found
        distances = self._for_every_row(found.distances, math.inf)
        return Neighbors(distances, self._for_every_row(found.indices, MISSING))

    def count(self, queries: Points | None, radii: Radii, mask: Mask, workers: int | None) -> Rows:
        radii, mask = self._own_radii(queries, radii), self._own_mask(mask)
        counts = _queries.count(self.engine, self._measure, queries, radii, mask, workers)
        return counts if self._rows is None or queries is not None else self._for_every_row(counts)

    def within(
        self,
        queries: Points | None,
        radii: Radii,
        mask: Mask,
        workers: int | None,
        by_row: bool,
        measured: bool = True,
    ) -> Hits:
        radii, mask = self._own_radii(queries, radii), self._own_mask(mask)
        hits = _queries.within(
            self.engine, self._measure, queries, radii, mask, workers, by_row, measured
        )
        if self._rows is None:
            return hits
        offsets = hits.offsets
        if queries is None:
            offsets = np.append(0, self._for_every_row(np.diff(offsets)).cumsum())
        return Hits(offsets, self._rows[hits.indices], hits.distances)

    def pairs(self, radius: float, mask: Mask, workers: int | None) -> Rows:
        mask = self._own_mask(mask)
        return self._renumbered(_queries.pairs(self.engine, self._measure, radius, mask, workers))

    def box(self, low: Bounds, high: Bounds, mask: Mask) -> Rows:
        return self._renumbered(_queries.box(self.engine, low, high, self._own_mask(mask)))

    def _own_mask(self, mask: Mask) -> Mask:
        return mask if mask is None or self._rows is None else mask[self._rows]

    def _own_radii(self, queries: Points | None, radii: Radii) -> Radii:
        if queries is not None or self._rows is None or isinstance(radii, float):
            return radii
        return radii[self._rows]

    def _renumbered(self, indices: Rows) -> Rows:
        return indices if self._rows is None else self._rows[indices]

    def _for_every_row(self, results: Points, empty: float = 0) -> Points:
        shape = self.issued, *results.shape[1:]
        what = f"an answer for each of the {self.issued:,} rows ever issued"
        require_memory(16 * math.prod(shape), what, "pass index.data as the queries")
        spread = np.full(shape, empty, results.dtype)
        spread[self._rows] = results
        return spread


@dataclass(slots=True)
class Segment:
    """An engine over the index's points ``start`` to ``stop``, removed ones included.

    ``price`` is the seconds that it took to build, and ``rent`` the seconds that searches would
    have saved had it been built again together with the segments after it.
    """

    engine: Engine
    start: int
    stop: int
    rows: _merge.Numbering
    price: float
    rent: float = 0.0


class Segmented:
    """Segments in the order of their rows. ``live`` has an entry for each of their points."""

    def __init__(
        self, segments: tuple[Segment, ...], measure: Measure, live: Mask, size: int, issued: int
    ) -> None:
        self._segments, self._measure, self._live = segments, measure, live
        self.engine, self.size, self.issued = segments[0].engine, size, issued
        self.extra_parts = len(segments) - (live is None)
        self.overdue = False  # whether a segment's rent has passed its price

    def nearest_to_few(self, measure: Measure, queries: object, k: object) -> Few:
        if type(k) is not int or k > self.size:
            return None
        best = None
        for segment, live in self._parts(None):
            wanted = k if best is None else min(k, segment.stop - segment.start)
            try:
                part = segment.engine.nearest_to_few(measure, queries, wanted, live)
            except OverflowError:
                return None
            if part is None:
                return None
            best = _merge.merge_few(best, part, segment.rows)
        return best

    def nearest(
        self, queries: Points, k: int, radii: Radii, mask: Mask, workers: int | None
    ) -> Neighbors:
        parts, step = self._parts(mask), SLOTS_A_PASS // k + 1
        first, shown = next(parts)
        best = _merge.nearest_in_part(
            first.engine, self._measure, queries, k, radii, shown, workers
        )
        _merge.renumber(best, first.rows, workers)
        for segment, shown in parts:
            bounds, wanted = _merge.bounds(best, radii), min(k, segment.stop - segment.start)
            for start in range(0, len(queries), step):
                some = slice(start, start + step)
                part = _merge.nearest_in_part(
                    segment.engine,
                    self._measure,
                    queries[some],
                    wanted,
                    bounds[some],
                    shown,
                    workers,
                )
                so_far = Neighbors(best.distances[some], best.indices[some])
                _merge.merge_into(so_far, part, segment.rows, workers)
        return _merge.finished(best)

    def count(self, queries: Points, radii: Radii, mask: Mask, workers: int | None) -> Rows:
        counts = np.zeros(len(queries), np.intp)
        for segment, shown in self._parts(mask):
            counts += _queries.count(segment.engine, self._measure, queries, radii, shown, workers)
        return counts

    def within(
        self, queries: Points, radii: Radii, mask: Mask, workers: int | None, by_row: bool
    ) -> Hits:
        parts = [
            _queries.within(segment.engine, self._measure, queries, radii, shown, workers, by_row)
            for segment, shown in self._parts(mask)
        ]
        return _merge.merge_hits(parts, [each.rows for each in self._segments], by_row, workers)

    def box(self, low: Bounds, high: Bounds, mask: Mask) -> Rows:
        found = []
        for segment, shown in self._parts(mask):
            inside, rows = _queries.box(segment.engine, low, high, shown), segment.rows
            found.append(inside + rows if isinstance(rows, int) else rows[inside])
        return np.concatenate(found)

    def _parts(self, mask: Mask) -> Iterator[tuple[Segment, Mask]]:
        """Each segment with the mask of its own points. Charges the rent for searching them."""
        began, ends, live = perf_counter(), [], self._live
        for segment in self._segments:
            shown = None if live is None else live[segment.start : segment.stop]
            if mask is not None:
                rows, size = segment.rows, segment.stop - segment.start
                wanted = mask[rows : rows + size] if isinstance(rows, int) else mask[rows]
                shown = wanted if shown is None else wanted & shown
            yield segment, shown
            ends.append(perf_counter())
        if live is not None:
            self._segments[0].rent += COST_OF_THE_REMOVED * (ends[0] - began)
        for segment, end in zip(self._segments, ends, strict=True):
            segment.rent += ends[-1] - end
            self.overdue |= segment.rent > segment.price
