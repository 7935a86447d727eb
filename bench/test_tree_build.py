from functools import lru_cache

from bench.datasets import bunny, lidar, shuffled, uniform
from bench.harness import Family, lineup
from bench.trees import TREES, native, same_distances

FAMILY = Family(
    "Tree build",
    mean=4,
    worst=2.5,
    method="From an array to a tree that is ready to search, with the settings of the search "
    "suite. SciPy builds its quicker, unbalanced tree. knnfast's time includes checking the points "
    "and copying them.",
)

SMALL = "uniform 5k x 3"
WORKLOADS = {
    SMALL: lambda: uniform(5_000, 3),
    "uniform 200k x 2": lambda: uniform(200_000, 2),
    "uniform 100k x 5": lambda: uniform(100_000, 5),
    "uniform 50k x 8 float32": lambda: uniform(50_000, 8, "float32"),
    "uniform 1M x 3": lambda: uniform(1_000_000, 3),
    "uniform 1M x 3 float32": lambda: uniform(1_000_000, 3, "float32"),
    "LiDAR": lidar,
    "LiDAR, shuffled": lambda: shuffled(lidar()),
    "bunny": bunny,
}


@lru_cache(maxsize=1)
def points(workload):
    return WORKLOADS[workload]()


@lineup(WORKLOADS, TREES, reference=[SMALL])
def test_build(race, threads, workload, contender):
    build, search, distances = TREES[contender]
    data = native(contender, points(workload))
    probes = data[:: len(data) // 50].copy()
    race(
        lambda: build(data, threads),
        answer=lambda tree: distances(search(tree, probes, 5, threads)),
        check=same_distances(points(workload)),
    )
