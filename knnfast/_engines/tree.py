"""The KD-tree engine: scheduling its build, and ordering batches of queries for it."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.metrics import ON_SPHERE, placed
from knnfast._base.threads import run_chunks
from knnfast._core.base import Measure, Search
from knnfast._core.tree import BLOCK_SIZE, Splitter, Tree

LEAF_SIZE = 16
CACHED_BYTES = 2**21
ROUGH_CELL = 1024  # points
# From this k on, tree_search.c guesses a query's bound from the last one's, which must be close.
LEAST_GUESSED_K = 24
# One task arranges a cell of at most this many values all the way, within the L2 cache.
CELL_VALUES = 2**17
# Queries are ordered a slab at a time, which takes 8 bytes for each of these values.
SLAB_VALUES = 2**22
# A tree of this many values is built in less time than a thread takes to start.
VALUES_AT_ONCE = 2**13
SECONDS_TO_MOVE_A_VALUE = 1e-10


def _in_tree_dtype(points: Points) -> Points:
    return points if points.itemsize >= 4 else points.astype(np.float32)


def _arrange(splitter: Splitter, points: Points, leaf_size: int, workers: int | None) -> None:
    count, columns = len(points), points.shape[1] + 1
    run_chunks(splitter.sketch, count, workers, 4 * SECONDS_TO_MOVE_A_VALUE * columns)
    for depth in range(splitter.depth, 0, -1):
        cell = min(leaf_size << depth, count)
        last_depth = 0 if cell * columns <= CELL_VALUES else depth - 1
        seconds = cell * columns * (depth - last_depth) * SECONDS_TO_MOVE_A_VALUE
        run_chunks(partial(splitter.split, depth, last_depth), -(-count // cell), workers, seconds)
        if last_depth == 0:
            break


def _order(queries: Points, together: int, workers: int | None) -> NDArray[np.int32]:
    splitter = Splitter(queries, "spread", together)
    _arrange(splitter, queries, together, workers)
    return splitter.rows


def _runs_smoothly(queries: Points) -> bool:
    """Whether most queries lie close to the one before, as those from a scanner or a grid do."""
    step = len(queries) // 32
    with np.errstate(over="ignore"):
        sample, following = queries[: 31 * step : step], queries[1 : 31 * step : step]
        near = np.abs(following - sample).max(axis=1)
        far = np.abs(sample[::-1] - sample).max(axis=1)
    return bool(np.count_nonzero(near < far / 32) > 24)


class TreeEngine:
    algorithm = "kd_tree"

    def __init__(
        self,
        points: Points,
        measure: Measure,
        split: str = "spread",
        leaf_size: int | None = None,
        workers: int | None = None,
    ) -> None:
        self._given = points.copy() if measure.name in ON_SPHERE else None
        source = _in_tree_dtype(placed(points, measure, workers))
        self._count: int = len(source)
        self._dims = source.shape[1]
        self._dtype = source.dtype
        self._fits_cache = source.nbytes <= CACHED_BYTES
        wanted = min(leaf_size or LEAF_SIZE, max(self._count, 1))
        self._leaf_size = -(-wanted // BLOCK_SIZE) * BLOCK_SIZE

        tree = self.tree = Tree(source, self._leaf_size)
        if 0 < source.size <= VALUES_AT_ONCE:
            tree.build_at_once(source, split)
            return
        if self._count:
            _arrange(
                Splitter(source, split, self._leaf_size, tree), source, self._leaf_size, workers
            )
        seconds = 8 * self._leaf_size * self._dims * 10 * SECONDS_TO_MOVE_A_VALUE
        run_chunks(partial(tree.fill_leaves, source), tree.lowest_nodes, workers, seconds)
        tree.fill_upper_levels()

    def __len__(self) -> int:
        return self._count

    def points(self) -> Points:
        if self._given is not None:
            return self._given
        points = np.empty((self._count, self._dims), self._dtype)
        run_chunks(partial(self.tree.copy_points, points), self._count, 1, 2e-9 * self._dims)
        return points

    def box(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> NDArray[np.intp] | None:
        return np.sort(self.tree.box(low, high)) if self._given is None else None

    def nearest_to_few(
        self, measure: Measure, queries: object, k: object, mask: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]] | None:
        return self.tree.nearest_to_few(measure, queries, k, mask)

    def run(self, search: Search, queries: Points | None, workers: int | None) -> None:
        seconds = 8e-9 * ((search.k or 20) + 5) * 1.7 ** (min(self._dims, 14) - 3)
        # A search this quick gains from order only what it saves in cache misses.
        quick = search.goal == "nearest" and seconds < 2.5e-7 and search.k < LEAST_GUESSED_K
        for slab, order, first_slot in self.batches(search.measure, queries, workers, quick):
            work = partial(self.tree.search, search, slab, order, first_slot)
            run_chunks(work, self._count if slab is None else len(slab), workers, seconds)

    def batches(
        self, measure: Measure, queries: Points | None, workers: int | None, roughly: bool = False
    ) -> Iterator[tuple[Points | None, NDArray[np.int32] | None, int]]:
        """Slabs of placed queries, each with the order to search it in and its first slot.

        The order puts close queries together: by the leaf, or ``roughly`` by what fits in cache.
        """
        if queries is None:
            yield None, None, 0
            return
        step = SLAB_VALUES // (self._dims + 1) + 1
        for start in range(0, len(queries), step):
            slab = _in_tree_dtype(placed(queries[start : start + step], measure, workers))
            cell = ROUGH_CELL if roughly else self._leaf_size // 2
            together = max(len(slab) * cell // max(self._count, 1) // 8, 1 + roughly) * 8
            if len(slab) < 64 or (roughly and (self._fits_cache or _runs_smoothly(slab))):
                yield slab, None, start
            else:
                yield slab, _order(slab, together, workers), start
