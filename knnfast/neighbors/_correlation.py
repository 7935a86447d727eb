"""The trees' ``two_point_correlation``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import as_queries
from knnfast._base.lenient import as_signed_radii
from knnfast._engines.choose import build_engine
from knnfast._engines.histogram import count_pairs
from knnfast._index import Index
from knnfast.neighbors._conventions import NAMED_EXPONENTS, count_within


def count_pairs_within(index: Index, queries: Any, r: NDArray[Any]) -> NDArray[np.intp]:
    """The number of hits of all the queries together, for each radius."""
    if r.ndim != 1:
        raise ValueError(f"r must be one number or a 1-D array, but has shape {r.shape}")
    radii = np.asarray(as_signed_radii(r, "r", len(r)))
    points, _ = as_queries(queries, index.dims, "X")
    if index.metric not in NAMED_EXPONENTS.values() or not len(points) or len(radii) < 2:
        return np.array([count_within(index, points, each).sum() for each in radii], np.intp)
    metric, data = index._store.settings.metric, index.data
    searched = build_engine(data, metric)
    asking = searched if np.array_equal(points, data) else build_engine(points, metric)
    return count_pairs(asking, searched, metric, radii, None, cumulative=True)
