import numpy as np

import knnfast
from bench.datasets import uniform
from bench.harness import Family, lineup

FAMILY = Family(
    "Growing an index, against one build",
    mean=None,
    worst=0.1,
    method="A million uniform 3-D points added to an empty index, against one build over them all. "
    "A ratio of 0.1x means the time of ten builds. An index builds when it is next searched, so "
    "each time includes at least one search.",
)

WORKLOADS = {  # the points in a batch, and whether a search follows each
    "batches of 1,000": (1000, False),
    "batches of 100": (100, False),
    "batches of 1,000, a search after each": (1000, True),
}
PROBE = np.full(3, 0.5)


def grown(points, batch, searching):
    index = knnfast.Index(points[:0])
    for start in range(0, len(points), batch):
        index.add(points[start : start + batch])
        if searching:
            index.knn(PROBE, 10)
    return index


@lineup(WORKLOADS, ["knnfast", "knnfast, one build"])
def test_growth(race, workload, contender):
    points = uniform(1_000_000, 3)
    if contender == "knnfast":
        race(lambda: grown(points, *WORKLOADS[workload]).knn(PROBE, 10))
    else:
        race(lambda: knnfast.Index(points).knn(PROBE, 10))
