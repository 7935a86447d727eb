import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as theirs

from knnfast import neighbors as ours

DATA, QUERIES = np.split(np.random.default_rng(0).random((70, 2)), [60])

trees = pytest.mark.parametrize(
    ("name", "options"),
    [
        ("KDTree", {}),
        ("KDTree", {"p": 3}),
        ("KDTree", {"metric": "p", "p": 1}),
        ("KDTree", {"metric": "infinity", "leaf_size": 2}),
        ("BallTree", {"metric": "haversine"}),
        ("BallTree", {"metric": "canberra"}),
        ("BallTree", {"metric": "minkowski", "p": 2, "w": np.array([1.0, 3.0])}),
    ],
)


def both(name, options):
    mine = pickle.loads(pickle.dumps(getattr(ours, name)(DATA, **options)))
    return mine, getattr(theirs, name)(DATA, **options)


@trees
def test_query(name, options):
    mine, original = both(name, options)
    assert_allclose(mine.query(QUERIES, 3), original.query(QUERIES, 3))
    rows = mine.query(QUERIES, return_distance=False)
    assert_array_equal(rows, original.query(QUERIES, return_distance=False), strict=True)
    assert_array_equal(mine.data, DATA)


@trees
@pytest.mark.parametrize("r", [0.2, [0.2], np.linspace(0, 1, len(QUERIES))])
def test_query_radius(name, options, r):
    mine, original = both(name, options)
    counts = original.query_radius(QUERIES, r, count_only=True)
    assert_array_equal(mine.query_radius(QUERIES, r, count_only=True), counts, strict=True)
    found, expected = (
        tree.query_radius(QUERIES, r, return_distance=True, sort_results=True)
        for tree in (mine, original)
    )
    for flat, expected_flat in zip(found, expected, strict=True):
        assert_allclose(np.concatenate(flat), np.concatenate(expected_flat))
    unsorted = mine.query_radius(QUERIES, r)
    assert (unsorted.dtype, unsorted.shape) == (object, counts.shape)
    assert list(map(sorted, unsorted)) == list(map(sorted, expected[0]))


@trees
def test_an_estimator_fitted_on_a_tree_searches_by_its_metric(name, options):
    tree, _ = both(name, options)
    model = ours.NearestNeighbors().fit(tree)
    assert_array_equal(model.kneighbors(QUERIES), tree.query(QUERIES, 5))


def test_results_of_equal_length_stay_one_array_for_each_query():
    assert ours.KDTree(DATA).query_radius(QUERIES, 9).shape == (len(QUERIES),)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: tree.query(QUERIES[0]), "2-D"),
        (lambda tree: tree.query(QUERIES, 61), "61"),
        (lambda tree: tree.query_radius(QUERIES, 1, True, count_only=True), "count_only"),
        (lambda tree: tree.query_radius(QUERIES, 1, sort_results=True), "return_distance"),
        (lambda tree: ours.KDTree(DATA, metric="haversine"), "not valid for KDTree"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(ours.KDTree(DATA))
