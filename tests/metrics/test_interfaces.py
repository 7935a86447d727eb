"""Each metric gives one answer through every interface."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn import neighbors as theirs

import knnfast
import knnfast.dask
from knnfast import Index, neighbors
from tests.metrics.spaces import SPACES, points_for, table_by

NAMES = [name for name in SPACES if "p=" not in name or name.endswith("=3")]


@pytest.fixture(params=NAMES)
def case(request):
    rng = np.random.default_rng(0)
    space = SPACES[request.param](rng, 12)
    points = points_for(space, "uniform", rng, (1150, 12))
    data, queries = points[:1100], points[1100:]
    return space, data, queries, table_by(knnfast.cdist, queries, data, space)


def assert_nearest(found, table):
    np.testing.assert_equal(tuple(found), tuple(knnfast.select_k(table, 4)))


def test_updates_and_storing(case, tmp_path):
    space, data, queries, table = case
    index = Index(data[:0], **space)
    assert not index.count(queries, 1).any()
    for batch in np.split(data, [900, 1080]):
        index.add(batch)
        index.knn(queries[0])
    index.remove(np.arange(0, 1100, 3))
    table[:, ::3] = np.nan
    index.save(path := tmp_path / "index.npz")
    with np.load(path) as arrays:
        assert arrays["knnfast_format"] == 2
    r = np.nanquantile(table, 0.01)
    for each in index, knnfast.load(path), pickle.loads(pickle.dumps(index)):
        assert_nearest(each.knn(queries[:3], 4), table[:3])
        within = np.concatenate([np.sort(line[line <= r]) for line in table[:3]])
        np.testing.assert_array_equal(each.radius(queries[:3], r).distances, within)
        assert_nearest(each.knn(queries, 4), table)
        np.testing.assert_equal(each.metric_params, space.get("metric_params", {}))


def test_dask_and_learning(case):
    space, data, queries, table = case
    lazy = knnfast.dask.knn(da.from_array(data, (600, 12)), queries, 4, **space)
    assert_nearest(dask.compute(*lazy, scheduler="sync"), table)
    rows = knnfast.classify(data, np.arange(len(data)), queries, 1, **space)
    np.testing.assert_array_equal(rows, np.nanargmin(table, axis=1))


def test_estimators(case):
    space, data, queries, table = case
    model = neighbors.NearestNeighbors(n_neighbors=4, **space).fit(data)
    assert model.backend_ == "knnfast"
    assert_nearest(pickle.loads(pickle.dumps(model)).kneighbors(queries), table)
    r = np.nanquantile(table, 0.01)
    graph = model.radius_neighbors_graph(queries, [r])
    np.testing.assert_array_equal(graph.toarray(), table <= r)
    assert neighbors.kneighbors_graph(data[:20], 2, **space).nnz == 40


@pytest.mark.parametrize("name", ["weighted p=3", "seuclidean", "mahalanobis", "canberra"])
def test_trees_and_density_agree_with_scikit_learn(name):
    rng = np.random.default_rng(0)
    space, data = SPACES[name](rng, 4), rng.random((300, 4))
    options = space.pop("metric_params", {}) | space
    ours, original = neighbors.BallTree(data, **options), theirs.BallTree(data, **options)
    assert ours.backend_ == "knnfast"
    np.testing.assert_allclose(ours.query(data, 3), original.query(data, 3), 1e-10)
    np.testing.assert_allclose(ours.kernel_density(data, 0.5), original.kernel_density(data, 0.5))


def test_a_tree_takes_the_covariance_itself():
    tree = neighbors.BallTree([[0, 0]], metric="mahalanobis", V=np.diag([4, 16]))
    assert tree.query([[6, 16]])[0].item() == 5


def test_backend_tells_who_searches():
    assert not hasattr(neighbors.NearestNeighbors(), "backend_")
    for metric in "precomputed", lambda a, b: 0:
        assert neighbors.NearestNeighbors(metric=metric).fit([[0]]).backend_ == "sklearn"


def test_estimators_list_rows_with_no_column_in_common_last():
    data = np.array([[np.nan, 1], [0, np.nan], [np.nan, 2], [3, np.nan]])
    model = neighbors.KNeighborsRegressor(2, metric="nan_euclidean", weights="distance")
    distances, rows = model.fit(data, [10, 20, 30, 40]).kneighbors()
    assert rows.tolist() == [[2, 1], [3, 0], [0, 1], [1, 0]]
    assert np.isnan(distances).tolist() == [[False, True]] * 4
    assert model.predict(None).tolist() == [30, 40, 10, 20]
    with pytest.raises(ValueError, match="row 0 of X has no column in common"):
        model.predict([[np.nan, np.nan]])


def test_estimators_refuse_to_invert_negative_distances():
    classifier = neighbors.KNeighborsClassifier(1, metric="inner_product", weights="distance")
    for model in classifier, neighbors.LocalOutlierFactor(metric="inner_product"):
        with pytest.raises(ValueError, match="has negative distances"):
            model.fit([[0], [1]], [0, 1])
