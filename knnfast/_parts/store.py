"""The points of an index as rows come and go.

Updates only take note, and the next search does the building. New points become a segment, which
absorbs the segments before it that are not much larger (Bentley and Saxe's logarithmic method).
Removed points stay in their segments behind a mask. Segments are also merged, and removed points
dropped, once searches have lost as much time to them as that takes. The clock so decides how the
points are held, but never an answer.

A point's *place* is its number among all that are held. Only a rebuild of everything drops points,
so past the first segment each row is a fixed amount above its place.
"""

import os
import threading
import weakref
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import MOST_ROWS, Points
from knnfast._base.names import Names
from knnfast._base.sparse import SparseRows, joined
from knnfast._core import merge, scan
from knnfast._core.base import Metric
from knnfast._core.small import are_few_points
from knnfast._engines.costs import worth_merging
from knnfast._engines.protocol import Engine, Ranking, Rows
from knnfast._engines.settings import Settings
from knnfast._engines.sparse import why_not_sparse
from knnfast._parts.snapshots import Segment, Snapshot

# A segment of this many values takes little longer to build than an empty one.
FEW_VALUES = 2**11
MOST_WAITING_BATCHES = 256
# The latest rows are indexed for a search with more queries, or after this many without an add.
MOST_SCANNED_QUERIES, MOST_SCANS_OF_THE_RECENT = 4, 32
# A segment is more than this many times the size of all after it. A higher ratio leaves fewer
# segments to search, and indexes each point more often.
GROWTH = 2


class State(NamedTuple):
    """Replaced in one step, so an update that is interrupted has happened wholly or not at all."""

    segments: tuple[Segment, ...]
    size: int  # live rows
    held: int  # places
    issued: int  # row numbers
    waiting: tuple[Points, ...] = ()  # added, and in no segment yet
    live: NDArray[np.bool_] | None = None  # by place; places past its end are live
    leaving: Rows | None = None  # places that are removed, though `live` may not say so yet


class Recent(NamedTuple):
    """The rows as they were before the latest few were added, and those few."""

    before: Snapshot
    points: Points


