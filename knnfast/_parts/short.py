"""Short ways with a radius. They take unchecked arguments, and may decline with None."""

from collections.abc import Callable

import numpy as np

from knnfast._core.base import Metric
from knnfast._core.small import cut_off, offsets_of_one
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
