"""The exact neighbour graph, raced against approximate ones."""

from functools import lru_cache

import numpy as np
import pytest

import knnfast
from bench.harness import OURS
from bench.labelled import table

K = 15
LEAST_RECALL = 0.95
METHOD = (
    f"The {K} nearest other rows of every row, from a raw float32 array. knnfast's graph is exact. "
    "The peers' are approximate: each has the cheapest number of trees and rounds that "
    f"we found for a recall of {LEAST_RECALL}, which the run checks and prints. Compiling is not "
    "timed."
)


def fashion_on_axes(count):
    data = table("fashion")[0]
    data = data - data.mean(axis=0)
    axes = np.linalg.eigh((data[::10].T @ data[::10]).astype(float))[1][:, ::-1]
    return data @ axes[:, :count].astype("float32")


def flat_clusters(rows, dims=50, count=40, filled=12):
    """Overlapping clusters, each near a subspace of its own."""
    rng = np.random.default_rng(0)
    labels, points = rng.integers(0, count, rows), 0.05 * rng.standard_normal((rows, dims), "f4")
    for cluster in range(count):
        basis = rng.normal(size=(filled, dims)) / filled**0.5
        inside = rng.normal(size=((labels == cluster).sum(), filled))
        points[labels == cluster] += rng.normal(size=dims) + inside @ basis
    return points


def by_rinnd(data, threads, **options):
    build = pytest.importorskip("rinnd").RINND
    options |= {"graph_only": True, "random_state": 0, "n_jobs": threads}
    return build(data, n_neighbors=K + 1, **options).neighbor_graph[0]


def by_pynndescent(data, threads, **options):
    build = pytest.importorskip("pynndescent").NNDescent
    options |= {"low_memory": False, "random_state": 0, "n_jobs": threads}
    return build(data, n_neighbors=K + 1, **options).neighbor_graph[0]


PEERS = {"rinnd": by_rinnd, "pynndescent": by_pynndescent}
CONTENDERS = [OURS, *PEERS]


@lru_cache(maxsize=1)
def points(make):
    return make()


def recall_of(found, exact):
    """A peer's list has one more place, as it may hold the row itself."""
    some = slice(None, None, len(exact) // 5000 + 1)
    return (found[some, None, :] == exact[some, :, None]).any(axis=2).mean()


def race_graph(race, capsys, threads, workload, contender, make, efforts):
    data = points(make)
    if contender == OURS:
        race(lambda: knnfast.knn(data, k=K).indices)
        return

    def check(found, exact):
        recall = recall_of(found, exact)
        with capsys.disabled():
            print(f"\n{workload}: {contender} has a recall of {recall:.3f}")
        assert recall >= LEAST_RECALL - 0.005  # threads change it a little

    options = dict(zip(("n_trees", "n_iters"), efforts[contender], strict=True))
    PEERS[contender](data[:100_000], threads, **options)  # fewer rows would not compile it all
    race(lambda: PEERS[contender](data, threads, **options), check=check)
