"""The sparse engine: an inverted index screens, and a merge of two rows gives the one distance."""

import math
from contextlib import suppress
from functools import partial
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import CHANGED, Points
from knnfast._base.sparse import SparseRows
from knnfast._base.threads import (
    SECONDS_WORTH_A_THREAD,
    resolve_workers,
    run_chunks,
    usable_cpus,
)
from knnfast._core.base import Metric, all_finite
from knnfast._core.hits import HitList
from knnfast._core.sparse import Inverted, fill_table, patches_of
from knnfast._core.tree import Tree
from knnfast._engines import costs
from knnfast._engines.protocol import Chunk, Counts, Engine, Floats, Mask, Order, Rows, Search
from knnfast._engines.sparse.dense_blocks import fill_from_dense_blocks
from knnfast._engines.sparse.inverted import invert
from knnfast._results import Neighbors

# A group this large shares the reading of the common columns, and takes no longer than this.
QUERIES_A_GROUP, SECONDS_A_GROUP = 256, 0.02
SAMPLED_ROWS, GLANCED_ROWS = 128, 4
PROBES = 16  # queries whose time shows whether the screen works


def serves_sparse(metric: Metric) -> bool:
    definition = metric.definition
    return bool(definition.sparse) and not definition.params and metric.periods is None


def why_not_sparse(metric: Metric, algorithm: str = "auto") -> str | None:
    """What stands in the way of a search of sparse data, if anything."""
    if serves_sparse(metric):
        return "algorithm='kd_tree'" if algorithm == "kd_tree" else None
    if metric.periods is not None:
        return "boxsize"
    return f"metric={metric.name!r}" + (" with weights" if metric.definition.sparse else "")


def as_served(rows: SparseRows, metric: Metric, name: str, algorithm: str = "auto") -> Points:
    """The rows if they can be searched. If not, a frame is given dense and a matrix is refused."""
    if (obstacle := why_not_sparse(metric, algorithm)) is None:
        return rows.as_points()
    if rows.is_frame:
        return np.asarray(rows)
    raise ValueError(
        f"{name} is sparse, but {obstacle} needs dense points; use .toarray(). Sparse points are "
        "scanned under the Lp metrics, cosine, inner_product and jaccard"
    )


