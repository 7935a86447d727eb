from functools import lru_cache

import numpy as np
import pytest

import knnfast
from bench.harness import Family, close, lineup

FAMILY = Family(
    "cdist",
    mean=4,
    worst=1.5,
    method="The table of distances between two sets of uniform points, into fresh memory. Both "
    "peers have one thread. NumKong runs where it has the metric, and is checked only loosely, as "
    "it does not work in float64 on narrower points. Small calls are repeated 1,000 times.",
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


def _knnfast(metric, options):
    return lambda a, b: knnfast.cdist(a, b, metric, **options)


def _scipy(metric, options):
    cdist = pytest.importorskip("scipy.spatial.distance").cdist
    return lambda a, b: cdist(a, b, metric, **options)


def _numkong_for(metric):
    if metric not in NUMKONG_METRICS:
        pytest.skip(f"NumKong has no {metric} distance")
    return pytest.importorskip("numkong"), NUMKONG_METRICS[metric]


def _numkong(metric, options):
    numkong, name = _numkong_for(metric)
    return lambda a, b: numkong.cdist(a, b, metric=name)


def _numkong_packed(metric, options):
    numkong, name = _numkong_for(metric)
    measure = getattr(numkong, f"{name}s_packed")
    return lambda a, b: measure(a, numkong.dots_pack(b))


CONTENDERS = {
    "knnfast": _knnfast,
    "SciPy": _scipy,
    "NumKong": _numkong,
    "NumKong packed": _numkong_packed,
}


@lru_cache(maxsize=1)
def points(workload):
    m, n, dims, dtype = WORKLOADS[workload][:4]
    both = np.random.default_rng(0).uniform(0, 256, (m + n, dims)).astype(dtype)
    return both[:m], both[m:]


@lineup(WORKLOADS, CONTENDERS)
def test_cdist(race, workload, contender):
    metric, p = WORKLOADS[workload][4:]
    cdist = CONTENDERS[contender](metric, {} if p is None else {"p": p})
    a, b = points(workload)
    repeats = 1000 if workload.startswith("small") else 1

    def call():
        for _ in range(repeats):
            table = cdist(a, b)
        return table

    race(call, np.asarray, close(1e-3, 0.5) if contender.startswith("NumKong") else close())
