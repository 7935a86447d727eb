"""The engine behind ``algorithm="auto"``, where the points alone do not settle the choice.

Near copies and small radii suit a tree in any dimension, and queries from elsewhere suit a scan. So
now and then a *review* times a few of a call's own queries, and builds the other engine once the
time that it would save repays that. The clock decides which engine searches, but never an answer.
Nothing is locked: at worst, two threads both build.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from time import perf_counter, thread_time

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.metrics import placed
from knnfast._core.base import Metric
from knnfast._engines import costs
from knnfast._engines.near_first import nearest_near_first
from knnfast._engines.protocol import (
    Counts,
    Engine,
    Floats,
    Mask,
    Order,
    Ranking,
    Rows,
    Search,
    Stream,
)
from knnfast._engines.tree import TreeEngine
from knnfast._results import Neighbors

OTHER = {"kd_tree": "brute", "brute": "kd_tree"}
GLANCED_PROBES = 8
USUAL_PROBE, BOUND_OVER_USUAL = 4, 2  # by rank of reach
CLEAR_LEAD = 2.5  # timing a few probes may be off by nearly this much
MOST_DIMS_FOR_A_GAMBLE = 32
LEAD_FOR_A_SCAN = 1.5  # by its guess, or the trials would take what it saves
NEAR_COPIES_LEAD = 8
ROWS_FOR_SPREADS = 128
LEAST_PATIENCE, MOST_PATIENCE = 2e-3, 0.2
PATIENCE_A_REVIEW = 20  # so reviews take a twentieth of the time at most
# Other processes must not sway a review. Windows counts a thread's time in steps of 16 ms.
_own_time = perf_counter if sys.platform == "win32" else thread_time


@dataclass(slots=True)
class Habit:
    """The engine for one kind of search, and what reviews have learnt. Times are in seconds."""

    engine: Engine
    spent: float = 0.0  # on searches since the last review
    patience: float = LEAST_PATIENCE  # what may be spent before the next
    lost: float = 0.0  # what the other engine would have saved, had it been built
    scan_seconds: float = 0.0  # for a query, when the two last met
    bound: float = math.inf  # a distance within which most queries found their neighbours


class AutoEngine:
    """It starts as ``first``. ``build`` makes another, given its algorithm and the points.

    A *draft* is a scan that was quick to make. The first search replaces it, with a tree if its
    queries are near copies.
    """

    def __init__(
        self,
        first: Engine,
        metric: Metric,
        build: Callable[[str, Points], Engine],
        is_draft: bool = False,
    ) -> None:
        self._first, self._metric, self._build = first, metric, build
        self.algorithm, self.arranged = first.algorithm, first.arranged
        self._engines = {first.algorithm: first}
        # By whether the search is for a radius, for one neighbour or for more; and by its power.
        self._habits: dict[tuple[int, bool], Habit] = defaultdict(partial(Habit, first))
        self._is_draft = is_draft
        self._doubt = 1  # a build that was in vain makes the next seem dearer

    def __len__(self) -> int:
        return len(self._first)

    def points(self, rows: slice | NDArray[np.bool_] = slice(None)) -> Points:
        return self._first.points(rows)

    def nearest(self, search: Search, found: Neighbors) -> None:
        habit = self._reviewed_habit(search, found.indices.shape[1])
        began = perf_counter()
        self._nearest(habit.engine, habit.bound, search, found)
        habit.spent += perf_counter() - began

    def count(self, search: Search, counts: Counts) -> None:
        habit = self._reviewed_habit(search, 0)
        began = perf_counter()
        habit.engine.count(search, counts)
        habit.spent += perf_counter() - began

    def hits(self, search: Search, order: Order) -> Stream:
        habit, queries = self._reviewed_habit(search, 0), search.size(self)
        habit.spent += queries * self._scan_seconds(search.metric, queries)  # it is yet to run
        return habit.engine.hits(search, order)

    # The short ways decline when a review is due, which needs checked arguments.

    def nearest_to_few(
        self, metric: Metric, queries: object, k: object, mask: Mask = None
    ) -> Ranking | None:
        if type(k) is not int:
            return None
        habit = self._habits[1 if k == 1 else 2, metric.p == self._metric.p]
        if habit.spent > habit.patience:
            return None
        began = perf_counter()
        found = habit.engine.nearest_to_few(metric, queries, k, mask)
        habit.spent += perf_counter() - began
        return found

    def near_one(
        self, metric: Metric, query: object, radius: object, listed: bool
    ) -> list[int] | int | None:
        habit = self._habits[0, metric.p == self._metric.p]
        if habit.spent > habit.patience:
            return None
        began = perf_counter()
        found = habit.engine.near_one(metric, query, radius, listed)
        habit.spent += perf_counter() - began
        return found

    def box(self, low: Floats, high: Floats) -> Rows | None:
        return self._engines.get("kd_tree", self._first).box(low, high)

    def built(self, algorithm: str) -> Engine:
        if (engine := self._engines.get(algorithm)) is None:
            engine = self._engines[algorithm] = self._build(algorithm, self.points())
        return engine

    def _nearest(self, engine: Engine, bound: float, search: Search, found: Neighbors) -> None:
        scan = self._engines.get("brute")
        if (
            bound < math.inf
            and scan is not None
            and engine is not scan
            and search.queries is not None
        ):
            nearest_near_first(engine, scan, bound, search, found)
        else:
            engine.nearest(search, found)

    def _reviewed_habit(self, search: Search, k: int) -> Habit:
        """For a radius, ``k`` is 0."""
        habit = self._habits[min(k, 2), search.metric.p == self._metric.p]
        queries = search.size(self)
        if self._is_draft and queries:
            self._is_draft = False
            guess = self._glance(habit, search, k, is_final=False)[1]
            if NEAR_COPIES_LEAD * guess < self._scan_seconds(search.metric, queries):
                habit.engine = self.built("kd_tree")
                return habit
            habit.engine = self._engines["brute"] = self._build("brute", self.points())
        is_long = queries >= costs.QUERIES_WORTH_A_PROBE and self._is_long(habit, search)
        if queries and len(self) and (is_long or habit.spent > habit.patience):
            before = habit.engine
            habit.engine = self._review(habit, search, k)
            habit.spent = 0
            is_confirmed = habit.engine is before and not habit.lost
            habit.patience = min(2 * habit.patience, MOST_PATIENCE) if is_confirmed else 0
            least = PATIENCE_A_REVIEW * self._scan_seconds(search.metric, 1)
            habit.patience = max(habit.patience, least, LEAST_PATIENCE)
        return habit

    def _is_long(self, habit: Habit, search: Search) -> bool:
        """Whether this search alone could repay a review. A tree has much more to lose."""
        queries = search.size(self)
        to_scan = queries * self._scan_seconds(search.metric, queries)
        if habit.engine.algorithm == "kd_tree":
            return to_scan > LEAST_PATIENCE
        return to_scan > max(3 * LEAST_PATIENCE, 1.5 * self._price("kd_tree"))

    def _review(self, habit: Habit, search: Search, k: int) -> Engine:
        """The engine that should take this search, and others like it."""
        engine, other, queries = habit.engine, OTHER[habit.engine.algorithm], search.size(self)
        price = self._price(other)
        if other == "kd_tree":
            seconds, guess = self._glance(habit, search, k)
        else:
            guess = costs.best_scan_seconds(len(self), self._metric, search.metric, queries)
            guess = habit.scan_seconds / 2 if habit.scan_seconds else LEAD_FOR_A_SCAN * guess
            seconds = self._trial(engine, habit.bound, search, k, guess)
        saved = 1 - guess / seconds
        habit.lost = habit.lost + saved * habit.spent if saved > 0 and price else 0
        if saved <= 0 or habit.lost + saved * seconds * queries < price:
            return engine
        rival, habit.lost = self.built(other), 0
        rival_seconds = self._trial(rival, habit.bound, search, k, seconds)
        habit.scan_seconds = seconds if other == "kd_tree" else rival_seconds
        if rival_seconds < seconds:
            return rival
        if price:
            self._engines.pop(other, None)
            self._doubt *= 8
        return engine

    def _glance(
        self, habit: Habit, search: Search, k: int, is_final: bool = True
    ) -> tuple[float, float]:
        """The seconds that the scan takes for each query, and a guess at those of a tree."""
        scan, queries = habit.engine, search.size(self)
        probes = self._probes(search, range(GLANCED_PROBES))
        seconds, reaches = self._time(scan, math.inf, probes, _own_k(search, k))
        if queries > 4 * GLANCED_PROBES:  # they share the reading of the data
            seconds = max(min(seconds, self._scan_seconds(search.metric, queries)), seconds / 3)
        habit.bound = math.inf
        if k and search.queries is not None and len(reaches) == GLANCED_PROBES:
            stretch = BOUND_OVER_USUAL ** (2 if search.metric.definition.is_squared else 1)
            habit.bound = stretch * max(float(np.sort(reaches)[USUAL_PROBE]), 0.0)
        guess = self._tree_seconds(scan, probes, np.minimum(reaches, habit.bound), seconds)
        guess += seconds * float(np.mean(reaches > habit.bound))
        if not is_final:
            return seconds, guess
        is_failing = seconds > 2 * self._scan_seconds(search.metric, queries)
        is_cheap = PATIENCE_A_REVIEW * self._price("kd_tree") < seconds * queries
        if is_failing and is_cheap and search.metric.dims <= MOST_DIMS_FOR_A_GAMBLE:
            # Queries far from the data defeat the screen and the guess, but often not a tree.
            return seconds, min(guess, seconds / 2)
        to_save = habit.lost + habit.spent + (seconds - guess) * queries
        if guess < seconds < CLEAR_LEAD**2 * guess and to_save > self._price("kd_tree"):
            seconds = min(seconds, self._trial(scan, math.inf, search, k, guess))
        return seconds, guess

    def _trial(self, engine: Engine, bound: float, search: Search, k: int, to_beat: float) -> float:
        """The seconds for each query, from ever larger rounds, since a tree may be very slow.

        Each round has new probes, as a repeat would find all that it reads in the cache.
        """
        queries, is_tree = search.size(self), engine.algorithm == "kd_tree"
        to_scan = queries * self._scan_seconds(search.metric, queries)
        affordable = LEAST_PATIENCE / 8 + to_scan / PATIENCE_A_REVIEW
        most = max(queries // PATIENCE_A_REVIEW, GLANCED_PROBES)
        gain = costs.gain_from_order(len(self), queries) if is_tree else 1
        first, size = GLANCED_PROBES, 1 if is_tree else min(most, 4 * GLANCED_PROBES)
        while True:
            probes = self._probes(search, range(first, first := first + size))
            seconds = gain * self._time(engine, bound, probes, _own_k(search, k))[0]
            # A few slow queries may take most of a tree's time, and a small round misses them.
            is_clear = size > 1 and CLEAR_LEAD ** (1 if size > 64 else 2) * seconds < to_beat
            # The first round is slow for reasons that do not last, so it is never the only one.
            larger = max(min(int(affordable * gain / seconds), 16 * size, most), 4)
            if is_clear or larger < 2 * size:
                return seconds
            size = larger

    def _time(self, engine: Engine, bound: float, probes: Search, k: int) -> tuple[float, Floats]:
        """The seconds for each probe, and the distances that they reach."""
        count = probes.size(engine)
        reaches = np.full(count, probes.radii)
        found = Neighbors(np.full((count, k), math.inf), np.empty((count, max(k, 1)), np.intp))
        began = _own_time()
        if k:
            with suppress(OverflowError):  # the search itself will raise it, if it must
                self._nearest(engine, bound, probes, found)
        else:
            engine.count(probes, found.indices[:, 0])
        seconds = _own_time() - began
        seconds = max(seconds - costs.SECONDS_A_CALL, seconds / 4, 1e-7) / count
        return seconds, np.minimum(reaches, found.distances[:, -1]) if k else reaches

    def _price(self, algorithm: str) -> float:
        if algorithm in self._engines:
            return 0
        return self._doubt * costs.seconds_to_build(algorithm, len(self), self._metric)

    def _probes(self, search: Search, numbers: range) -> Search:
        """The same search for a few of its queries."""
        count = search.size(self)
        slots = _spread_over(count, numbers)
        given = self if search.queries is None else search.queries
        queries = given[slots] if isinstance(given, np.ndarray) else _points_at(given, slots)
        radii = search.radii if isinstance(search.radii, float) else search.radii[slots]
        return Search(search.metric, queries, radii, search.mask, workers=1)

    def _scan_seconds(self, metric: Metric, queries: int) -> float:
        screened = metric.p == self._metric.p and costs.worth_coding(len(self), metric, math.inf)
        return costs.scan_seconds_a_query(len(self), metric.dims, screened, queries)

    def _tree_seconds(self, scan: Engine, probes: Search, reaches: Floats, to_beat: float) -> float:
        """A guess, from the leaves that the probes would reach and from the rows around them."""
        metric, rows, reaches = probes.metric, len(self), reaches.clip(0)
        in_leaves = costs.rows_in_reach(rows, self._spreads, metric, reaches)
        seconds = costs.tree_seconds_to_measure(float(in_leaves.mean()), rows, metric)
        if seconds > to_beat and in_leaves.mean() < rows / 2:
            return seconds
        counts = np.empty(len(reaches), np.intp)
        if seconds > to_beat:  # a scan of this many hits is slower than the model knows
            scan.count(probes._replace(radii=reaches), counts)
            return to_beat / 2 if counts.mean() > costs.DENSE_SHARE * rows else seconds
        wider = costs.REACH_OF_LEAVES ** (2 if metric.definition.is_squared else 1)
        with np.errstate(over="ignore"):
            scan.count(probes._replace(radii=wider * reaches, mask=None), counts)
        return costs.tree_seconds_to_measure(
            float(np.maximum(in_leaves, counts).mean()), rows, metric
        )

    @cached_property
    def _spreads(self) -> list[float]:
        """The standard deviations of the placed columns, the largest first."""
        sample = _points_at(self, _spread_over(len(self), range(ROWS_FOR_SPREADS)))
        with np.errstate(all="ignore"):
            spreads = placed(sample, self._metric, 1).std(axis=0, dtype=np.float64)
        return sorted(spreads[(spreads > 0) & (spreads < math.inf)].tolist(), reverse=True)


def _own_k(search: Search, k: int) -> int:
    """A probe that is one of the engine's own points finds itself."""
    return k + 1 if k and search.queries is None else k


def _spread_over(count: int, numbers: range) -> Rows:
    """Up to one for each number, ascending. The golden ratio keeps them off any period."""
    slots = (np.arange(numbers.start, numbers.stop) * 0.6180339887 % 1 * count).astype(np.intp)
    return np.array(sorted(set(slots.tolist())))


def _points_at(engine: Engine, rows: Rows) -> Points:
    wanted = np.zeros(len(engine), np.bool_)
    wanted[rows] = True
    return engine.points(wanted)


def tree_of(engine: Engine, metric: Metric) -> TreeEngine:
    """A tree of an engine's points: the one that it is or holds, if there is one."""
    tree = engine.built("kd_tree") if isinstance(engine, AutoEngine) else engine
    return tree if isinstance(tree, TreeEngine) else TreeEngine(engine.points(), metric, workers=1)
