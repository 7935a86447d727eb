"""The two ways to use neighbourhoods without listing them: a tree's walk, or a stream of hits."""

from collections.abc import Callable
from functools import partial

import numpy as np

from knnfast._base.threads import run_chunks
from knnfast._core.base import zero_rows
from knnfast._core.hits import HitTable
from knnfast._core.tree import Tree
from knnfast._engines.protocol import Engine, Rows, Search, Stream
from knnfast._engines.tree import TreeEngine
from knnfast._parts.part import slabs

# It takes the query and the row of each hit. A query's hits come all together, by row.
Consumer = Callable[[Rows, Rows], None]


def tree_to_walk(engine: Engine, search: Search) -> Tree | None:
    """A tree of the engine's points whose sums give all their distances, if a tree suits them."""
    metric = search.metric
    if metric.definition.engine or engine.algorithm != "kd_tree" or not len(engine):
        return None
    if engine.arranged is None and metric.definition.directions:  # it guards against zero vectors
        points = engine.points()
        if zero_rows(points) is None:
            return TreeEngine(points, metric, workers=search.workers).arranged
    return engine.arranged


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

    for span, slab in slabs(search):
        stream, size = engine.hits(slab, "rows_alone"), slab.size(engine)
        work = partial(take, stream, span.start or 0, size)
        run_chunks(work, size, stream.workers, stream.seconds, stream.step)
