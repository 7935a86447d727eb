"""Smaller training sets: editing drops noise, and condensing drops what is redundant."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from knnfast._base.checks import Points
from knnfast._base.metrics import Params
from knnfast._cdist import cdist
from knnfast._knn import knn
from knnfast.learn._models import Classifier
from knnfast.learn._neighbors import Searching, checked, find_in_batches, vectors_fitted_on
from knnfast.learn._predict import table_for
from knnfast.learn._types import ClassWeight, Floats, Integers, Weights

# Condensing searches the newly kept rows once a block, and measures the rest of the block for each
# row it adds. Blocks that grow as the root of the new rows balance those two costs.
SMALLEST_BLOCK = 256
BLOCK_PER_ROOT = 8


def _single_column(model: Classifier) -> Integers:
    if len(model.codes) != 1:
        raise ValueError(f"labels has {len(model.codes)} columns; pick the one to reduce by")
    codes: Integers = model.codes[0]
    return codes


def _first_of_each_class(codes: Integers) -> Integers:
    return np.unique(codes, return_index=True)[1]


def edit(
    data: ArrayLike,
    labels: Any,
    k: int = 3,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params | None = None,
    scale: str | None = None,
    missing: str = "error",
    weights: Weights = "uniform",
    class_weight: ClassWeight = None,
    ties: str = "first",
    workers: int | None = None,
) -> Integers:
    """Drop the rows that their own k nearest neighbours misclassify (Wilson 1972).

    A class that would vanish keeps its first row. The parameters are those of `classify`.

    Returns
    -------
    ndarray of intp
        The rows to keep, ascending.

    Examples
    --------
    >>> edit([[0], [1], [2], [3], [8], [9], [10]], ["a", "a", "b", "a", "b", "b", "b"])
    array([0, 1, 3, 4, 5, 6])
    """
    model = Classifier(
        labels, weights=weights, class_weight=class_weight, ties=ties, workers=workers
    )
    codes = _single_column(model)
    how = Searching(metric, p, metric_params, scale, missing, workers)
    is_kept = np.empty(len(codes), np.bool_)
    for batch, found in find_in_batches(table_for(model, data, how), None, k, how, model.mask):
        is_kept[batch] = model.elect(found)[0] == codes[batch]
    has_vanished = np.bincount(codes, is_kept) == 0
    if has_vanished.any():
        is_kept[_first_of_each_class(codes)[has_vanished]] = True
    return np.flatnonzero(is_kept)


class _Cover:
    """Each row's nearest kept row. ``kept`` is in order of arrival, and only ever grows."""

    def __init__(self, points: Points, codes: Integers, kept: list[int], how: Searching) -> None:
        self.points, self.codes, self.kept, self.how = points, codes, kept, how
        self.distances = np.full(len(points), np.inf)
        self.nearest = np.zeros(len(points), np.intp)
        self.n_seen = np.zeros(len(points), np.intp)  # how many of the kept rows each has met
        self.is_kept = np.zeros(len(points), np.bool_)
        self.is_kept[kept] = True

    def absorb(self) -> bool:
        """Visit each row, keep it if the rows kept so far misclassify it, and say if any was."""
        start, n_before, how = 0, len(self.kept), self.how
        while start < len(self.points):
            n_new = len(self.kept) - self.n_seen[start]
            stop = start + max(SMALLEST_BLOCK, BLOCK_PER_ROOT * math.isqrt(n_new))
            self._catch_up(slice(start, stop))
            while (row := self._first_wrong(slice(start, stop))) is not None:
                self.kept.append(row)
                self.is_kept[row] = True
                start, rest = row + 1, slice(row, stop)
                [to_row] = cdist(
                    self.points[row : row + 1],
                    self.points[rest],
                    how.metric,
                    p=how.p,
                    workers=how.workers,
                    **(how.metric_params or {}),
                )
                self._offer(rest, to_row, row)
            start = stop
        return len(self.kept) > n_before

    def _catch_up(self, block: slice) -> None:
        if new := self.kept[self.n_seen[block].min() :]:
            rows = np.sort(new)
            found = knn(self.points.take(rows, axis=0), self.points[block], 1, **self.how.options)
            self._offer(block, found.distances[:, 0], rows.take(found.indices[:, 0], mode="clip"))
            self.n_seen[block] = len(self.kept)

    def _offer(self, block: slice, distances: Floats, rows: Integers | int) -> None:
        least, nearest = self.distances[block], self.nearest[block]
        is_nearer = (distances < least) | ((distances == least) & (rows < nearest))
        np.copyto(least, distances, where=is_nearer)
        np.copyto(nearest, rows, where=is_nearer)

    def _first_wrong(self, block: slice) -> int | None:
        distances = self.distances[block]  # infinite for a row that has no neighbour yet
        is_wrong = (self.codes[self.nearest[block]] != self.codes[block]) | (distances == np.inf)
        # Keeping cannot put right a duplicate of a kept row, nor a row that is not its own nearest.
        wrong = np.flatnonzero(is_wrong & (distances != 0) & ~self.is_kept[block])
        return int(block.start + wrong[0]) if len(wrong) else None


def condense(
    data: ArrayLike,
    labels: Any,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params | None = None,
    scale: str | None = None,
    missing: str = "error",
    workers: int | None = None,
) -> Integers:
    """Keep rows enough to classify all the rows correctly by their nearest neighbour (Hart 1968).

    Starting from the first row of each class, the rows are visited in order, round after round,
    and each that is misclassified is kept. Only a row with a duplicate of another class, or one
    that is not at 0 from itself, can stay wrong. With ``scale`` that holds whether the scaling is
    fitted on all the rows or, as `classify` will fit it, on those kept. The parameters are those of
    `classify`.

    Returns
    -------
    ndarray of intp
        The rows to keep, ascending.

    Examples
    --------
    >>> condense([[0], [1], [4], [5], [6]], ["a", "a", "a", "b", "b"])
    array([0, 2, 3])
    """
    model, how = Classifier(labels), Searching(metric, p, metric_params, scale, missing, workers)
    codes, table = _single_column(model), checked(table_for(model, data, how), how)
    scaled = vectors_fitted_on(table, None, how)
    knn(
        scaled, scaled[:1], 1, **how.options
    )  # so that an error about a row gives its number in data
    kept = _first_of_each_class(codes).tolist()
    cover = _Cover(scaled, codes, kept, how)
    while True:
        while cover.absorb():
            pass
        if scale is None and missing == "error":
            break
        rescaled = vectors_fitted_on(table, np.sort(kept), how)
        if not _Cover(rescaled, codes, kept, how).absorb():
            break
    return np.sort(np.array(kept, np.intp))
