"""Short ways with a radius or a mask. They take unchecked arguments, and may decline with None."""

import math
from collections.abc import Callable

import numpy as np

from knnfast._base.checks import Points
from knnfast._core.base import Metric
from knnfast._core.small import cut_off, knn_of_few, offsets_of_one
from knnfast._engines.protocol import Engine, Ranking
from knnfast._results import MISSING, Hits, Neighbors

MOST_RANKED_HITS = 64
NO_ROWS, NO_DISTANCES = np.empty(0, np.intp), np.empty(0)


def nearest_within(
    radius: object, short_way: Callable[..., Ranking | None], *arguments: object
) -> Neighbors | None:
    """For a search that is quick without its bound."""
    if type(radius) is not float or not radius >= 0:
        return None
    try:
        found = short_way(*arguments)
    except OverflowError:  # perhaps only beyond the radius
        return None
    if found is None:
        return None
    cut_off(found, radius, MISSING)
    return tuple.__new__(Neighbors, found)


def knn_within_limits(
    data: Points, queries: object, k: object, metric: Metric, radius: object, mask: object
) -> Ranking | None:
    """As `knn_of_few`, with a radius or a mask or both."""
    if mask is None:
        return nearest_within(radius, knn_of_few, data, queries, k, metric)
    radius = math.inf if radius is None else radius
    return nearest_within(radius, _knn_of_shown, data, queries, k, metric, mask)


def _knn_of_shown(
    data: Points, queries: object, k: object, metric: Metric, mask: object
) -> Ranking | None:
    if queries is None or type(mask) is not np.ndarray or mask.dtype != np.bool_:
        return None
    if mask.shape != data.shape[:1] or not len(rows := mask.nonzero()[0]):
        return None
    if found := knn_of_few(data.take(rows, 0), queries, k, metric):
        return found[0], rows.take(found[1])
    return None


def hits_of_one(
    engine: Engine, metric: Metric, query: object, radius: object, order: object
) -> Hits | None:
    """The rows within a radius of one point are its nearest, as many as there are of them."""
    if type(order) is not str or order not in ("distance", "row"):
        return None
    count = engine.near_one(metric, query, radius, False)
    if type(count) is not int or count > MOST_RANKED_HITS:
        return None
    if not count:
        return tuple.__new__(Hits, (offsets_of_one(0), NO_ROWS.copy(), NO_DISTANCES.copy()))
    if (found := engine.nearest_to_few(metric, query, count)) is None:
        return None
    distances, rows = found
    if order == "row":
        ranks = rows.argsort()
        distances, rows = distances[ranks], rows[ranks]
    return tuple.__new__(Hits, (offsets_of_one(count), rows, distances))
