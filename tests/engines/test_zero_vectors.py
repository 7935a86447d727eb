"""Under cosine, a zero vector is at exactly 1 from everything, and so is a right angle."""

import numpy as np
import pytest

import knnfast
from knnfast import Index, reference

ENGINES = pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])


def sparse_points(rows, dims):
    rng = np.random.default_rng(rows)
    return rng.normal(size=(rows, dims)) * (rng.random((rows, dims)) < 1.2 / dims)


def lists(result):
    return [part.tolist() for part in result]


@ENGINES
@pytest.mark.parametrize("dims", [2, 40])
@pytest.mark.parametrize("has_queries", [True, False])
def test_every_search_equals_the_reference(algorithm, dims, has_queries):
    data, queries = sparse_points(150, dims), sparse_points(20, dims) if has_queries else None
    index = Index(data, "cosine", algorithm=algorithm)
    for mask in None, np.arange(150) % 3 > 0:
        options = {"metric": "cosine", "mask": mask}
        expected = reference.knn(data, queries, 90, **options)
        assert lists(index.knn(queries, 90, mask=mask)) == list(expected)
        for r in 0.5, 1, 1.5:
            hits = reference.radius(data, queries, r, **options)
            assert lists(index.radius(queries, r, mask=mask)) == list(hits)
            assert index.count(queries, r, mask=mask).tolist() == np.diff(hits[0]).tolist()
        assert index.pairs(1, mask=mask).tolist() == reference.pairs(data, 1, **options)


@ENGINES
def test_a_zero_query_changes_no_other_answer(algorithm):
    data = np.float32([[1, 0, 0], [1, 1e-4, 0], [1, 2e-4, 0]])
    found = knnfast.knn(data, [data[2], [0, 0, 0]], 1, metric="cosine", algorithm=algorithm)
    assert lists(found) == [[[0], [1]], [[2], [0]]]


def test_zero_vectors_are_at_one_from_each_other():
    assert knnfast.cdist([[0, 0], [0, 3]], [[0, 0], [0, 1]], "cosine").tolist() == [[1, 1], [1, 0]]
    assert lists(knnfast.knn([[0, 0], [0, 0]], metric="cosine")) == [[[1], [1]], [[1], [0]]]


def test_a_zero_vector_can_be_added():
    index = Index([[1, 0], [-1, 0]], "cosine")
    index.add([0, 0])
    assert lists(index.knn([2, 0], 3)) == [[0, 1, 2], [0, 2, 1]]


@pytest.mark.parametrize("dims", [6, 300, 200_000])
def test_rows_with_no_column_in_common_tie(dims):
    data, query = np.random.default_rng(0).random((2, 12, dims))
    data[:, ::2], query[:, 1::2], data[0] = 0, 0, np.arange(dims) % 2
    assert (knnfast.cdist(query, data, "cosine") == 1).all()
    assert (knnfast.knn(data, query, 5, metric="cosine").indices == np.arange(5)).all()
