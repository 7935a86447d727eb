"""Range searches on many queries at once, on edges, and with more hits than memory holds."""

import numpy as np
import pytest
from hypothesis import given, settings

from knnfast import Index, cdist, reference
from knnfast._base import memory
from knnfast._core.base import TARGETS
from knnfast._parts import hits as hits_module
from knnfast.spatial import KDTree
from tests.awkward import cases, instruction_set, outcome


def lp_space(case):
    """The case's p and box, with its points moved into the box."""
    p = {"manhattan": 1, "chebyshev": np.inf}.get(case.space.get("metric"), case.space.get("p", 2))
    boxsize = case.space.get("boxsize")
    data, others = (
        Index(points, boxsize=boxsize).data
        for points in (case.data, case.data if case.queries is None else case.queries)
    )
    return data, others, p, boxsize


@settings(max_examples=120)
@given(cases(rows=(1, 17, 70, 140), queries=(None, 1, 40), dims=(1, 2, 3, 5)))
def test_the_drop_in_equals_the_reference_on_the_edges_of_radii(case):
    data, others, p, boxsize = lp_space(case)
    exact = outcome(
        lambda: [[reference.distance(x, q, p=p, boxsize=boxsize) for x in data] for q in others]
    )
    if exact is OverflowError:
        return
    exact = np.array(exact)
    edges = case.rng.choice(exact.ravel(), 4)
    radii = np.sort([*edges, *np.nextafter(edges, 0), *[np.inf] * case.rng.integers(2)])
    weights = tuple(case.rng.integers(1, 9, count) for count in exact.shape)
    weights = weights[:1] * 2 if case.queries is None else weights
    near = exact <= edges[0]
    for target in TARGETS:
        with instruction_set(target):
            tree = KDTree(data, boxsize=boxsize)
            other = tree if case.queries is None else KDTree(others, boxsize=boxsize)
            assert other.count_neighbors(tree, radii, p).tolist() == [
                np.sum(exact <= r) for r in radii
            ]
            assert other.count_neighbors(tree, radii, p, weights).tolist() == [
                np.outer(*weights)[exact <= r].sum() for r in radii
            ]
            lists = [np.flatnonzero(row).tolist() for row in near]
            assert other.query_ball_tree(tree, edges[0], p) == lists
            assert tree.query_ball_point(others[0], float(edges[0]), p) == lists[0]
            assert other.sparse_distance_matrix(tree, edges[0], p, "dict") == {
                (i, j): exact[i, j] for i, j in np.argwhere(near)
            }


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("radius", [1.0, 18.0, 200.0])
def test_a_deep_tree_on_threads_equals_a_table_of_distances(target, radius):
    rng = np.random.default_rng(0)
    data, queries = rng.integers(0, 60, (2501, 2)), rng.integers(-5, 65, (333, 2))
    table, mask = cdist(queries, data), rng.random(len(data)) < 0.8
    with instruction_set(target):
        index = Index(data, algorithm="kd_tree", workers=3)
        assert index.count(queries, radius).tolist() == (table <= radius).sum(axis=1).tolist()
        hits, near = index.radius(queries, radius, order="row", mask=mask), table <= radius
        np.testing.assert_array_equal(hits.indices, np.nonzero(near & mask)[1])
        np.testing.assert_array_equal(hits.distances, table[near & mask])
        pairs = np.argwhere(np.triu(cdist(data[:1100], data[:1100]) <= radius, 1))
        np.testing.assert_array_equal(Index(data[:1100], workers=3).pairs(radius), pairs)
        radii, weights = radius * np.array([0.01, 0.5, 1]), rng.integers(0, 5, len(data))
        totals = KDTree(queries).count_neighbors(KDTree(data), radii, weights=(None, weights))
        assert totals.tolist() == [((table <= r) @ weights).sum() for r in radii]


def test_many_more_radii_than_cells():
    data = np.random.default_rng(0).random((300, 2))
    distances, tree = np.sort(cdist(data, data), axis=None), KDTree(data)
    expected = np.searchsorted(distances, distances, "right")
    np.testing.assert_array_equal(tree.count_neighbors(tree, distances), expected)


def test_one_query_with_too_many_hits_to_keep_is_searched_again():
    line = np.arange(1_100_000.0)[::-1, None]
    hits = Index(line).radius([[-9], [0]], [10, 2e6])
    np.testing.assert_array_equal(hits.indices, np.r_[1_099_999, 1_099_998, 1_099_999:-1:-1])
    assert KDTree(line).query_ball_point([0.0], 2e6) == list(range(1_100_000))


@pytest.mark.parametrize(
    ("search", "hits"),
    [
        (lambda data: Index(data).radius(data, 2), "1,000,000,000,000"),
        (lambda data: Index(data).pairs(2), "499,999,500,000"),
        (lambda data: KDTree(data).query_ball_point(data, 2), "1,000,000,000,000"),
        (lambda data: KDTree(data).query_pairs(2), "499,999,500,000"),
    ],
)
def test_too_many_hits_are_counted_and_refused(search, hits):
    with pytest.raises(MemoryError, match=f"the {hits} hits.*`count`"):
        search(np.linspace(0, 1, 1_000_000)[:, None])


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_the_limit_is_the_memory_that_is_available(monkeypatch, algorithm):
    for module in memory, hits_module:
        monkeypatch.setattr(module, "available_bytes", lambda: 100e6)
    data = np.zeros((3000, 1))
    with pytest.raises(MemoryError, match=r"9,000,000 hits would take 0\.1 GB"):
        Index(data, algorithm=algorithm).radius(data, 1)
    with pytest.raises(MemoryError, match=r"1,999,000 hits.*count_neighbors"):
        KDTree(data[:2000]).query_pairs(1)  # they fit as an array, but not as a set


def test_a_search_that_only_starts_dense_is_not_refused(monkeypatch):
    monkeypatch.setattr(hits_module, "available_bytes", lambda: 100e6)
    data = np.r_[np.zeros(1500), 3 * np.arange(1.0, 100_000)][:, None]
    assert len(Index(data, workers=1).pairs(1)) == 1500 * 1499 // 2


def test_a_failed_allocation_is_explained(monkeypatch):
    def refuse(*_, **__):
        raise MemoryError

    monkeypatch.setattr("knnfast._parts.hits.HitTable", refuse)
    monkeypatch.setattr("knnfast._parts.hits.hits_at_once", refuse)
    with pytest.raises(MemoryError, match=r"the 3 hits do not fit.*`count`"):
        Index([[0], [0], [0]]).pairs(1)
