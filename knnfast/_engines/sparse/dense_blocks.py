"""Scanning narrow sparse rows as dense blocks, for when their own screen lets too much through."""

import numpy as np

from knnfast._base.sparse import SparseRows
from knnfast._core import merge
from knnfast._engines.protocol import Engine, Search
from knnfast._engines.scan import ScanEngine
from knnfast._engines.zero_vectors import ZeroVectors
from knnfast._results import MISSING, Neighbors

VALUES_A_BLOCK = 2**19  # of the data, of the queries, and of their neighbours


def fill_from_dense_blocks(
    found: Neighbors, rows: SparseRows, queries: SparseRows, search: Search
) -> None:
    """Without queries of its own, the search takes ``queries`` to be the rows."""
    (count, k), metric = found.indices.shape, search.metric
    step = VALUES_A_BLOCK // max(rows.shape[1], k) + 1
    radii = np.broadcast_to(search.radii, count)
    found.distances[:], found.indices[:] = np.inf, MISSING
    for first in range(0, len(rows), step):
        points = np.asarray(rows[first : first + step])
        engine: Engine = ScanEngine(points, metric, workers=search.workers, queries=count)
        if metric.definition.directions:
            engine = ZeroVectors(engine, points)
        mask = None if search.mask is None else search.mask[first : first + step]
        for start in range(0, count, step):
            span = slice(start, start + step)
            best = found.distances[span], found.indices[span]
            asked = None if search.queries is None and start == first else np.asarray(queries[span])
            bounds = np.minimum(best[0][:, -1], radii[span])
            nearer = Neighbors(np.empty_like(best[0]), np.empty_like(best[1]))
            engine.nearest(Search(metric, asked, bounds, mask, search.workers), nearer)
            merge.merge(best, nearer, first, 0, len(bounds))
