from functools import lru_cache

import numpy as np
import pytest

from bench.datasets import clusters, gaussian, held_out
from bench.harness import OURS, Family, close, lineup

FAMILY = Family(
    "Kernel density",
    mean=4,
    worst=2,
    method="Fit and score from raw float64 arrays, at the relative tolerance that is named, or "
    "none. mlpack runs with one tree and with two, and has one thread. Its sums are compared after "
    "scaling, as it normalises some kernels in its own way.",
)

# The points, the number of them that are queries, the kernel, its bandwidth and the tolerance.
WORKLOADS = {
    "Gaussian kernel, 20k x 2, 1k queries": (lambda: gaussian(21_000, 2), 1000, "gaussian", 0.2, 0),
    "Gaussian kernel, 5k x 1, 2k queries": (lambda: gaussian(7000, 1), 2000, "gaussian", 0.2, 0),
    "Gaussian kernel, 5k x 16, 1k queries": (lambda: gaussian(6000, 16), 1000, "gaussian", 1, 0),
    "Gaussian kernel, 100k x 2, 2k queries, 1e-4": (
        lambda: gaussian(102_000, 2),
        2000,
        "gaussian",
        0.05,
        1e-4,
    ),
    "Gaussian kernel, 50k x 3 in clusters, 5k queries, 5%": (
        lambda: clusters(55_000, 3, 30, 0.1),
        5000,
        "gaussian",
        0.05,
        0.05,
    ),
    "Epanechnikov, 100k x 2, 20k queries": (
        lambda: gaussian(120_000, 2),
        20_000,
        "epanechnikov",
        0.1,
        0,
    ),
}


@lru_cache(maxsize=1)
def points(workload):
    make, queries = WORKLOADS[workload][:2]
    return held_out(make().astype(float), queries)


def by_estimator(module):
    def density(data, queries, kernel, bandwidth, rtol):
        estimator = pytest.importorskip(module).KernelDensity
        model = estimator(kernel=kernel, bandwidth=bandwidth, rtol=rtol)
        return np.exp(model.fit(data).score_samples(queries))

    return density


def by_mlpack(algorithm):
    def density(data, queries, kernel, bandwidth, rtol):
        options = {"kernel": kernel, "bandwidth": float(bandwidth), "rel_error": float(rtol)}
        found = mlpack.kde(
            reference=data.copy(), query=queries.copy(), algorithm=algorithm, **options
        )
        return found["predictions"].ravel()

    mlpack = pytest.importorskip("mlpack")
    return density


CONTENDERS = {
    OURS: lambda: by_estimator("knnfast.neighbors"),
    "mlpack, two trees": lambda: by_mlpack("dual-tree"),
    "mlpack, one tree": lambda: by_mlpack("single-tree"),
}


@lineup(WORKLOADS, CONTENDERS)
def test_density(race, workload, contender):
    density, options = CONTENDERS[contender](), WORKLOADS[workload][2:]
    data, queries = points(workload)
    race(
        lambda: density(data, queries, *options),
        answer=lambda found: found / found.mean(),
        check=close(rtol=4 * options[2] + 1e-9, atol=1e-9),
    )
