"""The dense metrics beyond the plain Lp family, each with parameters for some columns."""

import math

import numpy as np

from tests.awkward import KINDS


def _weights(rng, dims):
    return rng.choice([0, 0.3, 1, 2, 1e4], dims)


def _matrix(rng, dims, rank):
    root = rng.normal(size=(rank, dims)) * 10.0 ** rng.integers(-1, 2, dims)
    return root.T @ root


def _plain(metric):
    return lambda rng, dims: {"metric": metric}


def _weighted(**options):
    return lambda rng, dims: {**options, "metric_params": {"w": _weights(rng, dims)}}


def _with(metric, name, make):
    return lambda rng, dims: {"metric": metric, "metric_params": {name: make(rng, dims)}}


SPACES = {
    **{name: _plain(name) for name in ("inner_product", "canberra", "braycurtis", "correlation")},
    "nan_euclidean": _plain("nan_euclidean"),
    **{f"weighted p={p}": _weighted(p=p) for p in (0.5, 1, 2, 2.5, 3, math.inf)},
    "weighted squares": _weighted(metric="sqeuclidean"),
    "seuclidean": _with("seuclidean", "V", lambda rng, dims: rng.lognormal(size=dims)),
    "mahalanobis": _with("mahalanobis", "VI", lambda rng, dims: _matrix(rng, dims, dims + 3)),
    "singular": _with("mahalanobis", "VI", lambda rng, dims: _matrix(rng, dims, dims // 2)),
}


def points_for(space, kind, rng, shape):
    points = KINDS[kind](rng, shape)
    if space.get("metric") == "nan_euclidean" and points.dtype.kind == "f":
        points[rng.random(shape) < rng.choice([0.03, 0.4])] = np.nan
    return points


def table_by(cdist, a, b, space):
    return cdist(a, b, space.get("metric"), p=space.get("p"), **space.get("metric_params", {}))
