"""Searching the few rows that a mask shows, by indexing those rows alone."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._engines.choose import build_engine
from knnfast._engines.costs import worth_indexing_shown
from knnfast._engines.protocol import Search
from knnfast._engines.sparse import holds_sparse
from knnfast._parts.nearest import fill_nearest, nearest_in_blocks, rows_of
from knnfast._parts.part import SLAB_VALUES, Part
from knnfast._results import Neighbors

PointsOf = Callable[[slice | NDArray[np.bool_]], Points]


def rows_of_matrix(points: Points) -> PointsOf:
    """Picking by numbers takes half the time of picking by a mask."""
    if not isinstance(points, np.ndarray):
        return points.__getitem__
    return lambda rows: (
        points[rows] if isinstance(rows, slice) else points.take(np.flatnonzero(rows), 0)
    )


def shown_part(
    points_of: PointsOf, search: Search, found: Neighbors, *, is_indexed: bool = True
) -> Part | None:
    """The rows that the search's mask shows, if it is quicker to index them alone."""
    queries, k = found.indices.shape
    if search.mask is None:
        return None
    if not worth_indexing_shown(search.mask, search.metric.dims, queries, is_indexed):
        return None
    mask = search.mask.copy()  # it is read more than once, and must hold still
    points = points_of(mask)
    engine = build_engine(points, search.metric, workers=search.workers, queries=queries, k=k)
    return Part(engine, np.flatnonzero(mask))


def unmasked(part: Part, search: Search, found: Neighbors) -> Part:
    """The part for the same search without its mask."""
    own = part.own(search)
    if (shown := shown_part(part.engine.points, own, found)) is None:
        return Part(part.engine, part.rows, own.mask)
    rows = part.rows
    return Part(shown.engine, rows + shown.rows if isinstance(rows, int) else rows[shown.rows])


def fill_from_shown(found: Neighbors, shown: Part, points_of: PointsOf, search: Search) -> None:
    """The answer from the `shown_part` of all the data."""
    search = search._replace(mask=None)
    if search.queries is not None:
        fill_nearest(found, [shown], search)
        return
    (count, k), radii = found.indices.shape, search.radii
    step = count if holds_sparse(shown.engine) else SLAB_VALUES // (2 * search.metric.dims) + 1
    for start in range(0, count, step):
        rows = slice(start, start + step)
        own_radii = radii if isinstance(radii, float) else radii[rows]
        slab, out = search._replace(queries=points_of(rows), radii=own_radii), rows_of(found, rows)
        for span, block in nearest_in_blocks([shown], slab, k, first_own_row=start):
            out.distances[span], out.indices[span] = block
