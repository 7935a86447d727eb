"""Scheduling the tree's range searches, in which groups of close queries walk it together."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.threads import run_chunks
from knnfast._core import ranges
from knnfast._core.base import Measure, Search
from knnfast._core.ranges import GROUP_SIZE, Groups, Histogram, HitLog
from knnfast._engines.protocol import Engine
from knnfast._engines.tree import TreeEngine

# First guesses: the radius decides, and the clock corrects them.
SECONDS_A_QUERY = 2e-7
SECONDS_A_HIT = 4e-9

# Another tree serves for its points, which are already placed and in a good order.
Queries = Points | TreeEngine | None
Order = Literal["by distance", "by row", "rows alone"]
Weights = tuple[NDArray[np.float64], NDArray[np.float64]]


def _groups(
    engine: TreeEngine, measure: Measure, queries: Queries, workers: int | None
) -> Iterator[Groups]:
    if isinstance(queries, TreeEngine):
        yield Groups(engine.tree, queries.tree, None, 0)
        return
    for slab, order, first_slot in engine.batches(measure, queries, workers):
        yield Groups(engine.tree, engine.tree if slab is None else slab, order, first_slot)


def near_one(engine: Engine, measure: Measure, query: object, radius: object, listed: bool) -> Any:
    """A short way to the rows near one unchecked point, or to their count. None declines."""
    if isinstance(engine, TreeEngine):
        return ranges.near_one(engine.tree, measure, query, radius, listed)
    return None


def count(engine: TreeEngine, search: Search, queries: Queries, workers: int | None) -> None:
    for groups in _groups(engine, search.measure, queries, workers):
        run_chunks(partial(groups.count, search), len(groups), workers, SECONDS_A_QUERY, GROUP_SIZE)


def find(
    engine: TreeEngine,
    search: Search,
    queries: Queries,
    workers: int | None,
    order: Order,
    foresee: Callable[[float], None],
) -> list[HitLog] | None:
    """Count, and keep the hits unless some queries have too many.

    As it goes, ``foresee`` is told how many hits there are likely to be.
    """
    logs: list[HitLog] = []
    hits = searched = 0

    def find_some(groups: Groups, start: int, stop: int) -> int:
        nonlocal hits, searched
        log = groups.find(search, order == "rows alone", order != "by distance", start, stop)
        logs.append(log)
        hits, searched = hits + log.hits, searched + log.stop - start
        foresee(hits / searched * len(search.indices))
        return log.stop

    for groups in _groups(engine, search.measure, queries, workers):
        if len(groups):
            work = partial(find_some, groups)
            run_chunks(work, len(groups), workers, SECONDS_A_QUERY, GROUP_SIZE)
    return None if any(log.too_big for log in logs) else logs


def write(logs: list[HitLog], search: Search, workers: int | None, as_pairs: bool = False) -> None:
    def write_some(start: int, _: int) -> int:
        logs[start].write(search, as_pairs)
        return start + 1

    if logs:
        run_chunks(write_some, len(logs), workers, len(search.indices) * SECONDS_A_HIT / len(logs))


def histogram(
    engine: TreeEngine,
    measure: Measure,
    queries: Queries,
    radii: NDArray[np.float64],
    weights: Weights | None = None,
) -> NDArray[Any]:
    """The number of pairs that are within each of the ascending radii and no earlier one.

    With ``weights``, for the queries and for the rows, it is the sum of their products instead. One
    thread adds them up, so their order is fixed. Without ``queries`` each pair of different rows
    counts once.
    """
    of_queries, of_rows = weights or (None, None)
    bins = Histogram(engine.tree, measure, radii, of_queries, of_rows, queries is None)
    for groups in _groups(engine, measure, queries, 1):
        run_chunks(partial(groups.fill, bins), len(groups), 1, SECONDS_A_QUERY, GROUP_SIZE)
    return bins.totals()
