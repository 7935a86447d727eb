from functools import partial

import numpy as np
import pytest

import knnfast
from bench.datasets import bunny, clusters, lidar, uniform
from bench.harness import Family, close, lineup

FAMILY = Family(
    "Clusters and spanning trees",
    mean=4,
    worst=2,
    method="From the points to the answer, in float64. DBSCAN has min_samples=5, and is sparse "
    "where a ball holds a few points and dense where it holds hundreds. HDBSCAN has "
    "min_cluster_size=15.",
)
POINTS = {
    "uniform 200k x 2": lambda: uniform(200_000, 2),
    "LiDAR": lidar,
    "bunny": bunny,
    "clusters 100k x 2": lambda: clusters(100_000, 2, 20, 0.1),
    "clusters 30k x 5": lambda: clusters(30_000, 5, 20, 0.2),
    "clusters 10k x 10": lambda: clusters(10_000, 10, 20, 0.3),
    "clusters 5k x 50": lambda: clusters(5_000, 50, 20, 0.5),
}
RADII = {
    "DBSCAN, sparse, uniform 200k x 2": 0.003,
    "DBSCAN, dense, uniform 200k x 2": 0.03,
    "DBSCAN, sparse, LiDAR": 0.1,
    "DBSCAN, dense, LiDAR": 1.0,
    "DBSCAN, sparse, clusters 30k x 5": 0.15,
    "DBSCAN, dense, clusters 30k x 5": 0.6,
}
TREES = ["uniform 200k x 2", "LiDAR", "bunny", "clusters 30k x 5", "clusters 10k x 10"]
HIERARCHIES = ["clusters 100k x 2", "clusters 30k x 5", "clusters 10k x 10", "clusters 5k x 50"]


def points_of(workload):
    return np.ascontiguousarray(POINTS[workload.rpartition(", ")[2]](), np.float64)


def agree(labels, expected):
    """Peers break ties in their own ways, and dbscan misses a few of scikit-learn's cores."""
    assert pytest.importorskip("sklearn.metrics").adjusted_rand_score(labels, expected) > 0.95


@lineup(RADII, ["knnfast", "dbscan"])
def test_dbscan(race, workload, contender, threads, monkeypatch):
    points, eps = points_of(workload), RADII[workload]
    if contender == "knnfast":
        race(partial(pytest.importorskip("knnfast.cluster").DBSCAN(eps).fit_predict, points))
    else:
        monkeypatch.setenv("PARLAY_NUM_THREADS", str(threads))
        dbscan = pytest.importorskip("dbscan").DBSCAN
        race(lambda: dbscan(points, eps, 5)[0], check=agree)


@lineup([f"Spanning tree, {name}" for name in TREES], ["knnfast", "quitefastmst"])
def test_spanning_tree(race, workload, contender):
    points = points_of(workload)
    if contender == "knnfast":
        race(lambda: knnfast.Index(points).spanning_tree().distances)
    else:
        mst = pytest.importorskip("quitefastmst").mst_euclid
        race(lambda: mst(points)[0], check=close())


@lineup([f"HDBSCAN, {name}" for name in HIERARCHIES], ["knnfast", "hdbscan-rs"])
def test_hdbscan(race, workload, contender, threads, monkeypatch):
    points = points_of(workload)
    if contender == "knnfast":
        model = pytest.importorskip("knnfast.cluster").HDBSCAN(15, copy=False)
    else:
        monkeypatch.setenv("RAYON_NUM_THREADS", str(threads))
        model = pytest.importorskip("hdbscan_rs").HDBSCAN(min_cluster_size=15)
    race(partial(model.fit_predict, points), np.asarray, agree)
