from functools import lru_cache

import knnfast
from bench.datasets import flat, gaussian, held_out, made, sift, uniform
from bench.harness import OURS, Family, lineup
from bench.labelled import table

FAMILY = Family(
    "algorithm='auto'",
    mean=None,
    worst=0.77,
    method="`knn` with k = 10 from raw arrays to the answer, against the same call with each "
    "engine named. A ratio of 0.77 is 1.3 times the time of the better engine.",
)


def labelled(name):
    return lambda: table(name)[::2]


WORKLOADS = {
    **{
        f"uniform {rows:,} x {dims}, {queries:,} queries": (made(uniform, rows, dims, queries), {})
        for rows, queries in [(1000, 1000), (20_000, 5000), (300_000, 10_000)]
        for dims in (2, 4, 6, 8, 10)
    },
    **{
        f"uniform 100,000 x 3, {queries} queries": (made(uniform, 100_000, 3, queries), {})
        for queries in (1, 30, 300)
    },
    "Gaussian 10,000 x 15": (made(gaussian, 10_000, 15, 2000), {}),
    "Gaussian 2,000 x 784": (made(gaussian, 2000, 784, 100), {}),
    "Gaussian 30,000 x 10, Chebyshev": (made(gaussian, 30_000, 10, 2000), {"metric": "chebyshev"}),
    "Gaussian 30,000 x 7, Manhattan": (made(gaussian, 30_000, 7, 5000), {"metric": "manhattan"}),
    "Gaussian 20,000 x 20, p=3": (made(gaussian, 20_000, 20, 1000), {"p": 3}),
    "Gaussian 30,000 x 5, cosine": (made(gaussian, 30_000, 5, 10_000), {"metric": "cosine"}),
    "2 filled dimensions, 100,000 x 12": (made(flat, 100_000, 12, 30_000, 2), {}),
    "3 filled dimensions, 30,000 x 50": (made(flat, 30_000, 50, 10_000, 3), {}),
    "3 filled dimensions, 30,000 x 50, p=3": (made(flat, 30_000, 50, 1000, 3), {"p": 3}),
    "8 filled dimensions, 50,000 x 50": (made(flat, 50_000, 50, 2000, 8), {}),
    "pendigits": (labelled("pendigits"), {}),
    "letter": (labelled("letter"), {}),
    "optdigits": (labelled("optdigits"), {}),
    "SIFT": (lambda: held_out(sift(), 300), {}),
}
ALGORITHMS = {OURS: "auto", f"{OURS}, kd_tree": "kd_tree", f"{OURS}, brute": "brute"}


@lru_cache(maxsize=1)
def points(workload):
    return WORKLOADS[workload][0]()


@lineup(WORKLOADS, ALGORITHMS)
def test_auto(race, workload, contender):
    (data, queries), options = points(workload), WORKLOADS[workload][1]
    algorithm = ALGORITHMS[contender]
    race(lambda: knnfast.knn(data, queries, 10, algorithm=algorithm, **options).indices)
