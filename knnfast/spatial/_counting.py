"""Counting the pairs between two sets of points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Measure
from knnfast._engines import tree_ranges as _tree_ranges
from knnfast._engines.tree_ranges import Weights
from knnfast._parts import hits as _queries
from knnfast.spatial._space import Space


def count_pairs(
    own: Space,
    other: Space,
    measure: Measure,
    radii: NDArray[np.float64],
    weights: Weights | None,
    cumulative: bool,
) -> NDArray[Any]:
    """The ordered pairs within each radius, or unless ``cumulative``, within it and no earlier."""
    if own.count > other.count:  # the work goes by the number of queries
        own, other, weights = other, own, weights and weights[::-1]
    if len(radii) == 1 and weights is None:
        queries, radius = own.as_queries, float(radii[0])
        engine = other.engine_for(measure, queries, radius)
        return np.array([_queries.count(engine, measure, queries, radius, None, 1).sum()])
    ascending = np.sort(radii)
    totals = np.zeros(len(radii), np.intp if weights is None else np.float64)
    if (negative := np.count_nonzero(radii < 0)) < len(radii):
        totals[negative:] = _histogram(own, other, measure, ascending[negative:], weights)
    return np.cumsum(totals)[np.searchsorted(ascending, radii)] if cumulative else totals


def _histogram(
    own: Space, other: Space, measure: Measure, radii: NDArray[np.float64], weights: Weights | None
) -> NDArray[Any]:
    if own is not other or (weights and not np.array_equal(*weights)):
        return _tree_ranges.histogram(other.tree_engine, measure, own.as_queries, radii, weights)
    totals = _tree_ranges.histogram(own.tree_engine, measure, None, radii, weights)
    totals *= 2
    totals[0] += np.square(weights[0]).sum() if weights else own.count  # each point with itself
    return totals
