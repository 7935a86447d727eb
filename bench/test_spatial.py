import math
from functools import lru_cache

import numpy as np
import pytest

from bench.datasets import bunny, lidar, uniform
from bench.harness import OURS, Family, close, lineup
from knnfast import spatial

FAMILY = Family(
    "`knnfast.spatial`",
    mean=8,
    worst=3,
    method="The same calls on `knnfast.spatial.cKDTree` and on SciPy's, whose tree is entered both "
    "balanced and not. Trees are built beforehand, except in *rebuild*. Points are uniform in the "
    "unit cube unless named, and *hits* is about how many lie within the radius of each. Only "
    "`query` and `query_ball_point` take threads in either library.",
)


def scipy_tree(**options):
    tree = pytest.importorskip("scipy.spatial").cKDTree
    return lambda data, **more: tree(data, **options, **more)


TREES = {
    OURS: lambda: spatial.cKDTree,
    "SciPy": scipy_tree,
    "SciPy, unbalanced": lambda: scipy_tree(balanced_tree=False),
}
WITH_PYKDTREE = TREES | {"pykdtree": lambda: pytest.importorskip("pykdtree.kdtree").KDTree}


def cube(rows, dims, hits, boxsize=None):
    """Points, a second set like them, the radius and the box."""
    unit_ball = math.pi ** (dims / 2) / math.gamma(dims / 2 + 1)
    radius = (hits / rows / unit_ball) ** (1 / dims)
    return lambda: (uniform(rows, dims), uniform(rows, dims, seed=1), radius, boxsize)


def scan(load, radius):
    return lambda: (points := load().astype(float), points + radius / 2, radius, None)


SETS = {
    "100k x 2, 2 hits": cube(100_000, 2, 2),
    "100k x 3, 10 hits": cube(100_000, 3, 10),
    "20k x 3, 100 hits": cube(20_000, 3, 100),
    "5k x 2, 1,000 hits": cube(5_000, 2, 1_000),
    "20k x 3, 30 hits, periodic": cube(20_000, 3, 30, boxsize=1),
    "10k x 8, 20 hits": cube(10_000, 8, 20),
    "3k x 32, r=1.7": lambda: (uniform(3_000, 32), uniform(3_000, 32, seed=1), 1.7, None),
    "bunny, r=0.002": scan(bunny, 0.002),
    "LiDAR 100k, r=0.1": scan(lambda: lidar()[:100_000], 0.1),
}
SMALL, MEDIUM, LARGE, HUGE, PERIODIC, EIGHT_D, WIDE, BUNNY, LIDAR = SETS


@lru_cache(maxsize=1)
def points(name):
    return SETS[name]()


def on(call, *names):
    return [f"{call}: {name}" for name in names]


@pytest.fixture
def scene(workload, contender):
    """The contender's tree, its tree over the second set, and the radius."""
    data, others, radius, boxsize = points(workload.partition(": ")[2])
    build = TREES[contender]()
    return build(data, boxsize=boxsize), build(others, boxsize=boxsize), radius


def flat(lists):
    return np.concatenate([[len(rows) for rows in lists], *lists])


def by_place(i, j):
    return np.argsort(i.astype(np.int64) << 32 | j)


@lineup(on("query_ball_point", SMALL, MEDIUM, HUGE, PERIODIC, WIDE, LIDAR), TREES)
def test_ball_point(race, threads, scene):
    tree, other, radius = scene
    queries = other.data
    race(lambda: tree.query_ball_point(queries, radius, workers=threads), answer=flat)


@lineup(on("return_length", LARGE), TREES)
def test_ball_length(race, threads, scene):
    tree, other, radius = scene
    queries = other.data
    race(lambda: tree.query_ball_point(queries, radius, workers=threads, return_length=True))


@lineup(on("query_ball_tree", MEDIUM, LARGE, EIGHT_D), TREES)
def test_ball_tree(race, scene):
    tree, other, radius = scene
    race(lambda: tree.query_ball_tree(other, radius), answer=flat)


@lineup(on("query_pairs, set", SMALL, MEDIUM, PERIODIC), TREES)
def test_pairs_as_set(race, scene):
    tree, _, radius = scene
    race(lambda: tree.query_pairs(radius), check=np.testing.assert_equal)


