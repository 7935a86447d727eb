from functools import partial

import knnfast
from bench.datasets import lidar, uniform
from bench.harness import Family, close, lineup
from bench.trees import TREES

FAMILY = Family(
    "Add, then search",
    mean=20,
    worst=20,
    method="A loop of 100 steps (40 at a million points), each of which adds points and then finds "
    "the 10 nearest to some queries close to the newest. No peer can add, so pykdtree, which "
    "builds fastest, builds a tree of all the points at each step. knnfast starts from an index of "
    "the first points, and its time includes all the merging that the steps bring about.",
)

K = 10
WORKLOADS = {  # the points, how many there are at first, the steps, and a step's points and queries
    "100k x 3, add 1, search 1": (partial(uniform, dims=3), 100_000, 100, 1, 1),
    "100k x 3, add 100, search 100": (partial(uniform, dims=3), 100_000, 100, 100, 100),
    "100k x 3, add 1,000, search 100": (partial(uniform, dims=3), 100_000, 100, 1000, 100),
    "200k x 2, add 10, search 10": (partial(uniform, dims=2), 200_000, 100, 10, 10),
    "1M x 3, add 1,000, search 1,000": (partial(uniform, dims=3), 1_000_000, 40, 1000, 1000),
    "LiDAR 300k, add 1,000, search 100": (lambda rows: lidar()[:rows], 300_000, 100, 1000, 100),
}


@lineup(WORKLOADS, ["knnfast", "pykdtree"])
def test_add_then_search(race, threads, workload, contender):
    make, first, steps, added, asked = WORKLOADS[workload]
    points = make(first + steps * added)
    ends = range(first + added, len(points) + 1, added)
    queries = {end: points[end - asked : end] + 0.001 for end in ends}

    def keep_adding(index):
        found = []
        for end in ends:
            index.add(points[end - added : end])
            found.append(index.knn(queries[end], K).distances)
        return found

    def keep_building():
        build, search, _ = TREES[contender]
        return [search(build(points[:end], threads), queries[end], K, threads)[0] for end in ends]

    if contender == "knnfast":
        race(keep_adding, check=close(), setup=lambda: (knnfast.Index(points[:first]),))
    else:
        race(keep_building, check=close())
