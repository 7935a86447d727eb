import numpy as np

import knnfast
from bench.datasets import uniform
from bench.harness import Family, lineup
from bench.test_growth import grown

FAMILY = Family(
    "Searching a changed index, against a fresh one",
    mean=None,
    worst=0.5,
    method="The first searches (k = 10) after about a million uniform 3-D points were added in "
    "batches of 1,000 with a search after each, against an index built from the same points. Each "
    "round starts from a newly grown index, so any merging that the searches bring about is in "
    "their time. A ratio of 0.5x means twice the time.",
)

WORKLOADS = {  # the points, the share of them removed, the calls, and the queries in a call
    "1M, 10,000 queries": (1_000_000, 0, 1, 10_000),
    "1M, 200,000 queries": (1_000_000, 0, 1, 200_000),
    "900k, 200,000 queries": (900_000, 0, 1, 200_000),
    "900k, 1,000 calls of 100": (900_000, 0, 1000, 100),
    "900k, 50,000 calls of 1": (900_000, 0, 50_000, 1),
    "1M less a fifth removed, 200,000 queries": (1_000_000, 0.2, 1, 200_000),
}


@lineup(WORKLOADS, ["knnfast", "knnfast, fresh"])
def test_grown_search(race, workload, contender):
    size, share, calls, asked = WORKLOADS[workload]
    points, removed = uniform(size, 3), uniform(size, 1, seed=2)[:, 0] < share
    queries = list(uniform(calls * asked, 3, seed=1).reshape(calls, asked, 3))

    def prepare():
        if contender != "knnfast":
            return knnfast.Index(points[~removed])
        index = grown(points, 1000, searching=True)
        index.remove(np.flatnonzero(removed))
        return index

    race(lambda index: [index.knn(some, 10)[0] for some in queries], setup=lambda: (prepare(),))
