"""Choosing the tree on which a search with a mask runs.

Hidden rows cost little while they are scattered and few. Otherwise it pays to *prune* the tree,
shrinking its boxes to the shown rows, or to build a tree of those alone.
"""

from _thread import allocate_lock
from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from knnfast._base.threads import run_chunks
from knnfast._core.tree import Tree
from knnfast._engines.costs import COST_OF_THE_REMOVED, seconds_to_build_a_tree
from knnfast._engines.protocol import Search
from knnfast._engines.tree_build import build

Shown = NDArray[np.bool_]
Work = Callable[[Tree, Search, int, int], int]  # does some queries, and tells where it stopped

SECONDS_TO_PRUNE_A_ROW = 1e-9
PRICES_WORTH_A_RECALL = 8  # a search longer than this many prunings may repay its own tree
MOST_BYTES_AFRESH = 40 * 2**20


class Pruner:
    """Makes the trees for masks. It keeps the last pruned one, which serves any stricter mask."""

    def __init__(self, tree: Tree, shape: tuple[int, int], dtype: np.dtype, leaf_size: int) -> None:
        self.tree, (self.rows, self._dims) = tree, shape
        self._dtype, self._leaf_size = dtype, leaf_size
        self._last: tuple[Tree, NDArray[np.uint8]] | None = None  # with the bits of its mask

    def recall(self, mask: Shown) -> tuple[Tree, bool] | None:
        """The last pruned tree if it serves, and whether it was pruned to this very mask."""
        if (last := self._last) is None:
            return None
        bits = np.packbits(mask)
        if (bits == last[1]).all():
            return last[0], True
        return None if (bits & ~last[1]).any() else (last[0], False)

    def pruned(self, mask: Shown) -> Tree:
        self._last = None
        tree, mask = self.tree.with_own_nodes(), mask.copy()  # it must hold still
        seconds = 8 * self._leaf_size * self._dims * SECONDS_TO_PRUNE_A_ROW
        for fitted in False, True:
            run_chunks(partial(tree.enclose, fitted, mask), tree.node_count(fitted), 1, seconds)
        self._last = tree, np.packbits(mask)
        return tree

    def repays_building(self, shown: int, seconds: float) -> bool:
        """Whether a search that would take ``seconds`` on a pruned tree is quicker on its own."""
        if shown * (self._dims * (2 * self._dtype.itemsize + 5) + 16) > MOST_BYTES_AFRESH:
            return False
        saved = seconds * (1 - (1 - COST_OF_THE_REMOVED) * shown / self.rows)
        return saved > seconds_to_build_a_tree(shown, self._dims)

    def afresh(self, mask: Shown, workers: int | None) -> Tree:
        mask, filled = mask.copy(), 0
        points = np.empty((np.count_nonzero(mask), self._dims), self._dtype)
        numbers = np.empty(len(points) + 1, np.int32)

        def copy(start: int, stop: int) -> None:
            nonlocal filled
            filled = self.tree.copy_shown(mask, points, numbers, filled, start, stop)

        run_chunks(copy, self.rows, 1, SECONDS_TO_PRUNE_A_ROW * self._dims)
        return build(points, self._leaf_size, "spread", workers, numbers, self.rows)


class Course:
    """One search's way through ever dearer trees, as it finds that they would repay their cost."""

    def __init__(self, pruner: Pruner, search: Search, queries: int, k: int, each: float) -> None:
        """``each`` is the seconds that a query is guessed to take."""
        self._pruner, self._queries, self._k = pruner, queries, k
        self._now = pruner.tree, search
        self._is_final = search.mask is None or not pruner.rows
        if not self._is_final:
            self._lock = allocate_lock()
            self._is_pruned = self._has_recalled = False
            self._price = pruner.rows * SECONDS_TO_PRUNE_A_ROW
            if queries * each > self._price:
                self._move_on(queries * each, search.workers)

    def run(self, work: Work, start: int, stop: int) -> int:
        """Returns where the work stopped. It may do nothing if a flock is too heavy."""
        while not self._is_final:
            with self._lock:
                is_pruned, now = self._is_pruned, self._now
            (tree, search), began = now, perf_counter()
            if not is_pruned:
                tree = tree.impatient(stop - start, self._k)
            reached = work(tree, search, start, stop)
            left = (perf_counter() - began) / max(reached - start, 1) * (self._queries - reached)
            if left > self._price or (reached < stop and not is_pruned):
                with self._lock:
                    if self._now is now and not self._is_final:
                        self._move_on(left, workers=1)
            if reached > start or is_pruned or start == stop:
                return reached
        return work(*self._now, start, stop)

    def _move_on(self, seconds: float, workers: int | None) -> None:
        pruner, search = self._pruner, self._now[1]
        mask = search.mask
        assert mask is not None
        if seconds < PRICES_WORTH_A_RECALL * self._price and not self._has_recalled:
            self._has_recalled = True
            if recalled := pruner.recall(mask):
                self._now, self._is_pruned = (recalled[0], search), recalled[1]
                return
        shown = int(np.count_nonzero(mask))
        if shown == pruner.rows:
            self._now, self._is_final = (pruner.tree, search._replace(mask=None)), True
        elif pruner.repays_building(shown, seconds):
            # Without queries, the mask still tells which rows would find themselves.
            plain = search if search.queries is None else search._replace(mask=None)
            self._now, self._is_final = (pruner.afresh(mask, workers), plain), True
        elif self._is_pruned:
            self._price = 2 * seconds  # ask again only if the search turns out far longer
        else:
            self._now, self._is_pruned = (pruner.pruned(mask), search), True
