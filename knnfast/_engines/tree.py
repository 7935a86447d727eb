"""The KD-tree engine: scheduling its build, and ordering batches of queries for it."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.metrics import placed
from knnfast._base.threads import run_chunks
from knnfast._core import ranges
from knnfast._core.base import TOO_FAR, Metric
from knnfast._core.hits import HitList
from knnfast._core.tree import BLOCK_SIZE, CACHED_BYTES, LEAST_GUESSED_K, Batch, Splitter, Tree
from knnfast._engines.costs import USUAL_K, tree_seconds_a_query
from knnfast._engines.long_lines import LONGEST_WHOLE_LINE, select_in_long_line
from knnfast._engines.protocol import Chunk, Counts, Floats, Mask, Order, Ranking, Rows, Search
from knnfast._engines.tree_build import arrange, build
from knnfast._engines.tree_masks import Course, Pruner, Work
from knnfast._results import MISSING, Neighbors

LEAF_SIZE, LARGEST_LEAF = 16, 2**20
POINTS_IN_CACHE = 1024  # queries that are roughly ordered keep to about this many at a time
# A search this quick gains from the order of its queries only what it saves in cache misses.
QUICK_SECONDS = 2.5e-7
QUERIES_WORTH_ORDERING = 64
ROWS_A_SELECTED_ROW = 16
HEAVY_QUERIES = 1024  # are taken to be like one that was


def _in_tree_dtype(points: Points) -> Points:
    return points if points.itemsize >= 4 else points.astype(np.float32)


def _runs_smoothly(queries: Points) -> bool:
    """Whether most queries lie close to the one before, as those from a scanner or a grid do."""
    step = len(queries) // 32
    with np.errstate(over="ignore", invalid="ignore"):
        sample, following = queries[: 31 * step : step], queries[1 : 31 * step : step]
        near = np.abs(following - sample).max(axis=1)
        far = np.abs(sample[::-1] - sample).max(axis=1)
    return bool(np.count_nonzero(near < far / 32) > 24)


class TreeEngine:
    algorithm = "kd_tree"

    def __init__(
        self,
        points: Points,
        metric: Metric,
        *,
        split: str = "spread",
        leaf_size: int | None = None,
        workers: int | None = None,
    ) -> None:
        self._given = points.copy() if metric.definition.place else None
        source = _in_tree_dtype(placed(points, metric, workers))
        self._count: int = len(source)
        self._dims = source.shape[1]
        self._dtype = source.dtype
        self._fits_cache = source.nbytes <= CACHED_BYTES
        wanted = min(leaf_size or LEAF_SIZE, max(self._count, 1), LARGEST_LEAF)
        self._leaf_size = -(-wanted // BLOCK_SIZE) * BLOCK_SIZE
        self.tree = build(source, self._leaf_size, split, workers)
        self.arranged: Tree | None = self.tree
        self._pruner = Pruner(self.tree, (self._count, self._dims), self._dtype, self._leaf_size)

    def __len__(self) -> int:
        return self._count

    def points(self, rows: slice | NDArray[np.bool_] = slice(None)) -> Points:
        if self._given is not None:
            return self._given[rows]
        if isinstance(rows, slice):
            wanted = range(self._count)[rows]
            points = np.empty((len(wanted), self._dims), self._dtype)
            work = partial(self.tree.copy_points, points, wanted.start, None, None)
        else:
            shown = np.flatnonzero(rows)
            points = np.empty((len(shown), self._dims), self._dtype)
            work = partial(self.tree.copy_points, points, 0, rows, shown)
        run_chunks(work, self._count, workers=1, seconds=2e-9 * self._dims)
        return points

    def nearest(self, search: Search, found: Neighbors) -> None:
        k = found.indices.shape[1]
        if k > LONGEST_WHOLE_LINE and k * ROWS_A_SELECTED_ROW > self._count:
            self._select_from_all(search, found)
            return
        seconds = tree_seconds_a_query(self._dims, k)
        batch = self.batch(search, roughly=seconds < QUICK_SECONDS and k < LEAST_GUESSED_K)

        def work(tree: Tree, search: Search, start: int, stop: int) -> int:
            request = search.request("nearest", found.indices, found.distances)
            return tree.search(request, batch, None, start, stop)

        course = Course(self._pruner, search, len(batch), k, seconds)
        run_chunks(partial(course.run, work), len(batch), search.workers, seconds)

    def _select_from_all(self, search: Search, found: Neighbors) -> None:
        """For a k so large that the tree prunes little, and Ctrl-C could not wait for one sort."""
        queries = placed(search.query_points(self), search.metric, search.workers)
        radii, line = np.broadcast_to(search.radii, len(queries)), np.empty(self._count)
        k = min(found.indices.shape[1], self._count)
        for slot, (distances, indices) in enumerate(zip(*found, strict=True)):
            query = queries[slot].astype(np.float64)
            work = partial(self.tree.measure_rows, search.metric, query, line)
            run_chunks(work, self._count, search.workers, 5e-9 * self._dims)
            unwanted = line > radii[slot]
            if search.mask is not None:
                unwanted |= ~search.mask
            unwanted[slot if search.queries is None else slice(0)] = True
            np.putmask(line, unwanted, np.inf)
            select_in_long_line(line, False, distances[:k], indices[:k], search.workers)
            count = min(k, self._count - int(np.count_nonzero(unwanted)))
            if count and distances[count - 1] == np.inf:
                raise OverflowError(TOO_FAR)
            distances[count:], indices[count:] = np.inf, MISSING

    def count(self, search: Search, counts: Counts) -> None:
        stream = self.hits(search, "rows_alone")
        work = partial(stream.count, counts)
        run_chunks(work, len(counts), stream.workers, stream.seconds, stream.step)

    def hits(self, search: Search, order: Order) -> "TreeStream":
        return TreeStream(self._pruner, search, self.batch(search), order)

    def nearest_to_few(
        self, metric: Metric, queries: object, k: object, mask: Mask = None
    ) -> Ranking | None:
        return self.tree.nearest_to_few(metric, queries, k, mask)

    def near_one(
        self, metric: Metric, query: object, radius: object, listed: bool
    ) -> list[int] | int | None:
        return ranges.near_one(self.tree, metric, query, radius, listed)

    def box(self, low: Floats, high: Floats) -> Rows | None:
        return np.sort(self.tree.box(low, high)) if self._given is None else None

    def batch(self, search: Search, roughly: bool = False) -> Batch:
        """The placed queries, close ones together: by the leaf, or ``roughly`` by the cache."""
        given = self if search.queries is None else search.queries
        if not isinstance(given, np.ndarray) and given.arranged is not None:
            return Batch(given.arranged)
        queries = _in_tree_dtype(placed(search.query_points(self), search.metric, search.workers))
        if len(queries) < QUERIES_WORTH_ORDERING:
            return Batch(queries)
        if roughly and (self._fits_cache or _runs_smoothly(queries)):
            return Batch(queries)
        points_apart = POINTS_IN_CACHE if roughly else self._leaf_size // 2
        vectors = len(queries) * points_apart // max(self._count, 1) // 8
        together = 8 * max(vectors, 2 if roughly else 1)
        splitter = Splitter(queries, "spread", together)
        arrange(splitter, queries, search.workers)
        return Batch(queries, splitter.rows)


class TreeStream:
    """Flocks of close queries walk the tree together, and log what they find."""

    seconds = 2e-7  # the radius decides, and the clock corrects this
    step = ranges.FLOCK_SIZE

    def __init__(self, pruner: Pruner, search: Search, batch: Batch, order: Order) -> None:
        self._batch, self._order, self.workers = batch, order, search.workers
        self._course = Course(pruner, search, len(batch), USUAL_K, self.seconds)
        self._heavy_until, self._flock_size = 0, self.step

    def find(self, counts: Counts | None, start: int, stop: int) -> tuple[Chunk, int]:
        chunks: list[Chunk] = []

        def work(tree: Tree, search: Search, start: int, stop: int) -> int:
            request = search.request("within", counts)
            log = ranges.HitLog(tree, request, self._batch, self._order, start, stop)
            if log.stop > start or not log.too_big:
                chunks[:] = [log]
                return log.stop
            # The flock found too much to log, so its queries go one by one.
            chunks[:] = [hits := HitList(self._order)]
            return tree.search(request, self._batch, hits, start, min(stop, start + self.step))

        reached = self._advance(work, start, stop)
        return chunks[0], reached

    def count(self, counts: Counts, start: int, stop: int) -> int:
        def work(tree: Tree, search: Search, start: int, stop: int) -> int:
            request = search.request("count", counts)
            return ranges.count_hits(tree, request, self._batch, start, stop)

        return self._advance(work, start, stop)

    def _advance(self, work: Work, start: int, stop: int) -> int:
        """After a flock that was too long for Ctrl-C to wait for, the next ones are smaller."""
        while True:
            if start < self._heavy_until:
                stop = min(stop, start + self._flock_size)
            if (reached := self._course.run(work, start, stop)) > start or start == stop:
                return reached
            self._heavy_until = start + HEAVY_QUERIES
            self._flock_size = max(min(stop - start, self.step) // 4, 1)
