"""The distances are SciPy's and scikit-learn's, and bad parameters are refused by name."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import distance
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances

import knnfast
from knnfast import MISSING, Index, cdist, reference
from tests.metrics.spaces import SPACES, table_by

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(60, 7))
EARTH = {"degrees": True, "radius": 6371.0088}


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("name", sorted(SPACES.keys() - {"inner_product", "nan_euclidean"}))
def test_scipy_agrees_whatever_the_offset(name, offset):
    space, points = SPACES[name](np.random.default_rng(1), 7), POINTS + offset
    options = {"p": space["p"]} if "p" in space else {}
    theirs = points - offset if name == "correlation" else points  # which SciPy would blur
    expected = distance.cdist(
        theirs[:9],
        theirs[9:],
        space.get("metric", "minkowski"),
        **options,
        **space.get("metric_params", {}),
    )
    rtol = 1e-10 if name in ("mahalanobis", "singular") else 1e-13
    np.testing.assert_allclose(table_by(cdist, points[:9], points[9:], space), expected, rtol)


def test_inner_products_and_gaps():
    np.testing.assert_allclose(cdist(POINTS, POINTS, "inner_product"), -POINTS @ POINTS.T, 0, 1e-14)
    gappy = np.where(RNG.random(POINTS.shape) < 0.5, np.nan, POINTS)
    expected = nan_euclidean_distances(gappy[:9], gappy[9:])
    assert np.isnan(expected).any()
    np.testing.assert_allclose(cdist(gappy[:9], gappy[9:], "nan_euclidean"), expected, 0, 1e-10)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_haversine_in_degrees_and_kilometres(algorithm):
    places = RNG.uniform(-1, 1, (150, 2)).astype("float32") * [90, 180]
    table = cdist(places, places, "haversine", **EARTH)
    np.testing.assert_allclose(table, 6371.0088 * haversine_distances(np.radians(places)), 1e-11)
    space = {"metric": "haversine", "metric_params": EARTH}
    index = Index(places, algorithm=algorithm, **space)
    assert [each.tolist() for each in index.knn(k=3)] == [*reference.knn(places, k=3, **space)]
    for r in 0, table[0, 1], 1500, 30_000:
        np.testing.assert_array_equal(index.count(places, r), (table <= r).sum(axis=1))
    with pytest.raises(ValueError, match=r"latitude beyond ±90 .* row 0, column 0"):
        index.knn([91, 0])


def test_special_values():
    assert cdist([[0.1, 0.1, 0.1]], [[0.1, 0.1, 0.1], [1, 2, 4]], "correlation").tolist() == [
        [1, 1]
    ]
    assert cdist([[0, 0]], [[0, 0], [0, 3]], "braycurtis").tolist() == [[0, 1]]
    assert math.copysign(1, cdist([[0, 1]], [[1, 0]], "inner_product")[0, 0]) == 1
    found = knnfast.knn([[np.nan, 1], [2, np.nan]], [2, np.nan], 2, metric="nan_euclidean")
    assert found.indices.tolist() == [1, MISSING]
    with pytest.raises(OverflowError):
        knnfast.knn([[1e200, -1e200], [0, 1]], [1e200, 1e200], metric="inner_product")
    with pytest.raises(ValueError, match="an infinite value in row 1"):
        Index([[np.nan], [np.inf]], "nan_euclidean")
    with pytest.raises(ValueError, match=r"limit of ±1e\+290 in row 0"):
        cdist([[1e308]], [[-1e308]], "canberra")


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("minkowski", {"w": [1, 2, 3]}, r"w must have shape \(2,\)"),
        ("euclidean", {"w": [1, -2]}, "w must not be negative, but entry 1 is -2"),
        ("manhattan", {"w": [np.nan, 1]}, "w must be finite"),
        ("manhattan", {"w": [1e-200, 1]}, "w must be 0, or between"),
        ("seuclidean", {"V": [1, 0]}, "V must be above 0"),
        ("seuclidean", {}, "needs the parameter V"),
        ("mahalanobis", {}, "needs the parameter VI"),
        ("mahalanobis", {"VI": [1, 1]}, r"VI must have shape \(2, 2\)"),
        ("mahalanobis", {"VI": [[1, 2], [2, 1]]}, "VI must be positive semi-definite"),
        ("mahalanobis", {"VI": [[0, 1], [1, 0]]}, "VI must be positive semi-definite"),
        ("mahalanobis", {"VI": [[1, 0], [0, -1e-3]]}, "VI must be positive semi-definite"),
        ("mahalanobis", {"VI": [[1e20, 0], [0, -1]]}, "VI must be positive semi-definite"),
        ("haversine", {"radius": 0}, "radius must be between"),
        ("haversine", {"degrees": "yes"}, "degrees must be True or False"),
        ("cosine", {"w": [1, 1]}, "no parameter 'w'; it has none"),
    ],
)
def test_bad_parameters(metric, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Index([[0, 1]], metric, metric_params=params)
    with pytest.raises((ValueError, TypeError), match=message):
        cdist([[0, 1]], [[1, 0]], metric, **params)


def test_combinations_that_make_no_sense():
    with pytest.raises(ValueError, match="not with weights"):
        Index([[0]], boxsize=1, metric_params={"w": [2]})
    with pytest.raises(ValueError, match="'kd_tree' does not serve metric='inner_product'"):
        Index([[0]], "inner_product", algorithm="kd_tree")
    with pytest.raises(ValueError, match="r must not be negative"):
        Index([[0]], "canberra").count([0], -1)


def test_columns_in_very_different_units_and_columns_that_depend_on_others():
    scaled = POINTS * 10.0 ** np.arange(-9, 12, 3)
    expected = cdist(POINTS, POINTS, "mahalanobis", VI=np.linalg.inv(np.cov(POINTS.T)))
    found = cdist(scaled, scaled, "mahalanobis", VI=np.linalg.inv(np.cov(scaled.T)))
    np.testing.assert_allclose(found, expected, 1e-9)
    wider = np.column_stack([np.ones(60), POINTS[:, :2].sum(axis=1), POINTS])
    found = cdist(wider, wider, "mahalanobis", VI=np.linalg.pinv(np.cov(wider.T), 1e-10))
    np.testing.assert_allclose(found, expected, 1e-9)


def test_parameters_are_copied_and_matched_by_name():
    frame = pd.DataFrame(POINTS[:, :3] * [1, 5, 9], columns=["a", "b", "c"])
    for metric, name, value in ("seuclidean", "V", frame.var()), ("mahalanobis", "VI", frame.cov()):
        shuffled = value.iloc[(slice(None, None, -1),) * value.ndim]
        index = Index(frame, metric, metric_params={name: shuffled})
        np.testing.assert_array_equal(index.metric_params[name], value)
        assert not index.metric_params[name].flags.writeable
        np.testing.assert_array_equal(
            cdist(frame, frame, metric, **{name: shuffled}),
            cdist(frame, frame, metric, **{name: value}),
        )


@pytest.mark.parametrize("name", SPACES)
def test_tables_of_any_shape_and_with_a_bad_value_anywhere(name):
    space, points = SPACES[name](RNG, 3), RNG.random((300, 3))
    table = table_by(cdist, points, points[:40], space)
    np.testing.assert_array_equal(table_by(cdist, points, points[:3], space), table[:, :3])
    np.testing.assert_array_equal(table_by(cdist, points[:40], points, space), table.T)
    for rows in 5, 300:
        bad = points[:rows].copy()
        bad[-1, 2] = np.inf if name == "nan_euclidean" else np.nan
        for a, b in (bad, points[:2]), (points[:40], bad):
            with pytest.raises(ValueError, match=f"in row {rows - 1}, column 2"):
                table_by(cdist, a, b, space)


def test_a_parameter_that_is_changed_in_place_is_read_again():
    w, a, b = np.array([1.0]), np.zeros((1, 1)), np.ones((1, 1))
    assert cdist(a, b, w=w).item() == 1
    w[0] = 9
    assert cdist(a, b, w=w).item() == 3
