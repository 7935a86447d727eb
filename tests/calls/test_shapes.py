"""Queries of shape (..., dims), pairs with distances, and the ways into `Hits`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import knnfast

RNG = np.random.default_rng(0)
DATA, GRID, RADII = RNG.random((200, 3)), RNG.random((4, 5, 3)), RNG.random((4, 5)) / 3
FLAT = GRID.reshape(-1, 3)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.ndarray.tolist, list])
def test_a_stack_of_queries_keeps_its_shape(form):
    index = knnfast.Index(DATA)
    expected = index.knn(FLAT, 2, RADII.ravel())
    for found in (
        index.knn(form(GRID), 2, RADII),
        knnfast.knn(DATA, form(GRID), 2, max_distance=RADII),
    ):
        assert_array_equal(found.indices, expected.indices.reshape(4, 5, 2))
        assert_array_equal(found.distances, expected.distances.reshape(4, 5, 2))
    assert_array_equal(index.count(form(GRID), 0.2), index.count(FLAT, 0.2).reshape(4, 5))
    assert_array_equal(
        index.radius(form(GRID), RADII).indices, index.radius(FLAT, RADII.ravel()).indices
    )


def test_odd_stacks():
    index = knnfast.Index(DATA)
    assert index.knn(np.empty((2, 0, 3)), 4).indices.shape == (2, 0, 4)
    with pytest.raises(ValueError, match=r"r must be one number or of shape \(4, 5\)"):
        index.count(GRID, RADII.T)
    with pytest.raises(ValueError, match="has 2 columns, but the data has 3"):
        index.knn(GRID[..., :2])
    with pytest.raises(ValueError, match="queries must be 2-D"):
        knnfast.regress(DATA, DATA[:, 0], GRID)


@pytest.mark.parametrize(
    ("options", "r"),
    [
        ({"algorithm": "kd_tree"}, 0.2),
        ({"algorithm": "brute"}, 0.2),
        ({"metric": "cosine"}, 0.01),
    ],
)
@pytest.mark.parametrize("mask", [None, np.arange(200) % 3 > 0])
def test_pairs_with_distances(options, r, mask):
    index = knnfast.Index(DATA[:150], **options)
    index.add(DATA[150:])
    index.remove([4, 160])
    pairs, distances = index.pairs(r, mask=mask, return_distance=True)
    assert len(pairs)
    assert_array_equal(pairs, index.pairs(r, mask=mask))
    assert_array_equal(distances, knnfast.cdist(DATA, DATA, index.metric)[tuple(pairs.T)])


def test_one_querys_hits():
    hits = knnfast.Index([[0], [2], [4]]).radius([[0], [9], [3.5]], 2)
    offsets, _, _ = hits
    assert offsets is hits[0]
    assert [hits.of(query).indices.tolist() for query in range(3)] == [[0, 1], [], [2, 1]]
    assert hits.of(-1).distances.tolist() == [0.5, 1.5]
    with pytest.raises(IndexError, match="no query 3 among 3"):
        hits.of(3)


def test_a_sparse_graph_keeps_zeros_and_leaves_the_hits_alone():
    pytest.importorskip("scipy")
    hits = knnfast.Index([[0], [2], [4], [99]]).radius([[0], [3.5]], 2)
    graph = hits.to_sparse(4)
    graph.sort_indices()
    assert (graph.nnz, graph.toarray().tolist()) == (4, [[0, 2, 0, 0], [0, 1.5, 0.5, 0]])
    assert hits.indices.tolist() == [0, 1, 2, 1]
    assert hits.to_sparse(4, distances=False).sum() == 4
    with pytest.raises(ValueError, match="include row 2"):
        hits.to_sparse(2)


def test_a_list_of_masked_tables_is_refused():
    table = np.ma.array(np.zeros((2, 2)), mask=[[0, 0], [1, 0]])
    with pytest.raises(ValueError, match="masked value in row 1, column 0"):
        knnfast.Index(np.eye(2)).knn([table.data, table])


def test_a_query_may_be_numbered_by_a_narrow_integer():
    line = np.arange(300.0)[:, None]
    assert knnfast.Index(line).radius(line, 0).of(np.uint8(255)).indices.tolist() == [255]
