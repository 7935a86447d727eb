import numpy as np
import pytest

import knnfast
from knnfast._base.metrics import resolve_metric
from knnfast._engines.choose import build_engine
from knnfast._engines.protocol import Search
from knnfast._parts.nearest import fill_nearest, room_for_neighbors
from knnfast._parts.part import Part


def in_parts(data, numberings, queries, k, radius=np.inf):
    metric = resolve_metric("euclidean", dims=data.shape[1])
    parts = [Part(build_engine(data[rows], metric), rows) for rows in numberings]
    return fill_nearest(room_for_neighbors(len(queries), k), parts, Search(metric, queries, radius))


@pytest.mark.parametrize("k", [1, 2, 7, 60])
@pytest.mark.parametrize("radius", [np.inf, 1.0])
def test_interleaved_parts_merge_to_the_answer_of_the_whole(k, radius):
    random = np.random.default_rng(k)
    data, queries = random.integers(0, 4, (2, 60, 2)).astype(float)
    owners = random.choice(4, len(data), p=[0.05, 0.6, 0, 0.35])
    parts = [np.flatnonzero(owners == part) for part in range(4)]
    expected = knnfast.knn(data, queries, k, max_distance=radius)
    np.testing.assert_array_equal(in_parts(data, parts, queries, k, radius), expected)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_an_overflow_raises_only_if_it_is_in_the_answer(order):
    data, queries = np.array([[-1e308], [1e308]]), np.array([[1e308]])
    parts = [np.array([row]) for row in order]
    assert in_parts(data, parts, queries, 1).indices.tolist() == [[1]]
    assert in_parts(data, parts, queries, 2, 1e308).indices.tolist() == [[1, knnfast.MISSING]]
    with pytest.raises(OverflowError, match="rescale"):
        in_parts(data, parts, queries, 2)
