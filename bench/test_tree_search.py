from functools import lru_cache

import numpy as np

from bench.datasets import bunny, lidar, shuffled, uniform
from bench.harness import OURS, Family, lineup
from bench.trees import TREES, native, same_distances

FAMILY = Family(
    "Tree search",
    mean=10,
    worst=5,
    method="k nearest neighbours from a tree that is already built. Points are float64 unless "
    "marked; the bunny is float32. Queries come in random order unless marked. *Ordered* queries "
    "are the scan's own points moved a little, as in registration. In a *self* search each point "
    "is a query and is left out of its own answer, so the peers search for k + 1.",
)


def scattered(rows, dims, queries, dtype="float64"):
    return lambda: (uniform(rows, dims, dtype), uniform(queries, dims, dtype, seed=1))


def moved(load, step, pick=lambda points: points):
    return lambda: (data := load(), pick(data + step))


def itself(load):
    return lambda: (load(), None)


SMALL = "uniform 5k x 3, 500 queries, k=10"
WORKLOADS = {
    SMALL: (scattered(5_000, 3, 500), 10),
    "uniform 5k x 2, 100k queries, k=1": (scattered(5_000, 2, 100_000), 1),
    "uniform 10k x 3 float32, 100k queries, k=10": (scattered(10_000, 3, 100_000, "float32"), 10),
    "uniform 100k x 3, 20k queries, k=100": (scattered(100_000, 3, 20_000), 100),
    "uniform 200k x 2, self, k=10": (itself(lambda: uniform(200_000, 2)), 10),
    "uniform 1M x 3, 200k queries, k=1": (scattered(1_000_000, 3, 200_000), 1),
    "uniform 1M x 3 float32, 100k queries, k=10": (scattered(1_000_000, 3, 100_000, "float32"), 10),
    "uniform 100k x 5, 30k queries, k=10": (scattered(100_000, 5, 30_000), 10),
    "uniform 50k x 8 float32, 20k queries, k=1": (scattered(50_000, 8, 20_000, "float32"), 1),
    "uniform 200k x 8, 5k queries, k=10": (scattered(200_000, 8, 5_000), 10),
    "LiDAR, ordered, k=1": (moved(lidar, 0.02), 1),
    "LiDAR, self, k=10": (itself(lidar), 10),
    "LiDAR, 100k queries, k=10": (moved(lidar, 0.02, lambda all: shuffled(all)[:100_000]), 10),
    "bunny, ordered, k=1": (moved(bunny, 0.002), 1),
    "bunny, shuffled, k=10": (moved(bunny, 0.002, shuffled), 10),
    "bunny, self, k=100": (itself(bunny), 100),
}


@lru_cache(maxsize=1)
def points(workload):
    return WORKLOADS[workload][0]()


@lineup(WORKLOADS, TREES, reference=[SMALL])
def test_knn(race, threads, workload, contender):
    build, search, distances = TREES[contender]
    data, queries = points(workload)
    k = asked = WORKLOADS[workload][1]
    if queries is None and contender != OURS:
        queries, asked = data, k + 1
    if queries is not None:
        queries = native(contender, queries)
    tree = build(native(contender, data), threads)
    race(
        lambda: search(tree, queries, asked, threads),
        answer=lambda result: np.reshape(distances(result), (-1, asked))[:, -k:],
        check=same_distances(data),
    )
