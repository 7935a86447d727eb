import tempfile
from functools import cache, lru_cache, partial
from operator import itemgetter

import numpy as np
import pytest

import knnfast.spatial
from bench.datasets import clusters, uniform
from bench.harness import OURS, Family, close, lineup
from bench.uneven import INDEXES, MASKS, table, tolerance

FAMILY = Family(
    "Uneven inputs",
    mean=4,
    worst=1.5,
    method="The inputs that suit a tree least, and calls that take microseconds, repeated "
    "200 times. A workload goes from raw float64 arrays to the answer, unless it names an index. "
    "Given a mask, a peer indexes the rows that are shown. The peers return any of the tied rows, "
    "and knnfast the lowest. `python -m bench.sweep` draws more such tables at random.",
)
REPEATS = 200
TREES = ["pykdtree", "SciPy"]


def grid(side, dims):
    points = np.indices((side,) * dims, float).reshape(dims, -1).T.copy()
    return points, points


def few_values(rows, dims, values, queries, shift=0.0):
    points = np.floor(uniform(rows, dims) * values)
    return points, points[:queries] + shift * uniform(queries, dims, seed=1)


def scattered(rows, dims, queries):
    return uniform(rows, dims), uniform(queries, dims, seed=1)


def far_from_clusters():
    data = np.asarray(clusters(100_000, 3, 30, 0.003), float)
    return data, data.min() + np.ptp(data) * uniform(50_000, 3, seed=1)


WHOLE = {
    "100 x 2, 1 query, k=1": (lambda: scattered(100, 2, 1), 1),
    "100 x 3, 100 queries, k=5": (lambda: scattered(100, 3, 100), 5),
    "100 x 3, 10 queries, k=5": (lambda: scattered(100, 3, 10), 5),
    "200 x 2, 300k queries, k=1": (lambda: scattered(200, 2, 300_000), 1),
    "100k x 3, 1 query, k=1": (lambda: scattered(100_000, 3, 1), 1),
    "100k x 1, 100k queries, k=1": (lambda: scattered(100_000, 1, 100_000), 1),
    "50k x 3, 30 queries, k=10,000": (lambda: scattered(50_000, 3, 30), 10_000),
    "3M x 3, 100k queries, k=1": (lambda: scattered(3_000_000, 3, 100_000), 1),
    "grid 35 x 35 x 35, its own points, k=10": (lambda: grid(35, 3), 10),
    "10 values in 3 columns, 100k rows, 20k queries, k=5": (
        lambda: few_values(100_000, 3, 10, 20_000),
        5,
    ),
    "10 values in 3 columns, queries between them, k=5": (
        lambda: few_values(100_000, 3, 10, 20_000, shift=0.6),
        5,
    ),
    "5 values in 6 columns, 100k rows, 20k queries, k=5": (
        lambda: few_values(100_000, 6, 5, 20_000),
        5,
    ),
    "30 tight clusters, 50k queries far from them, k=1": (far_from_clusters, 1),
    **{
        f"{name}, 200k rows, 20k queries, k={k}": (partial(table, columns, 200_000, 20_000), k)
        for name, columns, k in [
            ("5 rare flags and 2 reals", {"rare flags": 5, "reals": 2}, 5),
            ("one-hot of 5 and 2 reals", {"one-hot": 5, "reals": 2}, 1),
            ("8 columns of 90% zeros", {"mostly zero": 8}, 1),
            ("4 counts and a skewed real", {"counts": 4, "skewed": 1}, 10),
        ]
    },
    "near copies in 16-D, 100k rows, 50k queries, k=1": (
        partial(table, {"normal": 16}, 100_000, 50_000, "near copies"),
        1,
    ),
    "a memmap of 1.5M x 3, 200k queries, k=5": (
        lambda: mapped(*scattered(1_500_000, 3, 200_000)),
        5,
    ),
}
INDEXED = {  # the table, k, the mask, and the peers
    "index of 200k x 3, one side shown, 2,000 queries": (
        ({"reals": 3}, 200_000, 2000),
        5,
        "one side",
        TREES,
    ),
    "index of 200k x 3, 1% shown, 5,000 queries": (
        ({"reals": 3}, 200_000, 5000),
        5,
        "a random 1%",
        TREES,
    ),
    "index of 200k x 16, 5,000 near copies": (
        ({"reals": 16}, 200_000, 5000, "near copies"),
        1,
        None,
        TREES,
    ),
    "index of 50k x 64 in groups, 1,000 queries from new groups": (
        ({"small groups": 64}, 50_000, 1000, "from elsewhere"),
        10,
        None,
        ["faiss"],
    ),
}


