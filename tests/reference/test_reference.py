"""The oracle is itself checked against worked values, SciPy and exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import distance as scipy_distance

from knnfast import reference


@pytest.mark.parametrize(
    ("metric", "options"),
    [(name, {}) for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine")]
    + [("minkowski", {"p": p}) for p in (0.5, 1, 2, 2.5, 3, 7, math.inf)],
)
def test_distances_agree_with_scipy(metric, options):
    a, b = np.random.default_rng(0).normal(size=(2, 6, 5))
    expected = scipy_distance.cdist(a, b, metric, **options)
    np.testing.assert_allclose(reference.cdist(a, b, metric, **options), expected, rtol=1e-13)


def test_haversine_is_the_angle():
    assert reference.distance([0, 0], [0, 1], "haversine") == pytest.approx(1)
    assert reference.distance([math.pi / 2, 0], [-math.pi / 2, 0], "haversine") == math.pi


@pytest.mark.parametrize(("size", "p"), [(1e200, 2), (1e-200, 2), (1e4, 200), (1e-5, 100)])
def test_extreme_sums_are_rescued(size, p):
    point = [3 * size, 4 * size]
    found = reference.distance(point, [0, 0], p=p)
    exact = sum(Fraction(value) ** p for value in point)
    assert float(Fraction(found) ** p / exact) == pytest.approx(1, rel=1e-12)


def test_only_a_returned_distance_overflows():
    data = [[-1e308], [1e308]]
    assert reference.knn(data, [[1e308]]) == ([[0.0]], [[1]])
    with pytest.raises(OverflowError):
        reference.knn(data, [[1e308]], k=2)


def test_a_tiny_negative_value_wraps_to_zero():
    assert reference.distance([-1e-17, 0], [0.25, 7], "manhattan", boxsize=[1, 0]) == 7.25


def test_empty_slots_are_padded():
    found = reference.knn([[0], [1], [2]], [[0]], 2, max_distance=1, mask=[False, True, True])
    assert found == ([[1.0, math.inf]], [[1, np.iinfo(np.intp).max]])


def test_largest_values_tie_to_the_lower_index_and_nan_is_last():
    assert reference.select_k([math.nan, 2, 5, 2, 5], 5, largest=True)[1] == [2, 4, 1, 3, 0]


def test_a_masked_row_is_in_no_pair():
    assert reference.pairs([[0], [1], [2]], 5, mask=[False, True, True]) == [[1, 2]]


@given(
    seed=st.integers(0, 2**32),
    k=st.integers(1, 6),
    split=st.sampled_from(["spread", "variance", "cycle"]),
    options=st.sampled_from(
        [{"metric": name} for name in ("sqeuclidean", "cosine", "haversine")]
        + [{"p": p, "boxsize": size} for p in (0.5, 1, 2, 3, math.inf) for size in (None, [1, 0])]
    ),
)
def test_the_tree_equals_brute_force(seed, k, split, options):
    data, queries = np.random.default_rng(seed).integers(1, 15, (2, 20, 2)) / 10
    tree = reference.KDTree(data, split=split, **options)
    assert tree.knn(queries, k) == reference.knn(data, queries, k, **options)
    assert tree.knn(None, k) == reference.knn(data, None, k, **options)
