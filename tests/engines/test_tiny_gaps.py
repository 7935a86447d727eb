"""Sums so small that the words of a wave cannot order them."""

import numpy as np
import pytest

import knnfast
from knnfast import Index, reference

pytestmark = pytest.mark.sanitize


def test_a_masked_row_is_not_returned():
    data = np.r_[1e-5, 2e-5, np.arange(1, 14), 0].reshape(-1, 1)
    index = Index(data, p=64, algorithm="kd_tree")
    assert index.knn(np.zeros((4, 1)), mask=np.arange(16) < 15).indices.tolist() == [[0]] * 4


@pytest.mark.parametrize("k", [1, 2])
def test_a_high_power_of_small_gaps(k):
    data, queries = np.split(np.random.default_rng(0).random((20_040, 1)), [20_000])
    found = knnfast.knn(data, queries, k, p=64, algorithm="kd_tree")
    assert (found.indices == np.abs(queries - data.T).argsort(axis=1)[:, :k]).all()


@pytest.mark.parametrize("k", [1, 2])
def test_softmax_outputs(k):
    logits = 200 * np.random.default_rng(0).normal(size=(700, 3))
    points = np.exp(logits - logits.max(axis=1, keepdims=True))
    data, queries = np.split(points / points.sum(axis=1, keepdims=True), [600])
    found = knnfast.knn(data, queries, k, algorithm="kd_tree")
    assert [part.tolist() for part in found] == list(reference.knn(data, queries, k))