def mapped(data, queries):
    with tempfile.TemporaryFile() as file:
        data.tofile(file)
        return np.memmap(file, data.dtype, "r", shape=data.shape), queries


@lru_cache(maxsize=1)
def points(workload):
    return WHOLE[workload][0]() if workload in WHOLE else table(*INDEXED[workload][0])


def whole_call(contender, data, queries, k, threads):
    if contender == OURS:
        return lambda: knnfast.knn(data, queries, k)
    if contender == "SciPy":
        tree = pytest.importorskip("scipy.spatial").cKDTree
        return lambda: tree(data, balanced_tree=False).query(queries, k, workers=threads)
    tree = pytest.importorskip("pykdtree.kdtree").KDTree
    return lambda: tree(data).query(queries, k)


def race_repeated(race, call, repeats, answer):
    race(
        lambda: [call() for _ in range(repeats)],
        answer=lambda results: np.ravel(answer(results[0])),
        check=close(),
    )


@lineup(WHOLE, [OURS, *TREES])
def test_whole_call(race, threads, workload, contender):
    (data, queries), k = points(workload), WHOLE[workload][1]
    repeats = REPEATS if len(data) + len(queries) <= 200 else 1
    race_repeated(race, whole_call(contender, data, queries, k, threads), repeats, itemgetter(0))


@lineup(INDEXED, INDEXES)
def test_index(race, threads, workload, contender):
    (data, queries), (_, k, hiding, peers) = points(workload), INDEXED[workload]
    if contender not in (OURS, *peers):
        pytest.skip("it is far slower than the others")
    mask = MASKS[hiding](np.random.default_rng(0), data) if hiding else None
    index = partial(INDEXES[contender], data, mask, threads)
    if contender == OURS or mask is None:
        index = cache(index)
        index()
    check = close(atol=tolerance(contender, data, queries))
    race(lambda: index()(queries, k), answer=np.ravel, check=check)


def small_calls(contender):
    """Each call, and how to compare its result."""
    module = knnfast.spatial if contender == OURS else pytest.importorskip("scipy.spatial")
    pixels, few, asked = (
        np.int64(1000 * uniform(100_000, 2)),
        uniform(100, 3),
        uniform(10, 3, seed=1),
    )
    tree, point, build = module.cKDTree(pixels), pixels[0] + 1, module.cKDTree
    within = partial(tree.query_ball_point, point, 5.0)
    count = partial(within, return_length=True)
    if contender == OURS:
        index = knnfast.Index(pixels)
        within, count = lambda: index.radius(point, 5.0)[1], lambda: index.count(point, 5.0)
    calls = [
        (lambda: tree.query(point), itemgetter(0)),
        (within, sorted),
        (count, int),
        (lambda: build(few).query(asked, 5), itemgetter(0)),
        (lambda: build(few).query_pairs(0.1), sorted),
    ]
    return dict(zip(SMALL, calls, strict=True))


SMALL = [
    "tree of 100k x 2, one integer point",
    "index of 100k x 2, the rows near one point",
    "index of 100k x 2, the count near one point",
    "a new tree of 100 x 3, 10 queries",
    "a new tree of 100 x 3, its pairs",
]


@lineup(SMALL, [OURS, "SciPy"])
def test_small_call(race, workload, contender):
    call, answer = small_calls(contender)[workload]
    race_repeated(race, call, REPEATS, answer)


@lineup(["a tree of a frame of 200k x 4 reals and a flag"], [OURS, "SciPy"])
def test_frame(race, workload, contender):
    module = knnfast.spatial if contender == OURS else pytest.importorskip("scipy.spatial")
    frame = pytest.importorskip("pandas").DataFrame(uniform(200_000, 4))
    frame["flag"] = frame[0] > 0.5
    options = {"balanced_tree": False, "compact_nodes": False}
    race(lambda: module.cKDTree(frame, **options), answer=lambda tree: tree.data)
