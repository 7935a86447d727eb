from functools import lru_cache

import numpy as np
from pytest import importorskip  # noqa: PT013

import knnfast
from bench.datasets import bunny, lidar, uniform
from bench.harness import OURS, Family, close, lineup
from bench.trees import TREES

FAMILY = Family(
    "Tree build and search",
    mean=4,
    worst=2.5,
    method="From arrays of float64 to their neighbours, which is the only call that quitefastmst "
    "has. In a *self* search, the peers that cannot leave a point out search for k + 1.",
)

WORKLOADS = {
    "uniform 5k x 2, 50k queries, k=1": (
        lambda: (uniform(5_000, 2), uniform(50_000, 2, seed=1)),
        1,
    ),
    "uniform 200k x 3, self, k=1": (lambda: (uniform(200_000, 3), None), 1),
    "uniform 30k x 5, self, k=10": (lambda: (uniform(30_000, 5), None), 10),
    "LiDAR, self, k=1": (lambda: (lidar(), None), 1),
    "bunny, self, k=10": (lambda: (bunny().astype("float64"), None), 10),
}


@lru_cache(maxsize=1)
def points(workload):
    return WORKLOADS[workload][0]()


@lineup(WORKLOADS, [OURS, "quitefastmst", "pykdtree", "pynanoflann"])
def test_whole_call(race, threads, workload, contender):
    (data, queries), k = points(workload), WORKLOADS[workload][1]
    if contender == "quitefastmst":
        peer = importorskip("quitefastmst")
        peer.omp_set_num_threads(threads)

    def distances():
        if contender == OURS:
            return knnfast.knn(data, queries, k, workers=threads)[0]
        if contender == "quitefastmst":
            return peer.knn_euclid(data, k, queries)[0]
        build, search, distances_in = TREES[contender]
        asked = (data, k + 1) if queries is None else (queries, k)
        return distances_in(search(build(data, threads), *asked, threads))

    race(distances, answer=lambda found: np.reshape(found, (len(found), -1))[:, -k:], check=close())
