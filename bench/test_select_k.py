from functools import lru_cache

import numpy as np
import pytest

import knnfast
from bench.harness import Family, lineup

FAMILY = Family(
    "select_k",
    mean=6,
    worst=2,
    method="The k smallest values of each row, sorted, with their indices. The values are normal "
    "float32 unless named otherwise. NumPy runs argpartition and sorts the k, on one thread. faiss "
    "has only float32. Small calls are repeated 1,000 times.",
)

# Rows, their length, k and dtype.
WORKLOADS = {
    "1 x 10M, k=10": (1, 10_000_000, 10, "float32"),
    "1 x 10M, k=1000": (1, 10_000_000, 1000, "float32"),
    "1 x 10M, k=100k": (1, 10_000_000, 100_000, "float32"),
    "1 x 10M float64, k=100": (1, 10_000_000, 100, "float64"),
    "1 x 2M descending, k=100": (1, 2_000_000, 100, "float32"),
    "1 x 2M, k=1M": (1, 2_000_000, 1_000_000, "float32"),
    "100 x 100k, k=1": (100, 100_000, 1, "float32"),
    "100 x 100k, k=100": (100, 100_000, 100, "float32"),
    "100 x 100k float64, k=1000": (100, 100_000, 1000, "float64"),
    "5k x 1000, k=10": (5000, 1000, 10, "float32"),
    "5k x 1000 float64, k=100": (5000, 1000, 100, "float64"),
    "5k x 1000 int64, k=10": (5000, 1000, 10, "int64"),
    "50k x 100, k=10": (50_000, 100, 10, "float32"),
    "100k x 32 float64, k=5": (100_000, 32, 5, "float64"),
    "300k x 10, k=3": (300_000, 10, 3, "float32"),
    "small 1 x 200, k=5": (1, 200, 5, "float32"),
}


def partition_and_sort(array, k):
    indices = np.argpartition(array, k - 1)[:, :k]
    values = np.take_along_axis(array, indices, 1)
    order = np.argsort(values)
    return np.take_along_axis(values, order, 1), np.take_along_axis(indices, order, 1)


CONTENDERS = {
    "knnfast": lambda: knnfast.select_k,
    "NumPy": lambda: partition_and_sort,
    "faiss": lambda: pytest.importorskip("faiss").kmin,
}


@lru_cache(maxsize=1)
def values(workload):
    rows, length, _, dtype = WORKLOADS[workload]
    array = (1e6 * np.random.default_rng(0).normal(size=(rows, length))).astype(dtype)
    return -np.sort(array) if "descending" in workload else array


@lineup(WORKLOADS, CONTENDERS)
def test_select_k(race, workload, contender):
    select, array, k = CONTENDERS[contender](), values(workload), WORKLOADS[workload][2]
    if contender == "faiss" and array.dtype != np.float32:
        pytest.skip("faiss would round the values to float32")
    repeats = 1000 if workload.startswith("small") else 1

    def call():
        for _ in range(repeats):
            found = select(array, k)
        return found

    # Peers break ties in their own ways, so indices are compared by the values that they point at.
    race(call, lambda found: (found[0], np.take_along_axis(array, found[1], 1)))
