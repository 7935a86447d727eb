import numpy as np
import pytest

import knnfast
from bench.datasets import lidar, uniform
from bench.harness import OURS, Family, lineup

da = pytest.importorskip("dask.array")
dask = pytest.importorskip("dask")
lazy_knn = pytest.importorskip("knnfast.dask").knn

FAMILY = Family(
    "Dask, tiles",
    mean=None,
    worst=0.5,
    method="Each row's 10 nearest, with the rows in 32 tiles of equal size, against `knnfast.knn` "
    "on all of them. Both take one thread, so a ratio of 0.5 is twice the CPU time of one index.",
)

STRIPS, TILES, K = 8, 32, 10
WORKLOADS = {"LiDAR 519k": lidar, "uniform 1.3M x 3": lambda: uniform(1_280_000, 3)}


def tiled(points):
    strips = np.array_split(points[points[:, 0].argsort()], STRIPS)
    ordered = (strip[strip[:, 1].argsort()] for strip in strips)
    return [tile for strip in ordered for tile in np.array_split(strip, TILES // STRIPS)]


@lineup(WORKLOADS, [OURS, f"{OURS}, one index"])
def test_tiles(race, workload, contender):
    parts = tiled(WORKLOADS[workload]())
    points = np.concatenate(parts)
    tiles = da.from_array(points, (tuple(map(len, parts)), -1), name=False)
    if contender == OURS:
        race(lambda: dask.compute(*lazy_knn(tiles, k=K), scheduler="synchronous")[1])
    else:
        race(lambda: knnfast.knn(points, k=K, workers=1)[1])