def suits_sparse(points: Points, metric: Metric, queries: float) -> bool:
    """Whether the points are sparse, or are so full of zeros that this engine is the quickest."""
    if isinstance(points, SparseRows):
        return True
    if points.size < costs.VALUES_WORTH_SPARSE or not serves_sparse(metric):
        return False
    if metric.p not in (1, 2):  # the costs are those of a screened scan
        return False
    glance = points[:: len(points) // GLANCED_ROWS + 1]
    if np.count_nonzero(glance) > 2 * costs.MOST_FILLED_SHARE * glance.size:
        return False
    shares = (points[:: len(points) // SAMPLED_ROWS + 1] != 0).mean(axis=0, dtype=np.float32)
    return costs.sparse_is_faster(len(points), shares, queries)


def fill_sparse_table(
    out: Floats, a: Points, b: Points, metric: Metric, workers: int | None
) -> None:
    """The distances between checked points of either form."""
    of_a, of_b = _as_rows(a), _as_rows(b)
    entries = of_a.size / (len(a) + 1) + of_b.size / (len(b) + 1)
    work = partial(fill_table, metric, of_a, of_b, out)
    patches, seconds = patches_of(of_a, of_b), out.size * costs.seconds_to_merge(entries / 8)
    run_chunks(work, patches, workers, seconds / max(patches, 1))


def _as_rows(points: Points) -> SparseRows:
    rows = SparseRows.of(points)
    if isinstance(points, np.ndarray) and not all_finite(rows.values[None], 0, 1):
        raise RuntimeError(f"the points were {CHANGED}")
    return rows


class SparseEngine:
    """It gives its points back in the form that they came in."""

    algorithm = "brute"
    arranged: Tree | None = None

    def __init__(self, points: Points, metric: Metric, workers: int | None = None) -> None:
        self._rows, self.was_dense = _as_rows(points), isinstance(points, np.ndarray)
        self._own = self._latest = metric, *invert(self._rows, metric, workers)

    def __len__(self) -> int:
        return len(self._rows)

    def points(self, rows: slice | NDArray[np.bool_] = slice(None)) -> Points:
        chosen = self._rows[rows]
        return np.asarray(chosen) if self.was_dense else chosen.as_points()

    def nearest(self, search: Search, found: Neighbors) -> None:
        stream, request = self.hits(search), search.request("nearest", *found[::-1])
        work = partial(stream.index.search, stream.queries, request, None)
        count, done = len(found.indices), 0
        if count > 2 * PROBES and (dense := self._dense_seconds(search.metric, count)) is not None:
            began, done = perf_counter(), work(0, PROBES)
            if perf_counter() - began > done * dense:
                with suppress(OverflowError):  # in one block, where it may not be in the answer
                    fill_from_dense_blocks(found, self._rows, stream.queries, search)
                    return
                done = 0

        def rest(start: int, stop: int) -> int:
            return work(done + start, done + stop) - done

        run_chunks(rest, count - done, search.workers, stream.seconds, stream.step)

    def _dense_seconds(self, metric: Metric, queries: int) -> float | None:
        """For a query of dense blocks, if the rows are so narrow that it beats merging them all."""
        rows, dims = self._rows.shape
        dense = costs.scan_seconds_a_query(rows, dims, False, queries)
        dense += costs.seconds_to_code(rows, dims) / queries + costs.SECONDS_A_CALL
        merging = rows * costs.seconds_to_merge(2 * self._rows.size / (rows + 1))
        return dense if dense < merging and not metric.definition.engine else None

    def count(self, search: Search, counts: Counts) -> None:
        stream = self.hits(search)
        work = partial(stream.count, counts)
        run_chunks(work, len(counts), search.workers, stream.seconds, stream.step)

    def hits(self, search: Search, order: Order = "rows_alone") -> "SparseStream":
        queries = self._rows if search.queries is None else _as_rows(search.query_points(self))
        metric, index, seconds = self._own if search.metric.p == self._own[0].p else self._latest
        if search.metric.p != metric.p:  # SciPy's trees take an exponent with each search
            index, seconds = invert(self._rows, search.metric, search.workers)
            self._latest = search.metric, index, seconds
        return SparseStream(index, queries, search, order, seconds)

    def nearest_to_few(self, metric: Metric, queries: object, k: object, mask: Mask = None) -> None:
        return None

    def near_one(self, metric: Metric, query: object, radius: object, listed: bool) -> None:
        return None

    def box(self, low: Floats, high: Floats) -> Rows:
        """A row is inside if its entries are, and it has every column that may not be zero."""
        rows, is_needed = self._rows, (low > 0) | (high < 0)
        owners, columns = rows.entry_rows(), rows.columns
        inside = np.bincount(owners[is_needed[columns]], minlength=len(rows)) == is_needed.sum()
        inside[owners[(rows.values < low[columns]) | (rows.values > high[columns])]] = False
        return np.flatnonzero(inside)


def reads_sparse(engine: Engine) -> bool:
    """Whether an engine takes sparse queries as they are."""
    return isinstance(engine, SparseEngine)


def holds_sparse(engine: Engine) -> bool:
    """Whether it also gives its own points as sparse rows."""
    return isinstance(engine, SparseEngine) and not engine.was_dense


class SparseStream:
    def __init__(
        self, index: Inverted, queries: SparseRows, search: Search, order: Order, seconds: float
    ) -> None:
        self.index, self.queries, self._search, self._order = index, queries, search, order
        self.workers, self.seconds = search.workers, seconds
        self.step = min(int(SECONDS_A_GROUP / seconds) + 1, QUERIES_A_GROUP)
        if len(queries) * seconds > SECONDS_WORTH_A_THREAD:  # each thread gets as many groups
            threads = min(resolve_workers(search.workers), usable_cpus())
            groups = threads * math.ceil(len(queries) / (threads * self.step))
            self.step = math.ceil(len(queries) / groups)
        self._found_at_once = len(queries)

    def find(self, counts: Counts | None, start: int, stop: int) -> tuple[Chunk, int]:
        """A group with too many hits to hold sheds queries, so the next one starts smaller."""
        hits, request = HitList(self._order), self._search.request("within", counts)
        stop = min(stop, start + self._found_at_once)
        reached = self.index.search(self.queries, request, hits, start, stop)
        self._found_at_once = (reached - start) * (2 if reached == stop else 1)
        return hits, reached

    def count(self, counts: Counts, start: int, stop: int) -> int:
        request = self._search.request("count", counts)
        return self.index.search(self.queries, request, None, start, stop)
