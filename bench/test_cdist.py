from functools import lru_cache

import numpy as np
import pytest

import knnfast
from bench.harness import Family, close, lineup

FAMILY = Family(
    "cdist",
    mean=6,
    worst=2,
    method="The table of distances between two sets of uniform points, into fresh memory. SciPy "
    "has one thread. NumKong, and the matrix products of faiss and NumPy, have the run's threads "
    "and run where they have the metric. They are checked only loosely: the products lose digits "
    "to cancellation, faiss works in float32, and so do the others on narrower points. Small "
    "calls are repeated 1,000 times.",
)

# Rows of a, rows of b, columns, dtype, metric and p.
WORKLOADS = {
    "3-D": (2000, 2000, 3, "float64", "euclidean", None),
    "3-D float32": (2000, 2000, 3, "float32", "euclidean", None),
    "3-D Manhattan": (1500, 1500, 3, "float64", "cityblock", None),
    "3-D Chebyshev": (1500, 1500, 3, "float64", "chebyshev", None),
    "3-D p=3": (1000, 1000, 3, "float64", "minkowski", 3),
    "16-D": (2000, 2000, 16, "float64", "euclidean", None),
    "16-D float32": (2000, 2000, 16, "float32", "euclidean", None),
    "16-D Manhattan": (2000, 2000, 16, "float64", "cityblock", None),
    "16-D p=3": (700, 700, 16, "float64", "minkowski", 3),
    "16-D p=1.5": (400, 400, 16, "float64", "minkowski", 1.5),
    "128-D": (1500, 1500, 128, "float64", "euclidean", None),
    "128-D float32": (1500, 1500, 128, "float32", "euclidean", None),
    "128-D uint8": (1500, 1500, 128, "uint8", "euclidean", None),
    "128-D Manhattan": (1500, 1500, 128, "float64", "cityblock", None),
    "128-D Chebyshev": (1500, 1500, 128, "float64", "chebyshev", None),
    "128-D cosine": (1500, 1500, 128, "float64", "cosine", None),
    "tall 200k x 10 x 16": (200_000, 10, 16, "float64", "euclidean", None),
    "one row x 1M x 3": (1, 1_000_000, 3, "float64", "euclidean", None),
    "one row x 100k x 128": (1, 100_000, 128, "float64", "euclidean", None),
    "small 20 x 20 x 3": (20, 20, 3, "float64", "euclidean", None),
}
NUMKONG_METRICS = {"euclidean": "euclidean", "cosine": "angular"}


def _knnfast(metric, options, threads):
    return lambda a, b: knnfast.cdist(a, b, metric, **options)


def _scipy(metric, options, threads):
    cdist = pytest.importorskip("scipy.spatial.distance").cdist
    return lambda a, b: cdist(a, b, metric, **options)


def _numkong_for(metric):
    if metric not in NUMKONG_METRICS:
        pytest.skip(f"NumKong has no {metric} distance")
    return pytest.importorskip("numkong"), NUMKONG_METRICS[metric]


def _numkong(metric, options, threads):
    numkong, name = _numkong_for(metric)
    return lambda a, b: numkong.cdist(a, b, metric=name, threads=threads)


def _numkong_packed(metric, options, threads):
    numkong, name = _numkong_for(metric)
    measure = getattr(numkong, f"{name}s_packed")
    return lambda a, b: measure(a, numkong.dots_pack(b), threads=threads)


def _product(metric, options, threads):
    if metric not in ("euclidean", "cosine"):
        pytest.skip(f"no matrix product gives the {metric} distance")

    def measure(a, b):
        a, b = (each.astype(np.result_type(each, np.float32), copy=False) for each in (a, b))
        squares_a, squares_b = np.einsum("ij,ij->i", a, a)[:, None], np.einsum("ij,ij->i", b, b)
        if metric == "cosine":
            table = (a / np.sqrt(squares_a)) @ (b / np.sqrt(squares_b)[:, None]).T
            return np.subtract(1, table, out=table)
        table = (-2 * a) @ b.T
        table += squares_a
        table += squares_b
        return np.sqrt(np.abs(table, out=table), out=table)

    return measure


def _faiss(metric, options, threads):
    faiss = pytest.importorskip("faiss")
    if metric != "euclidean":
        pytest.skip(f"faiss has no matrix product for the {metric} distance")

    def measure(a, b):
        table = faiss.pairwise_distances(a, b)
        return np.sqrt(np.abs(table, out=table), out=table)

    return measure


CONTENDERS = {
    "knnfast": _knnfast,
    "SciPy": _scipy,
    "NumKong": _numkong,
    "NumKong packed": _numkong_packed,
    "NumPy product": _product,
    "faiss product": _faiss,
}


@lru_cache(maxsize=1)
def points(workload):
    m, n, dims, dtype = WORKLOADS[workload][:4]
    both = np.random.default_rng(0).uniform(0, 256, (m + n, dims)).astype(dtype)
    return both[:m], both[m:]


@lineup(WORKLOADS, CONTENDERS)
def test_cdist(race, threads, workload, contender):
    metric, p = WORKLOADS[workload][4:]
    cdist = CONTENDERS[contender](metric, {} if p is None else {"p": p}, threads)
    a, b = points(workload)
    repeats = 1000 if workload.startswith("small") else 1

    def call():
        for _ in range(repeats):
            table = cdist(a, b)
        return table

    race(call, np.asarray, close() if contender == "SciPy" else close(1e-3, 0.5))