class Store:
    def __init__(
        self, settings: Settings, points: Points, rows: Rows | None = None, issued: int = 0
    ) -> None:
        self.settings, self.metric = settings, settings.metric
        definition = self.metric.definition
        self._is_sparse = isinstance(points, SparseRows)
        # Whether points are measured as they are given, and any finite ones can be.
        self._is_plain = self.metric.periods is None and not (
            definition.place or definition.check or definition.engine or self._is_sparse
        )
        self._locks: dict[int, threading.RLock] = {}
        self._lent: weakref.ref[NDArray[np.bool_]] | None = None
        self.state = self._built_whole(points, rows, issued or len(points))
        # Searches take these without the lock. An update clears them before it does anything else.
        self.ready: Snapshot | None = self._whole_snapshot(self.state)
        self._segmented: Snapshot | None = None
        self._recent: Recent | None = None
        self._scans_left = 0

    @property
    def sole(self) -> Engine | None:
        """The engine, if just one holds the rows, and under their own numbers."""
        ready = self.ready
        return ready.engine if ready and ready.size == ready.issued else None

    @property
    def _lock(self) -> "threading.RLock":
        """One for each process, since a fork may come while another thread holds the parent's.

        It is reentrant because a signal handler may save the index during an update.
        """
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.RLock())

    @property
    def takes_sparse(self) -> bool:
        """Whether sparse rows stay sparse. The first rows decide the form of them all."""
        may_turn = not self.state.issued and not why_not_sparse(
            self.metric, self.settings.algorithm
        )
        return self._is_sparse or may_turn

    def offer_names(self, names: Names) -> Names | None:
        """Name the columns if nothing has yet, not even a row without names. Return their names."""
        with self._lock:
            if self.settings.names is None and not self.state.issued:
                self.settings.names = names
            return self.settings.names

    def add(self, points: Points) -> int:
        """Keep the points, which no one else may change, and return the first of their rows."""
        with self._lock:
            state, count = self._current(), len(points)
            if state.size + count > MOST_ROWS:
                raise ValueError(
                    f"the index would have {state.size + count:,} points, "
                    f"but the limit is {MOST_ROWS:,}"
                )
            if count:
                if self._is_sparse or isinstance(points, SparseRows):
                    self._is_sparse, self._is_plain = True, False
                    points = SparseRows.of(points).as_points()
                if len(state.waiting) >= MOST_WAITING_BATCHES:
                    state = self._settled(state)
                segments, size, held, issued, waiting, live, _ = state
                recent = self._with_recent(points)
                waiting = (*waiting, points) if recent is None else (recent.points,)
                self.ready = self._segmented = self._recent = None
                self.state = State(
                    segments, size + count, held + count, issued + count, waiting, live
                )
                self._recent, self._scans_left = recent, MOST_SCANS_OF_THE_RECENT
            return state.issued

    def add_one(self, point: object) -> int | None:
        """The short way to add. It declines with None whatever is not plainly a good point."""
        if type(point) is not np.ndarray or point.shape != (self.settings.dims,):
            return None
        points = point[None].copy()
        return self.add(points) if are_few_points(points) and self._is_plain else None

    def nearest_to_few(self, metric: Metric, queries: object, k: object) -> Ranking | None:
        """The latest rows are scanned, so that a loop of adds and searches seldom builds."""
        recent, self._scans_left = self._recent, self._scans_left - 1
        if recent is None or self._scans_left < 0 or recent.before.overdue:
            return self.snapshot().nearest_to_few(metric, queries, k)
        before, points = recent
        if type(k) is not int or k > before.size:
            return self.snapshot().nearest_to_few(metric, queries, k)
        try:
            latest = scan.nearest_to_few(
                points, None, metric, queries, min(k, len(points)), None, MOST_SCANNED_QUERIES
            )
            best = latest and before.nearest_to_few(metric, queries, k)
        except OverflowError:  # in one part, where it may not be part of the answer
            return None
        if latest is None or best is None:
            return self.snapshot().nearest_to_few(metric, queries, k)
        merge.merge(best, latest, before.issued, 0, best[0].size // k)
        return best

    def _with_recent(self, points: Points) -> Recent | None:
        """The recent rows once these are added, unless they would be too many to scan."""
        recent = self._recent
        if not self._is_plain or type(points) is not np.ndarray:
            return None
        if points.size + (recent.points.size if recent else 0) > FEW_VALUES:
            return None
        if recent:
            return Recent(recent.before, np.concatenate((recent.points, points)))
        before = self.ready or self._segmented
        return Recent(before, points) if before else None

    def remove(self, rows: NDArray[np.integer]) -> None:
        """Remove ascending, distinct rows, or none if any is not live."""
        if not len(rows):
            return
        with self._lock:
            state = self._current()
            live = _covering(state)
            places = _places_of(rows, state, live)
            self.ready = self._segmented = self._recent = None
            if self._in_use(live) is not None:
                live = live.copy()
            self.state = state._replace(size=state.size - len(rows), live=live, leaving=places)

    def snapshot(self, queries: int = 0) -> Snapshot:
        """The rows as they are now, for a search with that many queries."""
        snapshot = self._segmented
        if snapshot is None or snapshot.overdue:
            if ready := self.ready:
                return ready
            with self._lock:
                self._segmented = self._recent = None
                self.state = state = self._settled(self._current())
                if _is_whole(state):
                    return self.whole()
                snapshot = self._segmented = self._segmented_snapshot(state)
        return (
            self.whole()
            if worth_merging(snapshot.size, snapshot.extra_parts, queries)
            else snapshot
        )

    def whole(self) -> Snapshot:
        """The rows as they are now, in one engine."""
        if snapshot := self.ready:
            return snapshot
        with self._lock:
            self._segmented, self._recent, state = None, None, self._current()
            if not _is_whole(state):
                self.state = state = self._rebuilt(state)
            snapshot = self.ready = self._whole_snapshot(state)
            return snapshot

    def contents(self) -> tuple[Points, Rows | None, int]:
        """The live points, which are not to be changed; their rows if any was ever removed; and
        the number of rows issued."""
        with self._lock:
            state = self._current()
            return _live_points(state), _live_rows(state), state.issued

    def rows(self) -> Rows:
        with self._lock:
            state = self._current()
            rows = _live_rows(state)
            return np.arange(state.size) if rows is None else rows.copy()

    def _current(self) -> State:
        state = self.state
        if state.live is not None and state.leaving is not None:
            state.live[state.leaving] = False
            self.state = state = State(*state[:-1])
        return state

    def _in_use(self, live: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
        """The array through which searches read ``live``, if any search still has it."""
        lent = self._lent() if self._lent else None
        return lent if lent is not None and lent.base is live else None

    def _segmented_snapshot(self, state: State) -> Snapshot:
        lent = None
        if state.live is not None and (lent := self._in_use(state.live)) is None:
            lent = state.live.view()
            self._lent = weakref.ref(lent)
        return Snapshot(state.segments, lent, state.size, state.issued)

    def _whole_snapshot(self, state: State) -> Snapshot:
        return Snapshot(state.segments, None, state.size, state.issued)

    def _settled(self, state: State) -> State:
        """The same rows with none waiting, and with the segments merged that are due."""
        segments, size, held, issued, waiting, live, _ = state
        kept = _segments_to_keep(segments, held, FEW_VALUES // self.settings.dims)
        if kept == 0 or held > 2 * size:
            return self._rebuilt(state)
        if waiting or kept < len(segments):
            began, start = perf_counter(), segments[kept - 1].stop
            points = _joined(segments[kept:], waiting)
            engine = self.settings.build(points, algorithm=segments[0].engine.algorithm)
            last = Segment(engine, start, held, start + issued - held, perf_counter() - began)
            segments = (*segments[:kept], last)
        return State(segments, size, held, issued, (), None if live is None else _covering(state))

    def _rebuilt(self, state: State) -> State:
        began = perf_counter()
        points, rows = _live_points(state), _live_rows(state)
        rebuilt = self._built_whole(points, rows, state.issued)
        rebuilt.segments[0].price = perf_counter() - began
        return rebuilt

    def _built_whole(self, points: Points, rows: Rows | None, issued: int) -> State:
        began, size = perf_counter(), len(points)
        engine = self.settings.build(points)
        first = Segment(engine, 0, size, 0 if rows is None else rows, perf_counter() - began)
        return State((first,), size, size, issued)


def _is_whole(state: State) -> bool:
    return state.segments[0].stop == state.held == state.size


def _segments_to_keep(segments: tuple[Segment, ...], held: int, few_points: int) -> int:
    """How many segments, from the first, need not be merged with the points after them."""
    kept = next((n for n, each in enumerate(segments) if each.rent > each.price), len(segments))
    while kept and (after := held - segments[kept - 1].stop):
        size = segments[kept - 1].stop - segments[kept - 1].start
        if size > few_points and size > GROWTH * after:
            break
        kept -= 1
    return kept


def _joined(segments: tuple[Segment, ...], waiting: tuple[Points, ...]) -> Points:
    """NumPy's promotion between the kept dtypes loses nothing."""
    parts = [each.engine.points() for each in segments if each.stop > each.start]
    parts = [*parts, *waiting] or [segments[0].engine.points()]
    return joined(parts)


def _live_points(state: State) -> Points:
    points = _joined(state.segments, state.waiting)
    return points if state.live is None else points.compress(_covering(state)[: state.held], 0)


def _live_rows(state: State) -> Rows | None:
    if state.size == state.issued:
        return None
    rows, first = np.arange(state.issued - state.held, state.issued), state.segments[0]
    if not isinstance(first.rows, int):
        rows[: first.stop] = first.rows
    return rows if state.live is None else rows[_covering(state)[: state.held]]


def _covering(state: State) -> NDArray[np.bool_]:
    """``live`` with an entry for every place. It grows in steps, so that adding stays cheap."""
    if state.live is not None and len(state.live) >= state.held:
        return state.live
    live = np.ones(state.held + state.held // 4 + 1, np.bool_)
    if state.live is not None:
        live[: len(state.live)] = state.live
    return live


def _places_of(given: NDArray[np.integer], state: State, live: NDArray[np.bool_]) -> Rows:
    for row in int(given[0]), int(given[-1]):
        if not 0 <= row < state.issued:
            issued = f"rows 0 to {state.issued - 1}" if state.issued else "no rows"
            raise ValueError(f"row {row} cannot be removed: the index has issued {issued}")
    places = rows = given.astype(np.intp)
    first = state.segments[0]
    if isinstance(first.rows, int):
        present = live[places]
    else:
        places = rows - (state.issued - state.held)
        present = places >= first.stop
        if not present[0] and first.stop:
            older = rows[~present]
            places[: len(older)] = found = first.rows[:-1].searchsorted(older)
            present[: len(older)] = first.rows[found] == older
        present &= live.take(places, mode="clip")
    if not present.all():
        raise ValueError(f"row {rows[present.argmin()]} has been removed already")
    return places
