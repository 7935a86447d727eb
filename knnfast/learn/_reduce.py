"""Smaller training sets: editing drops noise, and condensing drops what is redundant."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._checks import as_points
from knnfast._pairwise import cdist
from knnfast._search import knn
from knnfast.learn._inputs import check_length
from knnfast.learn._models import Classifier
from knnfast.learn._neighbors import find_in_batches
from knnfast.learn._predict import table_for
from knnfast.learn._scaling import Scaling, check_scale
from knnfast.learn._types import ClassWeight, Integers, Weights

# Condensing searches the kept rows once a block, and measures the rest of the block for each row it
# adds. Blocks that grow as the root of the kept rows balance those two costs.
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
    scale: str | None = None,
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
    search: dict[str, Any] = {"metric": metric, "p": p, "scale": scale, "workers": workers}
    is_kept = np.empty(len(codes), np.bool_)
    for batch, found in find_in_batches(table_for(model, data), None, k, mask=model.mask, **search):
        is_kept[batch] = model.elect(found)[0] == codes[batch]
    has_vanished = np.bincount(codes, is_kept) == 0
    if has_vanished.any():
        is_kept[_first_of_each_class(codes)[has_vanished]] = True
    return np.flatnonzero(is_kept)


def _absorb(points: NDArray[Any], codes: Integers, kept: Integers, **search: Any) -> Integers:
    """Go through the rows once, and keep each that the rows kept so far misclassify."""
    start = 0
    while start < len(points):
        span = slice(start, start + max(SMALLEST_BLOCK, BLOCK_PER_ROOT * math.isqrt(len(kept))))
        block, truth = points[span], codes[span]
        found = knn(points.take(kept, axis=0), block, 1, **search)
        distances, nearest = found.distances[:, 0], kept[found.indices[:, 0]]
        added = []
        # A row at distance 0 from a kept row is a duplicate, which keeping cannot put right.
        while (is_wrong := (codes[nearest] != truth) & (distances > 0)).any():
            place = int(is_wrong.argmax())
            row = start + place
            added.append(row)
            to_row = cdist(block[place : place + 1], block, **search)[0]
            is_nearer = (to_row < distances) | ((to_row == distances) & (row < nearest))
            distances[is_nearer], nearest[is_nearer] = to_row[is_nearer], row
            distances[:place] = 0  # the rows already passed wait for the next round
        kept = np.insert(kept, kept.searchsorted(added), added)
        start = span.stop
    return kept


def condense(
    data: ArrayLike,
    labels: Any,
    *,
    metric: str | None = None,
    p: float | None = None,
    scale: str | None = None,
    workers: int | None = None,
) -> Integers:
    """Keep rows enough to classify all the rows correctly by their nearest neighbour (Hart 1968).

    Starting from the first row of each class, the rows are visited in order, round after round,
    and each that is misclassified is kept. Only a row with a duplicate of another class can stay
    wrong. With ``scale`` that holds whether the scaling is fitted on all the rows or, as `classify`
    will fit it, on those kept. The parameters are those of `classify`.

    Returns
    -------
    ndarray of intp
        The rows to keep, ascending.

    Examples
    --------
    >>> condense([[0], [1], [4], [5], [6]], ["a", "a", "a", "b", "b"])
    array([0, 2, 3])
    """
    check_scale(scale, metric)
    points, codes = as_points(data, "data"), _single_column(Classifier(labels))
    check_length(len(codes), "labels", len(points))
    search = {"metric": metric, "p": p, "workers": workers}
    scaled = points if scale is None else Scaling.fit(points, scale).apply(points, "data")
    knn(scaled, scaled[:1], 1, **search)  # so that an error about a row gives its number in data
    kept = np.sort(_first_of_each_class(codes))
    while True:
        grown = _absorb(scaled, codes, kept, **search)
        if len(grown) == len(kept) and scale is not None:
            rescaled = Scaling.fit(points[kept], scale).apply(points, "data")
            grown = _absorb(rescaled, codes, kept, **search)
        if len(grown) == len(kept):
            return kept
        kept = grown
