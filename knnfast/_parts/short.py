"""The short way for a radius around one point. It declines with None whatever needs checking."""

import numpy as np

from knnfast._core.base import Metric
from knnfast._core.small import offsets_of_one
from knnfast._engines.protocol import Engine
from knnfast._results import Hits

MOST_RANKED_HITS = 64
NO_ROWS, NO_DISTANCES = np.empty(0, np.intp), np.empty(0)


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
