"""Choosing between the engines, by the cost model and by probes of the points."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from knnfast._base.checks import Points, is_ready
from knnfast._base.metrics import resolve_metric
from knnfast._core.base import Metric
from knnfast._engines import costs
from knnfast._engines.auto import AutoEngine
from knnfast._engines.bits import BitEngine
from knnfast._engines.codes import sample_of
from knnfast._engines.formulas.centred import CentredEngine
from knnfast._engines.formulas.direct import FormulaEngine
from knnfast._engines.formulas.proxies import ProxyEngine
from knnfast._engines.protocol import Engine, Search
from knnfast._engines.scan import ScanEngine
from knnfast._engines.sparse import SparseEngine, suits_sparse
from knnfast._engines.tree import TreeEngine
from knnfast._engines.zero_vectors import ZeroVectors
from knnfast._results import Neighbors

ALGORITHMS = ("auto", "kd_tree", "brute")
PROBES, PROBE_NEIGHBOURS = 32, 16
OUTER_GROWTH = 2  # on even points the eighth and the sixteenth are 0.7 as far apart, and vary more
# The engines that metrics name. Each takes the points, the metric and three keywords: `workers`,
# `queries`, and `build`, which makes the engine that was asked for from other points and a metric.
OWN_ENGINES: dict[str, Callable[..., Engine]] = {
    "bits": BitEngine,
    "centred": CentredEngine,
    "formula": FormulaEngine,
    "proxies": ProxyEngine,
}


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
    is_for_bits = metric.definition.counting and isinstance(points, np.ndarray)
    if algorithm != "kd_tree" and not is_for_bits and suits_sparse(points, metric, queries):
        return SparseEngine(points, metric, workers)
    if own := metric.definition.engine:
        build = partial(build_engine, algorithm=algorithm, split=split, leaf_size=leaf_size)
        build = partial(build, workers=workers, queries=queries, k=k)
        return OWN_ENGINES[own](points, metric, workers=workers, queries=queries, build=build)
    first = best_algorithm(points, metric, queries, k) if algorithm == "auto" else algorithm
    is_open = algorithm == "auto" and costs.is_open(first, len(points), metric, queries, k)
    is_draft = is_open and first == "brute" and costs.worth_a_draft(len(points), metric, queries)
    planned = costs.QUERIES_WORTH_A_SURVEY - 1 if is_draft else queries
    engine = _named(metric, split, leaf_size, workers, planned, first, points)
    if is_open:
        named = partial(_named, metric, split, leaf_size, workers, queries)
        engine = AutoEngine(engine, metric, named, is_draft)
    return ZeroVectors(engine, points) if metric.definition.directions else engine


def _named(
    metric: Metric,
    split: str,
    leaf_size: int | None,
    workers: int | None,
    queries: float,
    algorithm: str,
    points: Points,
) -> Engine:
    if algorithm == "kd_tree":
        return TreeEngine(points, metric, split=split, leaf_size=leaf_size, workers=workers)
    return ScanEngine(points, metric, workers=workers, queries=queries)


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
    half = PROBE_NEIGHBOURS // 2
    inner = logs[:, half - 1] - logs[:, : half - 1].mean(axis=1)
    # A few very near rows, as in small groups, would pass for few dimensions. The next rows tell.
    outer = OUTER_GROWTH * (logs[:, -1] - logs[:, half - 1])
    growth = float(np.sort([inner, outer])[:, PROBES // 2].min())
    return 1.1 * (2 if metric.definition.is_squared else 1) / growth if growth else math.inf
