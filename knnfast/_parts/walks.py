"""The two ways to use neighbourhoods without listing them: a tree's walk, or a stream of hits."""

from collections.abc import Callable
from functools import partial

import numpy as np

from knnfast._base.threads import run_chunks
from knnfast._core.base import zero_rows
from knnfast._core.hits import HitTable
from knnfast._core.tree import Tree
from knnfast._engines.protocol import Engine, Rows, Search, Stream
from knnfast._engines.sparse import reads_sparse
from knnfast._engines.tree import TreeEngine
from knnfast._parts.part import slabs

# It takes the query and the row of each hit. A query's hits come all together, by row.
Consumer = Callable[[Rows, Rows], None]


def tree_to_walk(engine: Engine, search: Search, most_dims: int = 0) -> Tree | None:
    """A tree whose sums give all the distances, if the engine is one or has so few columns."""
    metric, definition = search.metric, search.metric.definition
    if definition.engine or "kd_tree" not in definition.engines or not len(engine):
        return None
    if engine.arranged is not None or (engine.algorithm != "kd_tree" and metric.dims > most_dims):
        return engine.arranged
    points = engine.points()
    if not isinstance(points, np.ndarray):
        return None
    if definition.directions and zero_rows(points) is not None:
        return None  # a zero vector has no place on the sphere
    return TreeEngine(points, metric, workers=search.workers).arranged


def stream_hits(engine: Engine, search: Search, consume: Consumer) -> None:
    """Hand over the hits a chunk at a time, on any thread."""

    def take(stream: Stream, first: int, size: int, start: int, stop: int) -> int:
        counts = np.zeros(size, np.intp)
        chunk, stop = stream.find(counts, start, stop)
        cursors = counts.cumsum() - counts
        pairs = np.full((counts.sum(), 2), -1, np.intp)
        chunk.write(HitTable(cursors, pairs, None))
        if pairs[:, 0].min(initial=0) < 0:  # it counted for some queries that it then gave up
            pairs = pairs[pairs[:, 0] >= 0]
        if len(pairs):
            consume(pairs[:, 0] + first, pairs[:, 1])
        return stop

    for span, slab in slabs(search, sparse=reads_sparse(engine)):
        stream, size = engine.hits(slab, "rows_alone"), slab.size(engine)
        work = partial(take, stream, span.start or 0, size)
        run_chunks(work, size, stream.workers, stream.seconds, stream.step)
