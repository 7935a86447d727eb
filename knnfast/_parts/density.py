"""Kernel density: on the tree where it has exact sums, and otherwise from the stream of hits."""

import math
import sys
from functools import partial

import numpy as np

from knnfast._base.checks import Points
from knnfast._base.kernels import SHAPES, Floats, Kernel
from knnfast._base.threads import run_chunks
from knnfast._core.base import Metric
from knnfast._core.density import WeighedTree, has_exact_sums
from knnfast._engines.choose import build_engine
from knnfast._engines.protocol import Engine, Search
from knnfast._engines.tree import TreeEngine
from knnfast._parts import hits
from knnfast._parts.part import Part, slabs

# The tree squares distances and the bandwidth as they are.
WIDEST_BANDWIDTH = 1e100
# The tree raises a weight, as a share of the largest, to this. Its cutting of heights at 1e-308 is
# then within rounding. So is the raising, in a total that is above the second.
LEAST_WEIGHT, LEAST_SURE_TOTAL = 1e-280, 1e-250
HITS_A_BLOCK = 2**20
SECONDS_A_HEIGHT = 3e-10


class Density:
    """Points with weights, of which none is negative."""

    def __init__(self, points: Points, metric: Metric, weights: Floats | None) -> None:
        weights = np.ones(len(points)) if weights is None else weights
        self._unit = float(weights.max(initial=0)) or 1.0
        points, weights = points[weights > 0], weights[weights > 0]
        self._weights, shares = weights, weights / self._unit
        self._has_raised = bool(shares.min(initial=1) < LEAST_WEIGHT)
        self._engine: Engine
        self._tree: tuple[TreeEngine, WeighedTree] | None = None
        if len(points) and not metric.definition.engine and has_exact_sums(metric):
            self._engine = engine = TreeEngine(points, metric)
            self._tree = engine, WeighedTree(engine.tree, metric, shares.clip(LEAST_WEIGHT))
        else:
            self._engine = build_engine(points, metric)

    def logarithms(self, search: Search, kernel: Kernel) -> Floats:
        """Of the density at each query, not divided by the total weight.

        The kernel's absolute tolerance is of that density.
        """
        scale = math.log(self._unit) - kernel.log_volume(search.metric.dims)
        with np.errstate(over="ignore", divide="ignore"):
            kernel = kernel._replace(absolute=float(np.exp(np.log(kernel.absolute) - scale)))
        found = np.full(search.size(self._engine), np.nan)
        for span, slab in slabs(search):
            if self._tree and 1 / WIDEST_BANDWIDTH < kernel.bandwidth < WIDEST_BANDWIDTH:
                engine, tree = self._tree
                work = partial(tree.sum_heights, kernel, engine.batch(slab), found[span])
                run_chunks(work, len(found[span]), search.workers, SECONDS_A_HEIGHT * len(engine))
                if self._has_raised:
                    found[span][found[span] < math.log(LEAST_SURE_TOTAL)] = np.nan
            if len(left := np.flatnonzero(np.isnan(found[span]))):
                queries = slab.query_points(self._engine)[left]
                found[span][left] = self._from_hits(slab._replace(queries=queries), kernel)
        found += scale
        return found

    def _from_hits(self, search: Search, kernel: Kernel) -> Floats:
        shape, engine = SHAPES[kernel.shape], self._engine
        reach = math.nextafter(kernel.bandwidth, 0) if shape.is_compact else sys.float_info.max
        found = np.full(search.size(engine), -np.inf)
        for span, slab in slabs(
            search._replace(radii=reach), HITS_A_BLOCK // (len(engine) + 1) + 1
        ):
            near = hits.within([Part(engine)], slab, len(found[span]), "by_row")
            counts = np.diff(near.offsets)
            starts = near.offsets[:-1][counts > 0]
            with np.errstate(over="ignore", divide="ignore"):
                terms = shape.log_height(near.distances / kernel.bandwidth)
                terms += np.log(self._weights[near.indices]) - math.log(self._unit)
                peaks = np.maximum.reduceat(terms, starts).clip(-sys.float_info.max)
                terms = np.exp(terms - peaks.repeat(counts[counts > 0]))
                found[span][counts > 0] = peaks + np.log(np.add.reduceat(terms, starts))
        return found
