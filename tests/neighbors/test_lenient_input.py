"""Masks, times, negative radii, sparse frames and the edges of the globe."""

import pickle

import numpy as np
import pandas as pd
import pytest

from knnfast import neighbors
from tests.neighbors.test_estimators import DATA, ESTIMATORS, LABELS, METHODS, PREDICTORS
from tests.spatial.test_lenient_input import DAYS, NANOSECONDS, forms

MASKED = np.ma.masked_equal(DATA, DATA[1, 0])
own_and_parents = pytest.mark.parametrize("metric", ["euclidean", "canberra"])


@own_and_parents
@pytest.mark.parametrize("masked", [MASKED, list(MASKED)], ids=["array", "rows"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_refuse_masked_points(name, masked, metric):
    options = {"novelty": True} if name == "LocalOutlierFactor" else {}
    model = getattr(neighbors, name)(metric=metric, **options)
    with pytest.raises(ValueError, match="X has a masked value in row 1, column 0"):
        model.fit(masked, LABELS)
    model.fit(np.ma.array(DATA), LABELS)
    for method in [*METHODS, "radius_neighbors", "kneighbors_graph", "score_samples"]:
        if hasattr(model, method):
            with pytest.raises(ValueError, match="X has a masked value in row 1, column 0"):
                getattr(model, method)(masked)


@own_and_parents
@pytest.mark.parametrize("name", PREDICTORS)
def test_estimators_refuse_masked_targets(name, metric):
    with pytest.raises(ValueError, match="y has a masked value in row 1"):
        getattr(neighbors, name)(metric=metric).fit(
            DATA, np.ma.array(LABELS, mask=MASKED.mask[:, 0])
        )


@own_and_parents
def test_trees_refuse_masked_points(metric):
    with pytest.raises(ValueError, match="masked value in row 1"):
        neighbors.BallTree(MASKED, metric=metric)
    with pytest.raises(ValueError, match="masked value in row 1"):
        neighbors.BallTree(DATA, metric=metric).query(MASKED)


@forms
@pytest.mark.parametrize(
    "search_in",
    [
        lambda data: neighbors.KDTree(data).query,
        lambda data: neighbors.NearestNeighbors(n_neighbors=1).fit(data).kneighbors,
    ],
    ids=["tree", "estimator"],
)
def test_nanoseconds_are_rounded_unless_that_merges_them(form, search_in):
    distances, rows = search_in(form(NANOSECONDS))(form(NANOSECONDS + 400 * 10**6 + 1))
    assert rows.tolist() == [[0], [1], [2]]
    assert distances == pytest.approx(4e8, abs=256)
    with pytest.raises(ValueError, match="rows 0 and 1 of column 0 that float64 cannot tell apart"):
        search_in(form(NANOSECONDS[0] + [[0], [1]]))


@own_and_parents
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_times_are_counted_in_the_unit_of_the_fit(metric, unit):
    times = pd.DataFrame({"t": DAYS.ravel().astype("M8[ms]")})
    model = neighbors.KNeighborsRegressor(1, metric=metric).fit(times, [1, 2, 3])
    later = (times + pd.Timedelta(hours=6)).astype(f"M8[{unit}]")
    assert pickle.loads(pickle.dumps(model)).predict(later).tolist() == [1, 2, 3]
    assert times["t"].dtype == "M8[ms]"
    on_a_tree = neighbors.NearestNeighbors(n_neighbors=1).fit(
        neighbors.BallTree(DAYS, metric=metric)
    )
    assert on_a_tree.kneighbors(later.to_numpy())[1].tolist() == [[0], [1], [2]]


def test_times_in_a_polars_frame():
    polars = pytest.importorskip("polars")
    data, queries = (polars.DataFrame({"t": DAYS[:, 0].astype(f"M8[{u}]")}) for u in ("ms", "ns"))
    model = neighbors.NearestNeighbors(n_neighbors=1).fit(data)
    for search in model.kneighbors, neighbors.KDTree(data).query:
        assert [part.tolist() for part in search(queries)] == [[[0]] * 3, [[0], [1], [2]]]


def test_a_radius_may_be_a_span_of_time():
    spans = np.array([95, 96], "m8[h]")
    assert neighbors.KDTree(DAYS).query_radius(DAYS[:2], spans, count_only=True).tolist() == [1, 3]
    rows = neighbors.NearestNeighbors().fit(DAYS).radius_neighbors(DAYS[:1], spans[1])[1]
    assert rows[0].tolist() == [0, 1]


def test_a_radius_just_below_zero_counts_nothing():
    data = np.array([[0.0], [0], [1], [3]])
    tree, radii = neighbors.KDTree(data, metric="chebyshev"), np.array([0, 0, 1, 2]) - 1e-15
    assert tree.query_radius(data, radii, count_only=True).tolist() == [0, 0, 1, 1]
    assert list(map(list, tree.query_radius(data, radii))) == [[], [], [2], [3]]


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "l1", "cosine", "haversine"])
def test_a_negative_radius_finds_nothing(metric):
    model = neighbors.NearestNeighbors(metric=metric).fit(DATA.repeat(2, axis=0))
    for queries in None, DATA:
        assert not any(map(len, model.radius_neighbors(queries, -5e-324)[1]))
        assert model.radius_neighbors_graph(queries, -1).nnz == 0
    rows = model.radius_neighbors(DATA[:2], [-1, 0], sort_results=True)[1]
    assert list(map(list, rows)) == [[], [2, 3]]


def test_a_frame_of_sparse_columns():
    frame = pd.get_dummies(pd.Series(list("abcabc")), sparse=True, dtype=float)
    for data in frame, frame.sparse.to_dense():
        model = neighbors.KNeighborsClassifier(1).fit(data, [0, 1, 2] * 2)
        assert model.predict(frame).tolist() == [0, 1, 2] * 2
    assert neighbors.KDTree(frame).query(frame)[1].ravel().tolist() == [0, 1, 2] * 2


@pytest.mark.parametrize(
    ("places", "query", "row"),
    [
        (np.radians([[0, 0], [np.arange(-90, 90.1, 0.2)[-1], 0]]), [89.97, 0], 1),
        (np.radians(np.float32([[10, 10], [-90, 0]])).astype(float), [-86, 0], 1),
        (np.radians([[10, 25], [10, 380]]), [10, 21], 1),
        (np.radians([[10, 170], [10, 540]]), [10, -540], 1),
    ],
    ids=["summed pole", "float32 pole", "380 degrees", "540 degrees"],
)
def test_places_at_the_edge_of_the_globe(places, query, row):
    tree = pickle.loads(pickle.dumps(neighbors.BallTree(places, metric="haversine")))
    model = neighbors.NearestNeighbors(n_neighbors=1, metric="haversine").fit(places)
    for search in tree.query, model.kneighbors:
        assert search(np.radians([query]))[1].tolist() == [[row]]
        assert search(places)[0].tolist() == [[0], [0]]
