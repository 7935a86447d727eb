"""A tree for the queries whose neighbours are near, and a scan for the others.

In many dimensions a tree is quick only within a small bound. Where most queries are near copies of
rows, a few that are not would take nearly all its time.
"""

import numpy as np

from knnfast._engines.protocol import Engine, Search
from knnfast._results import MISSING, Neighbors

SLOTS_AT_ONCE = 2**19


def nearest_near_first(
    tree: Engine, scan: Engine, bound: float, search: Search, found: Neighbors
) -> None:
    """A query that has k rows within the bound has its answer, so any bound gives the same."""
    radii, queries, k = search.radii, search.query_points(tree), found.indices.shape[1]
    bounds = min(radii, bound) if isinstance(radii, float) else np.minimum(radii, bound)
    tree.nearest(search._replace(radii=bounds), found)
    unfinished = np.flatnonzero((found.indices[:, -1] == MISSING) & (radii > bound))
    for start in range(0, len(unfinished), step := SLOTS_AT_ONCE // (k + queries.shape[1]) + 1):
        slots = unfinished[start : start + step]
        own_radii = radii if isinstance(radii, float) else radii[slots]
        rest = Neighbors(np.empty((len(slots), k)), np.empty((len(slots), k), np.intp))
        scan.nearest(search._replace(queries=queries[slots], radii=own_radii), rest)
        found.distances[slots], found.indices[slots] = rest
