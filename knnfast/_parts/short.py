"""Short ways for calls whose checks and planning would cost more than their search.

They take unchecked arguments, and decline with None whatever needs converting or an error message.
"""

import numpy as np

from knnfast._base.checks import Points
from knnfast._base.metrics import resolve_metric
from knnfast._core import scan
from knnfast._core.base import Metric
from knnfast._core.small import offsets_of_one
from knnfast._core.tree import BLOCK_SIZE, Batch, Tree
from knnfast._engines.costs import ALWAYS_A_TREE_DIMS
from knnfast._engines.protocol import Engine, Ranking, Search
from knnfast._results import Hits

# A tree takes as long to build as a scan of one query for each so many rows, up to the most.
ROWS_A_SCANNED_QUERY, MOST_SCANNED_QUERIES = 32, 12
MOST_UNSCREENED_VALUES = 2**17  # times the queries
MOST_OWN_NEIGHBOURS = 2**13
MOST_RANKED_HITS = 64
NO_ROWS, NO_DISTANCES = np.empty(0, np.intp), np.empty(0)


def knn_of_few(
    data: Points, queries: object, k: object, name: str | None, p: float | None
) -> Ranking | None:
    """A whole search of a few checked points."""
    rows, dims = data.shape
    metric = resolve_metric(name, p, dims)
    definition = metric.definition
    if definition.place or definition.check or definition.engine or len(definition.engines) == 1:
        return None
    if queries is None:
        return _own_neighbours(data, metric, k) if dims <= ALWAYS_A_TREE_DIMS else None
    count = len(queries) if type(queries) is np.ndarray and queries.ndim == 2 else 1
    if dims > ALWAYS_A_TREE_DIMS or (
        count <= MOST_SCANNED_QUERIES and (count - 1) * ROWS_A_SCANNED_QUERY < rows
    ):
        most = MOST_UNSCREENED_VALUES // data.size
        return scan.nearest_to_few(data, None, metric, queries, k, None, most)
    tree = Tree(data, BLOCK_SIZE)
    tree.build_at_once(data, "spread")
    return tree.nearest_to_few(metric, queries, k, None)


def _own_neighbours(data: Points, metric: Metric, k: object) -> Ranking | None:
    rows = len(data)
    if type(k) is not int or not 0 < k < rows or rows * k > MOST_OWN_NEIGHBOURS:
        return None
    tree = Tree(data, BLOCK_SIZE)
    tree.build_at_once(data, "spread")
    distances, indices = np.empty((rows, k)), np.empty((rows, k), np.intp)
    request = Search(metric, None).request("nearest", indices, distances)
    return (
        (distances, indices) if tree.search(request, Batch(tree), None, 0, rows) == rows else None
    )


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
