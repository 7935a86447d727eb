"""Choosing between the tree and the scan.

A tree's work grows exponentially with the dimension that the points really fill, which may be far
below their number of columns. The constants are fitted to the benchmarks of ``auto``.
"""

import math

import numpy as np

from knnfast._base.checks import Points
from knnfast._core.base import Measure, Search
from knnfast._core.scan import can_be_coded
from knnfast._engines.codes import sample_of
from knnfast._engines.scan import ScanEngine, scan_seconds

# Each further dimension multiplies the tree's work by this.
GROWTH = 1.5
# Below this the engines differ by less than a probe would cost.
ROWS_WORTH_A_PROBE = 2000
# Real data costs a tree more than uniform points of its estimated dimension do.
UNEVENNESS = 0.7
PROBES, PROBE_NEIGHBOURS = 32, 8


def tree_is_faster(points: Points, measure: Measure, queries: float, k: int) -> bool:
    """Whether a tree would be quicker for this many queries, its build included."""
    rows, dims = points.shape
    if measure.name == "haversine":
        dims = 3
    if dims <= 3 and queries >= 16 + rows / 50:  # small calls would feel the arithmetic below
        return True
    to_code, a_query = scan_seconds(rows, dims, measure, queries)
    to_build = 2e-5 + 3.3e-9 * rows * (dims + 1) * (rows / 1e5) ** 0.2
    # The share of a scan's time that a search of the tree may take, and still make up for that.
    affordable = 1 - (to_build - to_code) / (queries * a_query) if queries else 0
    if affordable <= 0:
        return False
    limit = _even_dimension(rows, dims, measure, k) + math.log(affordable, GROWTH)
    if dims <= limit:
        return True
    limit -= UNEVENNESS
    if rows < ROWS_WORTH_A_PROBE or _as_if_unrotated(2, dims) > limit:
        return False
    return _as_if_unrotated(filled_dimension(points, measure), dims) <= limit


def _even_dimension(rows: int, dims: int, measure: Measure, k: int) -> float:
    """The dimension of uniform points at which both engines answer a query equally fast."""
    dimension = 0.55 * math.log2(rows + 4000) + 0.7 - 0.15 * math.log2(k)
    if can_be_coded(measure, dims):
        return dimension - (2 if measure.p == 1 else 0)
    # The scan is then unscreened, and the tree's boxes fit the largest gap best of all.
    return dimension * (1.75 if measure.p == math.inf else 1.5 if measure.p >= 1 else 1)


def _as_if_unrotated(filled: float, dims: int) -> float:
    """Columns beyond those that the points fill cost the tree time, and loosen its boxes."""
    filled = min(max(filled, 1), dims)
    return filled + math.log2(dims / filled)


def filled_dimension(points: Points, measure: Measure) -> float:
    """The intrinsic dimension, from how fast the distances to a few points' neighbours grow.

    This is the estimate of Levina and Bickel (2004), raised for its bias at the edges of the data.
    """
    sample = sample_of(points, min(max(len(points) // 16, 256), 4096))
    probes = sample_of(sample, PROBES)
    shape = PROBES, PROBE_NEIGHBOURS + 1  # each probe finds itself
    distances, indices = np.empty(shape), np.empty(shape, np.intp)
    if measure.name != "cosine" and measure.p not in (1, 2):
        measure = Measure("euclidean", 2.0, measure.periods)
    search = Search("nearest", measure, indices, distances, shape[1], 1e300)
    ScanEngine(sample, measure, 1, PROBES).run(search, probes, 1)
    logs = np.log(distances[:, 1:].clip(1e-300, 1e300))
    growth = float(np.sort(logs[:, -1] - logs[:, :-1].mean(axis=1))[PROBES // 2])
    squared = measure.name in ("sqeuclidean", "cosine")
    return 1.1 * (2 if squared else 1) / growth if growth else math.inf
