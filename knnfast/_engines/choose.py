"""Choosing between the engines, by the cost model and by probes of the points."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from knnfast._base.checks import Points, is_ready
from knnfast._base.metrics import resolve_metric
from knnfast._core.base import Metric
from knnfast._engines import costs
from knnfast._engines.codes import sample_of
from knnfast._engines.protocol import Engine, Search
from knnfast._engines.scan import ScanEngine
from knnfast._engines.tree import TreeEngine
from knnfast._engines.zero_vectors import ZeroVectors
from knnfast._results import Neighbors

ALGORITHMS = ("auto", "kd_tree", "brute")
PROBES, PROBE_NEIGHBOURS = 32, 8
RADIUS_PROBES = 8
# The engines that metrics name. Each takes the points, the metric and three keywords: `workers`,
# `queries`, and `build`, which makes the engine that was asked for from other points and a metric.
OWN_ENGINES: dict[str, Callable[..., Engine]] = {}


def build_engine(
    points: Points,
    metric: Metric,
    *,
    algorithm: str = "auto",
    split: str = "spread",
    leaf_size: int | None = None,
    workers: int | None = None,
    queries: float = math.inf,
    k: int = costs.USUAL_K,
) -> Engine:
    """An engine with its own copy of the points.

    Given a number of ``queries``, it is for that one search, and may borrow the points.
    """
    if algorithm != "auto" and algorithm not in metric.definition.engines:
        raise ValueError(f"algorithm={algorithm!r} does not serve metric={metric.name!r}")
    if own := metric.definition.engine:
        build = partial(build_engine, algorithm=algorithm, split=split, leaf_size=leaf_size)
        build = partial(build, workers=workers, queries=queries, k=k)
        return OWN_ENGINES[own](points, metric, workers=workers, queries=queries, build=build)
    if algorithm == "auto":
        algorithm = best_algorithm(points, metric, queries, k)
    engine: Engine
    if algorithm == "kd_tree":
        engine = TreeEngine(points, metric, split=split, leaf_size=leaf_size, workers=workers)
    else:
        engine = ScanEngine(points, metric, workers=workers, queries=queries)
    return ZeroVectors(engine, points) if metric.definition.directions else engine


def best_algorithm(points: Points, metric: Metric, queries: float, k: int) -> str:
    if len(engines := metric.definition.engines) == 1:
        return engines[0]
    tree_is_faster = costs.tree_is_faster(
        len(points), metric, queries, k, lambda: filled_dimension(points, metric)
    )
    return "kd_tree" if tree_is_faster else "brute"


def filled_dimension(points: Points, metric: Metric) -> float:
    """The intrinsic dimension, from how fast the distances to a few points' neighbours grow.

    This is the estimate of Levina and Bickel (2004), raised for its bias at the edges of the data.
    """
    sample = sample_of(points, min(max(len(points) // 16, 256), 4096))
    if not is_ready(sample):  # a matrix that is yet to be checked, a part at a time
        with np.errstate(over="ignore"):
            sample = np.nan_to_num(np.array(sample, np.float64, order="C"))
        if metric.definition.check:
            metric = resolve_metric("euclidean", dims=metric.dims)
    if metric.p not in (1, 2) or metric.definition.engine:
        metric = resolve_metric("euclidean", dims=metric.dims, boxsize=metric.periods)
    shape = PROBES, PROBE_NEIGHBOURS + 1  # each probe finds itself
    found = Neighbors(np.empty(shape), np.empty(shape, np.intp))
    search = Search(metric, sample_of(sample, PROBES), radii=1e300, workers=1)
    ScanEngine(sample, metric, workers=1, queries=PROBES).nearest(search, found)
    logs = np.log(found.distances[:, 1:].clip(1e-300, 1e300))
    growth = float(np.sort(logs[:, -1] - logs[:, :-1].mean(axis=1))[PROBES // 2])
    return 1.1 * (2 if metric.definition.is_squared else 1) / growth if growth else math.inf


class Engines:
    """The usual engine for some points under an Lp metric, and a tree for when that is better."""

    def __init__(self, points: Points, metric: Metric) -> None:
        self._metric = metric
        if best_algorithm(points, metric, math.inf, costs.USUAL_K) == "kd_tree":
            self.tree = TreeEngine(points, metric, workers=1)
            self.usual: Engine = self.tree
        else:
            self.usual = ScanEngine(points, metric, workers=1)

    @cached_property
    def tree(self) -> TreeEngine:
        return TreeEngine(self.usual.points(), self._metric, workers=1)

    def for_radii(self, search: Search) -> Engine:
        usual = self.usual
        if usual.arranged is not None or search.size(usual) < costs.QUERIES_WORTH_A_PROBE:
            return usual
        some = slice(None, None, search.size(usual) // RADIUS_PROBES)
        probes = search.query_points(usual)[some].copy()
        radii = search.radii if isinstance(search.radii, float) else search.radii[some].copy()
        counts = np.empty(len(probes), np.intp)
        usual.count(Search(search.metric, probes, radii, workers=1), counts)
        return self.tree if counts.mean() > costs.DENSE_SHARE * len(usual) else usual
