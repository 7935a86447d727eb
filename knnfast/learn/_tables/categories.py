"""Searching points whose first columns are category codes, where any two codes are 1 apart.

There are two ways, with one answer. `as_vectors` gives each category a column, for any engine and
metric. `CategoryTree` compares the codes, so its cost does not grow with their number.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from knnfast._base.memory import require_memory
from knnfast._base.metrics import Definition, Params
from knnfast._base.threads import run_chunks
from knnfast._core.base import Metric
from knnfast._core.mixed import MixedTree
from knnfast._engines import costs
from knnfast._parts import nearest
from knnfast._results import Neighbors
from knnfast.learn._types import Floats, Integers

METRICS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "hamming")
MOST_VECTOR_CATEGORIES = 2000
# Between these sizes, no gap's square overflows or loses digits to underflow.
SMALLEST_TAME, LARGEST_TAME = 1e-100, 1e100
PROBES = 32
SECONDS_A_TERM = 6e-10  # in the tree
SECONDS_TO_MAKE_A_VECTOR_VALUE = 2e-9


def check_metric(metric: Definition, params: Params | None) -> None:
    if metric.name not in METRICS or params:
        given = " with parameters" if params else ""
        raise ValueError(
            f"metric {metric.name!r}{given} measures numbers, not categories; leave those columns "
            f"out, or use one of {', '.join(METRICS)}"
        )


def _counts(points: Floats, n_coded: int, queries: Floats | None) -> list[Integers]:
    """How many of the points have each code, up to the last code of the queries too."""
    codes = points[:, :n_coded].T.astype(np.intp, order="C")
    sizes = np.zeros(n_coded) if queries is None else queries[:, :n_coded].max(0, initial=0)
    return [np.bincount(c, minlength=int(n) + 1) for c, n in zip(codes, sizes, strict=True)]


def as_vectors(points: Floats, n_coded: int, known: Floats, metric: Metric) -> Floats:
    """Give a column to each category of the ``known`` points, and one to all that are unseen."""
    if metric.name == "hamming":
        return points
    is_seen = [counts > 0 for counts in _counts(known, n_coded, points)]
    sizes = np.array([np.count_nonzero(each) for each in is_seen])
    if sizes.sum() > MOST_VECTOR_CATEGORIES:
        raise ValueError(
            f"there are {sizes.sum():,} categories in all, but the limit is "
            f"{MOST_VECTOR_CATEGORIES:,} except in a Euclidean or Manhattan search; leave out the "
            f"column that has {sizes.max():,}"
        )
    widths = (sizes + 2) // 2 * 2
    shape = len(points), int(widths.sum()) + points.shape[1] - n_coded
    require_memory(8 * math.prod(shape), "a column for each category", "use fewer of them")
    vectors, rows = np.zeros(shape), np.arange(len(points))
    vectors[:, widths.sum() :] = points[:, n_coded:]
    for codes, seen, first in zip(points.T, is_seen, widths.cumsum() - widths, strict=False):
        places = first + np.where(seen, seen.cumsum() - 1, seen.sum())[codes.astype(np.intp)]
        if metric.p == 2:  # pairs of axes, turned by 45 degrees: the root of 1/2 would be rounded
            vectors[rows, places & ~1], vectors[rows, places | 1] = 0.5, 0.5 - places % 2
        else:
            vectors[rows, places] = 0.5 ** (1 / metric.p)
    return vectors


class CategoryTree:
    """The tree for one search: of ``queries``, or of each point among the others."""

    def __init__(
        self, points: Floats, n_coded: int, shown: Integers, queries: Floats | None, metric: Metric
    ) -> None:
        self._shown, self._metric = shown, metric
        self._queries = (points if queries is None else queries).copy()
        self._own_rows = np.full(len(self._queries), -1, np.intp)
        if queries is None:
            self._own_rows[shown] = np.arange(len(shown))
        known = points.take(shown, axis=0)
        counts = _counts(known, n_coded, self._queries)
        self._n_categories = sum(map(np.count_nonzero, counts))
        self._vector_dims = self._n_categories + points.shape[1]
        # A list of a rare code's rows then costs about as much as a branch for each common code.
        n_common = np.array([np.count_nonzero(each**2 > len(known) // 4) for each in counts])
        members = np.empty((n_coded, len(known)), np.intp)
        offsets = np.zeros((n_coded, max(map(len, counts)) + 1), np.intp)
        for axis, each in enumerate(counts):
            commonest_first = np.argsort(-each, kind="stable")
            new_codes = np.argsort(commonest_first).astype(np.min_scalar_type(len(each)))
            self._queries[:, axis] = new_codes[self._queries[:, axis].astype(np.intp)]
            known[:, axis] = codes = new_codes[known[:, axis].astype(np.intp)]
            members[axis] = np.argsort(codes, kind="stable")
            offsets[axis, 1 : len(each) + 1] = each[commonest_first].cumsum()
        takes_root = metric.p == 2 and not metric.definition.is_squared
        self._tree = MixedTree(
            known, n_common.astype(np.intp), members, offsets, metric.p == 2, takes_root
        )
        self._seconds = SECONDS_A_TERM * known.size  # for a query

    @staticmethod
    def serves(metric: Metric, *tables: Floats | None) -> bool:
        if metric.p not in (1, 2) or metric.definition.place or metric.name == "hamming":
            return False
        sizes = (np.abs(each) for each in tables if each is not None)
        return not any(((s > LARGEST_TAME) | ((s < SMALLEST_TAME) & (s > 0))).any() for s in sizes)

    def beats_vectors(self, k: int) -> bool:
        """Try a few of the queries. In many dimensions the tree measures nearly every row."""
        count, rows = len(self._queries), len(self._shown)
        some = slice(None, None, count // PROBES + 1)
        probes, own_rows = self._queries[some].copy(), self._own_rows[some].copy()
        found = nearest.room_for_neighbors(len(probes), k)
        order = np.arange(len(probes))
        work = self._tree.search(probes, own_rows, order, *found, 0, len(probes))
        self._seconds = SECONDS_A_TERM * probes.shape[1] * work / max(len(probes), 1)
        screened = costs.worth_coding(rows, self._metric, count)
        to_scan = count * costs.scan_seconds_a_query(rows, self._vector_dims, screened, count)
        to_make = SECONDS_TO_MAKE_A_VECTOR_VALUE * (rows + count) * self._vector_dims
        is_quicker = count * self._seconds < to_scan + to_make
        return bool(is_quicker or self._n_categories > MOST_VECTOR_CATEGORIES)

    def batches(
        self, k: int, workers: int | None, at_once: bool
    ) -> Iterator[tuple[slice, tuple[Floats, Integers]]]:
        size = 1 + (len(self._queries) if at_once else nearest.SLOTS_A_BLOCK // k)
        for first in range(0, max(len(self._queries), 1), size):
            span = slice(first, first + size)
            queries = self._queries[span]
            distances, rows = nearest.room_for_neighbors(len(queries), k)
            order = np.argsort(self._tree.homes(queries))
            search = partial(self._search, queries, self._own_rows[span], order, distances, rows)
            run_chunks(search, len(queries), workers, self._seconds)
            yield span, Neighbors(distances, self._shown[rows])

    def _search(self, *arguments: Any) -> None:
        self._tree.search(*arguments)
