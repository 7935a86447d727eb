"""Searches by brute force: measure every row, sort, and keep what was asked for."""

import math
import sys
from collections.abc import Sequence
from typing import TypeVar

from knnfast.reference._distance import (
    OneOrMany,
    Params,
    PointsLike,
    Space,
    floats,
    one_each,
    reportable,
)

MISSING = sys.maxsize

# (distance, row). Tuples sort by distance and then by row, which is the one order of results.
Hit = tuple[float, int]
Mask = Sequence[bool] | None
Neighbors = tuple[list[list[float]], list[list[int]]]
Number = TypeVar("Number", bound=float)


def ranked_hits(
    space: Space, data: PointsLike, queries: PointsLike | None, mask: Mask
) -> list[list[Hit]]:
    """For each query, all the rows it may find, nearest first."""
    points = [space.place(point) for point in data]
    origins = points if queries is None else [space.place(query) for query in queries]
    rankings = []
    for number, origin in enumerate(origins):
        hits = []
        for row, point in enumerate(points):
            is_own_row = queries is None and row == number
            if not is_own_row and (mask is None or mask[row]):
                hits.append((space.between(point, origin), row))
        rankings.append(sorted(hit for hit in hits if not math.isnan(hit[0])))
    return rankings


def hits_within(rankings: list[list[Hit]], r: OneOrMany) -> list[list[Hit]]:
    return [
        [(distance, row) for distance, row in hits if distance <= limit]
        for hits, limit in zip(rankings, one_each(r, len(rankings)), strict=True)
    ]


def first_k(rankings: list[list[Hit]], k: int) -> Neighbors:
    """Split the first k hits of each query into distances and rows, and pad the empty slots."""
    distances, indices = [], []
    for hits in rankings:
        best = hits[:k]
        empty = k - len(best)
        distances.append(reportable([distance for distance, _ in best]) + [math.inf] * empty)
        indices.append([row for _, row in best] + [MISSING] * empty)
    return distances, indices


def select_k(
    values: Sequence[Number], k: int, largest: bool = False
) -> tuple[list[Number], list[int]]:
    """Pick the k smallest or largest values, with ties to the lower index and NaN last.

    Examples
    --------
    >>> select_k([5, 1, 7, 1], 3)
    ([1, 1, 5], [1, 3, 0])
    """
    numbers = [index for index, value in enumerate(values) if not math.isnan(value)]
    nans = [index for index, value in enumerate(values) if math.isnan(value)]
    numbers.sort(key=lambda index: values[index], reverse=largest)  # stable in both directions
    indices = (numbers + nans)[:k]
    return [values[index] for index in indices], indices


def knn(
    data: PointsLike,
    queries: PointsLike | None = None,
    k: int = 1,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params = None,
    boxsize: OneOrMany | None = None,
    max_distance: OneOrMany | None = None,
    mask: Mask = None,
) -> Neighbors:
    """Find the distances and rows of each query's k nearest neighbours.

    Without ``queries``, each row is a query and does not find itself.

    Examples
    --------
    >>> knn([[0], [2], [4]], [[3]], k=2)
    ([[1.0, 1.0]], [[1, 2]])
    """
    rankings = ranked_hits(Space(metric, p, boxsize, metric_params), data, queries, mask)
    if max_distance is not None:
        rankings = hits_within(rankings, max_distance)
    return first_k(rankings, k)


def radius(
    data: PointsLike,
    queries: PointsLike | None,
    r: OneOrMany,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params = None,
    boxsize: OneOrMany | None = None,
    mask: Mask = None,
) -> tuple[list[int], list[int], list[float]]:
    """Find the rows at most ``r`` from each query, as flat offsets, indices and distances.

    Examples
    --------
    >>> radius([[0], [2], [4]], [[0], [3]], 1)
    ([0, 1, 3], [0, 1, 2], [0.0, 1.0, 1.0])
    """
    offsets, indices, distances = [0], [], []
    for hits in hits_within(
        ranked_hits(Space(metric, p, boxsize, metric_params), data, queries, mask), r
    ):
        for distance, row in hits:
            indices.append(row)
            distances.append(distance)
        offsets.append(len(indices))
    return offsets, indices, reportable(distances)


def count(
    data: PointsLike,
    queries: PointsLike | None,
    r: OneOrMany,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params = None,
    boxsize: OneOrMany | None = None,
    mask: Mask = None,
) -> list[int]:
    """Count the rows at most ``r`` from each query.

    Examples
    --------
    >>> count([[0], [2], [4]], None, 2)
    [1, 2, 1]
    """
    rankings = ranked_hits(Space(metric, p, boxsize, metric_params), data, queries, mask)
    return [len(hits) for hits in hits_within(rankings, r)]


def pairs(
    data: PointsLike,
    r: float,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params = None,
    boxsize: OneOrMany | None = None,
    mask: Mask = None,
) -> list[list[int]]:
    """List, in order, the pairs of rows ``i < j`` that are at most ``r`` apart.

    Examples
    --------
    >>> pairs([[0], [2], [4]], 2)
    [[0, 1], [1, 2]]
    """
    rankings = ranked_hits(Space(metric, p, boxsize, metric_params), data, None, mask)
    found = []
    for i, hits in enumerate(hits_within(rankings, r)):
        if mask is None or mask[i]:
            found += [[i, j] for _, j in hits if i < j]
    return sorted(found)


def box(data: PointsLike, low: OneOrMany, high: OneOrMany, mask: Mask = None) -> list[int]:
    """List the rows inside an axis-aligned box, edges included.

    Examples
    --------
    >>> box([[0, 0], [1, 2], [1, 3]], [0, 1], [1, 2])
    [1]
    """
    rows = []
    for row, values in enumerate(data):
        point = floats(values)
        sides = zip(one_each(low, len(point)), point, one_each(high, len(point)), strict=True)
        if (mask is None or mask[row]) and all(start <= x <= end for start, x, end in sides):
            rows.append(row)
    return rows
