"""A mapped matrix of few columns gets trees, whose memory does not grow with its rows."""

from unittest import mock

import numpy as np
import pytest

import knnfast
from knnfast import _knn
from knnfast._engines import choose
from knnfast._parts import mapped


@pytest.mark.parametrize(("queries", "trees"), [(1, 0), (1000, 3), (5000, 1), (None, 1)])
def test_trees_of_a_file(tmp_path, monkeypatch, queries, trees):
    monkeypatch.setattr(_knn, "VALUES_A_PASS", 1000)
    monkeypatch.setattr(mapped, "BYTES_A_TREE", 10**6)
    rng = np.random.default_rng(0)
    data = np.lib.format.open_memmap(tmp_path / "data.npy", "w+", "int16", (40_000, 3))
    data[:] = rng.integers(0, 50, data.shape)
    asked = queries and rng.integers(0, 50, (queries, 3))
    with mock.patch.object(choose, "TreeEngine", wraps=choose.TreeEngine) as tree:
        found = knnfast.knn(data, asked, 3)
    assert tree.call_count == trees
    np.testing.assert_array_equal(found, knnfast.Index(data).knn(asked, 3))
