"""The KD-tree engine: scheduling its build, and ordering batches of queries for it."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._checks import Points
from knnfast._core.base import Measure, Search
from knnfast._core.tree import BLOCK_SIZE, Splitter, Tree
from knnfast._metrics import ON_SPHERE, placed
from knnfast._threads import run_chunks

PACKET = 8
# One task arranges a cell of at most this many values all the way, within the L2 cache.
CELL_VALUES = 2**17
# Queries are ordered a slab at a time, which takes 8 bytes for each of these values.
SLAB_VALUES = 2**22
# A tree of this many values is built in less time than a thread takes to start.
VALUES_AT_ONCE = 2**13
SECONDS_TO_MOVE_A_VALUE = 1e-10


def default_leaf_size(dims: int) -> int:
    return 16 if dims <= 4 else 32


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
        self._count, self._dims = source.shape
        self._dtype = source.dtype
        wanted = min(leaf_size or default_leaf_size(self._dims), max(self._count, 1))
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
        for batch in self.batches(search.measure, queries, workers):
            self._search(search, *batch, workers)

    def batches(
        self, measure: Measure, queries: Points | None, workers: int | None
    ) -> Iterator[tuple[Points | None, NDArray[np.int32] | None, int]]:
        """Slabs of placed queries, each with the order to search it in and its first slot."""
        if queries is None:
            yield None, None, 0
            return
        step = SLAB_VALUES // (self._dims + 1) + 1
        for start in range(0, len(queries), step):
            slab = _in_tree_dtype(placed(queries[start : start + step], measure, workers))
            yield slab, self._order(slab, workers), start

    def _order(self, queries: Points, workers: int | None) -> NDArray[np.int32] | None:
        """Close queries together: they then share packets and find the tree in cache."""
        if len(queries) < 64:
            return None
        # Telling apart the queries within a part of a leaf gains nothing.
        a_leaf = len(queries) * self._leaf_size // max(self._count, 1)
        group = PACKET * max(a_leaf // (2 * PACKET), 1)
        splitter = Splitter(queries, "spread", group)
        _arrange(splitter, queries, group, workers)
        return splitter.rows

    def _search(
        self,
        search: Search,
        queries: Points | None,
        order: NDArray[np.int32] | None,
        first_slot: int,
        workers: int | None,
    ) -> None:
        count = self._count if queries is None else len(queries)
        in_packets = (queries is None or order is not None) and self._packets_pay(count, search.k)
        work = partial(self.tree.search, search, queries, order, first_slot, in_packets)
        seconds = 5e-9 * ((search.k or 20) + 5) * 1.7 ** (min(self._dims, 14) - 3)
        run_chunks(work, count, workers, seconds, PACKET if in_packets else 1)

    def _packets_pay(self, queries: int, k: int) -> bool:
        import os

        if "PK" in os.environ:
            return os.environ["PK"] == "1"
        return self._dims <= 5 and queries * 20 >= self._count
