"""Counting the pairs between two sets of points, for many radii in one walk of a tree."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.threads import run_chunks
from knnfast._core.base import Metric
from knnfast._core.ranges import Histogram
from knnfast._engines.auto import tree_of
from knnfast._engines.protocol import Engine, Floats, Search
from knnfast._engines.tree import TreeStream

Weights = tuple[Floats, Floats]


def count_pairs(
    own: Engine,
    other: Engine,
    metric: Metric,
    radii: Floats,
    weights: Weights | None,
    cumulative: bool,
) -> NDArray[Any]:
    """The ordered pairs within each radius, or unless ``cumulative``, within it and no earlier.

    With ``weights`` for both sets, a pair counts as the product of its two. One thread adds them
    up, so their order is fixed.
    """
    if len(own) > len(other):  # the work goes by the number of queries
        own, other, weights = other, own, weights and weights[::-1]
    if len(radii) == 1 and weights is None:
        search = Search(metric, own, float(radii[0]), workers=1)
        counts = np.empty(len(own), np.intp)
        other.count(search, counts)
        return np.array([counts.sum()])
    ascending = np.sort(radii)
    totals = np.zeros(len(radii), np.intp if weights is None else np.float64)
    if (negative := np.count_nonzero(radii < 0)) < len(radii):
        totals[negative:] = _histogram(own, other, metric, ascending[negative:], weights)
    return np.cumsum(totals)[np.searchsorted(ascending, radii)] if cumulative else totals


def _histogram(
    own: Engine, other: Engine, metric: Metric, radii: Floats, weights: Weights | None
) -> NDArray[Any]:
    symmetric = own is other and (not weights or np.array_equal(*weights))
    of_queries, of_rows = weights or (None, None)
    searched = tree_of(other, metric)
    bins = Histogram(searched.tree, metric, radii, of_queries, of_rows, each_pair_once=symmetric)
    batch = searched.batch(Search(metric, None if symmetric else own, workers=1))
    run_chunks(partial(bins.fill, batch), len(batch), 1, TreeStream.seconds, TreeStream.step)
    totals = bins.totals()
    if symmetric:
        totals *= 2
        totals[0] += np.square(weights[0]).sum() if weights else len(batch)  # each with itself
    return totals
