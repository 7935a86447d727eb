from functools import lru_cache

import numpy as np
import pytest

import knnfast
from bench.datasets import clusters, uniform
from bench.harness import OURS, Family, close, lineup

FAMILY = Family(
    "Awkward searches",
    mean=None,
    worst=1,
    method="From raw float64 arrays to the answer, build included, on the inputs that suit "
    "knnfast's tree least. The peers return any of the tied rows, and knnfast the lowest. Tiny "
    "searches are repeated 200 times.",
)


def grid(side, dims):
    points = np.indices((side,) * dims, float).reshape(dims, -1).T.copy()
    return points, points


def few_values(rows, dims, values, queries, shift=0.0):
    points = np.floor(uniform(rows, dims) * values)
    return points, points[:queries] + shift * uniform(queries, dims, seed=1)


def scattered(rows, dims, queries):
    return uniform(rows, dims), uniform(queries, dims, seed=1)


def far_from_clusters():
    data = np.asarray(clusters(100_000, 3, 30, 0.003), float)
    return data, data.min() + np.ptp(data) * uniform(50_000, 3, seed=1)


WORKLOADS = {
    "100 x 2, 1 query, k=1": (lambda: scattered(100, 2, 1), 1),
    "100 x 3, 100 queries, k=5": (lambda: scattered(100, 3, 100), 5),
    "200 x 2, 300k queries, k=1": (lambda: scattered(200, 2, 300_000), 1),
    "100k x 3, 1 query, k=1": (lambda: scattered(100_000, 3, 1), 1),
    "100k x 1, 100k queries, k=1": (lambda: scattered(100_000, 1, 100_000), 1),
    "50k x 3, 30 queries, k=10,000": (lambda: scattered(50_000, 3, 30), 10_000),
    "10M x 3, 100k queries, k=1": (lambda: scattered(10_000_000, 3, 100_000), 1),
    "grid 35 x 35 x 35, its own points, k=10": (lambda: grid(35, 3), 10),
    "10 values in 3 columns, 100k rows, 20k queries, k=5": (
        lambda: few_values(100_000, 3, 10, 20_000),
        5,
    ),
    "10 values in 3 columns, queries between them, k=5": (
        lambda: few_values(100_000, 3, 10, 20_000, shift=0.6),
        5,
    ),
    "5 values in 6 columns, 100k rows, 20k queries, k=5": (
        lambda: few_values(100_000, 6, 5, 20_000),
        5,
    ),
    "30 tight clusters, 50k queries far from them, k=1": (far_from_clusters, 1),
}


def by_scipy(data, queries, k, threads):
    tree = pytest.importorskip("scipy.spatial").cKDTree
    return lambda: tree(data, balanced_tree=False).query(queries, k, workers=threads)


def by_pykdtree(data, queries, k, threads):
    tree = pytest.importorskip("pykdtree.kdtree").KDTree
    return lambda: tree(data).query(queries, k)


CONTENDERS = {
    OURS: lambda data, queries, k, threads: lambda: knnfast.knn(data, queries, k),
    "pykdtree": by_pykdtree,
    "SciPy": by_scipy,
}


@lru_cache(maxsize=1)
def points(workload):
    return WORKLOADS[workload][0]()


@lineup(WORKLOADS, CONTENDERS)
def test_knn(race, threads, workload, contender):
    (data, queries), k = points(workload), WORKLOADS[workload][1]
    search = CONTENDERS[contender](data, queries, k, threads)
    repeats = 200 if len(data) + len(queries) <= 200 else 1
    race(
        lambda: [search() for _ in range(repeats)],
        answer=lambda results: np.ravel(results[0][0]),
        check=close(),
    )
