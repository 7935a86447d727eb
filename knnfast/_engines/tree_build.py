"""Scheduling the steps of a tree's build."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.threads import resolve_workers, run_chunks
from knnfast._core.tree import Split, Splitter, Tree
from knnfast._engines.costs import SECONDS_TO_MOVE_A_VALUE

# One task arranges a region of at most this many values all the way, in about 20 ms.
MOST_VALUES_A_TASK = 2**22
LEAST_VALUES_SHARED = 2**17
# A tree of this many values is built in less time than a thread takes to start.
VALUES_AT_ONCE = 2**13


def build(
    source: Points,
    leaf_size: int,
    rule: str,
    workers: int | None,
    numbers: NDArray[np.int32] | None = None,
    row_count: int = 0,
) -> Tree:
    """The points' rows may be given other ``numbers`` below ``row_count``. Those of equal points
    must ascend.
    """
    tree = Tree(source, leaf_size, row_count)
    if 0 < source.size <= VALUES_AT_ONCE:
        tree.build_at_once(source, rule, numbers)
        return tree
    if len(source):
        splitter = Splitter(source, rule, leaf_size, tree)
        arrange(splitter, source, workers)
        tree.fit(splitter)
        del splitter
    seconds = 8 * leaf_size * source.shape[1] * 10 * SECONDS_TO_MOVE_A_VALUE
    run_chunks(partial(tree.fill_leaves, source, numbers), tree.lowest_nodes, workers, seconds)
    tree.fill_upper_levels()
    run_chunks(partial(tree.enclose, True, None), tree.node_count(True), 1, seconds / 2)
    return tree


def _for_each(
    step: Callable[[Split], None], splits: list[Split], workers: int | None, seconds: float
) -> None:
    """``seconds`` is for each point."""

    def work(start: int, stop: int) -> None:
        for split in splits[start:stop]:
            step(split)

    run_chunks(work, len(splits), workers, seconds * len(splits[0]))


def _move(splits: list[Split], columns: int, start: int, stop: int) -> int:
    """Move columns that are numbered through all the splits, as far as the end of one."""
    number, first = divmod(start, columns)
    count = min(stop - start, columns - first)
    splits[number].move(first, first + count)
    return start + count


def arrange(splitter: Splitter, points: Points, workers: int | None) -> None:
    count, columns = len(points), points.shape[1] + 1
    run_chunks(splitter.sketch, count, workers, 4 * SECONDS_TO_MOVE_A_VALUE * columns)
    most = MOST_VALUES_A_TASK // columns
    if count * columns > LEAST_VALUES_SHARED and (threads := resolve_workers(workers)) > 1:
        most = min(most, max(count // threads, LEAST_VALUES_SHARED // 2 // columns))
    splits = [splitter.first_split()]
    while large := [split for split in splits if len(split) > most]:
        _for_each(Split.cut, large, workers, 3 * SECONDS_TO_MOVE_A_VALUE)
        seconds = 2 * SECONDS_TO_MOVE_A_VALUE * len(large[0])
        run_chunks(partial(_move, large, columns), len(large) * columns, workers, seconds)
        splits = [
            part for each in splits for part in (each.parts() if len(each) > most else [each])
        ]
    if splits:
        splits.sort(key=len, reverse=True)
        _for_each(Split.finish, splits, workers, 15 * SECONDS_TO_MOVE_A_VALUE * columns)