@lineup(on("query_pairs, ndarray", SMALL, MEDIUM, HUGE, PERIODIC, BUNNY), TREES)
def test_pairs_as_array(race, scene):
    tree, _, radius = scene
    race(
        lambda: tree.query_pairs(radius, output_type="ndarray"),
        answer=lambda pairs: np.sort(pairs[:, 0] << 32 | pairs[:, 1]),
    )


@lineup(on("count_neighbors", MEDIUM, HUGE), TREES)
def test_count(race, scene):
    tree, other, radius = scene
    race(lambda: tree.count_neighbors(other, radius))


@lineup(on("count_neighbors, 20 radii", LARGE, HUGE, PERIODIC), TREES)
def test_count_in_bins(race, scene):
    tree, other, radius = scene
    radii = np.linspace(radius / 20, radius, 20)
    race(lambda: tree.count_neighbors(other, radii, cumulative=False))


@lineup(on("count_neighbors, weights", LARGE, HUGE), TREES)
def test_count_with_weights(race, scene):
    tree, other, radius = scene
    weights = tuple(uniform(2, tree.n))
    race(lambda: tree.count_neighbors(other, radius, weights=weights), check=close())


@lineup(on("sparse_distance_matrix, coo", SMALL, MEDIUM, HUGE), TREES)
def test_coo_matrix(race, scene):
    tree, other, radius = scene
    race(
        lambda: tree.sparse_distance_matrix(other, radius, output_type="coo_matrix"),
        answer=lambda matrix: matrix.data[by_place(matrix.row, matrix.col)],
        check=close(),
    )


@lineup(on("sparse_distance_matrix, dok", SMALL), TREES)
def test_dok_matrix(race, scene):
    tree, other, radius = scene
    race(
        lambda: tree.sparse_distance_matrix(other, radius),
        answer=lambda matrix: matrix.tocsr().sorted_indices().data,
        check=close(),
    )


@lineup(on("query, k=10", PERIODIC, WIDE), TREES)
def test_query(race, threads, scene):
    tree, other, _ = scene
    queries = other.data
    race(lambda: tree.query(queries, 10, workers=threads)[0], check=close())


@lineup(on("query_ball_point, one point a call", MEDIUM), TREES)
def test_ball_of_one_point(race, scene):
    tree, other, radius = scene
    queries = list(other.data[:2_000])
    race(
        lambda: [tree.query_ball_point(query, radius) for query in queries],
        answer=lambda lists: flat([sorted(rows) for rows in lists]),
    )


ONE_POINT = {f"query, one point a call: 100k x 3, k={k}": k for k in (1, 10)}


@lineup(ONE_POINT, WITH_PYKDTREE)
def test_query_of_one_point(race, workload, contender):
    tree, k = WITH_PYKDTREE[contender]()(uniform(100_000, 3)), ONE_POINT[workload]
    queries = uniform(2_000, 3, seed=1)
    queries = list(queries[:, None] if contender == "pykdtree" else queries)
    race(lambda: [tree.query(query, k)[0] for query in queries], answer=np.ravel, check=close())


REBUILDS = {f"rebuild and query all, 100 times: {rows:,} x 2": rows for rows in (50, 1_000)}


@lineup(REBUILDS, WITH_PYKDTREE)
def test_rebuild(race, workload, contender):
    build = WITH_PYKDTREE[contender]()
    frames = [uniform(REBUILDS[workload], 2, seed=seed) for seed in range(100)]
    race(lambda: [build(frame).query(frame, 2)[0] for frame in frames], check=close())


STEPS = {
    f"rebuild and query_pairs, 100 times: {rows:,} x 3, periodic": rows for rows in (100, 1_000)
}


@lineup(STEPS, TREES)
def test_simulation_steps(race, workload, contender):
    build, rows = TREES[contender](), STEPS[workload]
    frames, radius = [uniform(rows, 3, seed=seed) for seed in range(100)], rows ** (-1 / 3)
    race(
        lambda: [
            build(frame, boxsize=1).query_pairs(radius, output_type="ndarray") for frame in frames
        ],
        answer=lambda steps: np.concatenate([np.unique(pairs, axis=0) for pairs in steps]),
    )
