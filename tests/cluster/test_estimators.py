"""The drop-ins beside scikit-learn's estimators."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import cluster as theirs
from sklearn.cluster._hdbscan._tree import tree_to_labels

import knnfast
from knnfast.cluster import DBSCAN, HDBSCAN
from tests.cluster.test_graphs import blobs

METRICS = [
    {},
    {"metric": "manhattan"},
    {"metric": "cosine"},
    {"metric": "haversine"},
    {"metric": "canberra"},
    {"metric": "seuclidean", "metric_params": {"V": np.array([0.5, 2])}},
    {"metric": "minkowski", "metric_params": {"p": 3}},
]


def scattered(rows, dims=2):
    """No two distances are equal."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(-1, 1, (5, dims))
    return centres[rng.integers(0, 5, rows)] + 0.1 * rng.normal(size=(rows, dims))


@pytest.mark.parametrize("options", METRICS)
@pytest.mark.parametrize("weight", [None, 0.1, 0.7])
def test_dbscan_has_the_same_labels(options, weight):
    X, eps = scattered(600), 2e-4 if options.get("metric") == "cosine" else 0.07
    weights, least = (None, 9) if weight is None else (np.full(600, weight), round(10 * weight))
    ours, expected = (
        kind(eps, min_samples=least, **options).fit(X, sample_weight=weights)
        for kind in (DBSCAN, theirs.DBSCAN)
    )
    assert ours.backend_ == "knnfast"
    assert 0 < len(ours.core_sample_indices_) < len(X)
    for name in "labels_", "core_sample_indices_", "components_":
        np.testing.assert_array_equal(getattr(ours, name), getattr(expected, name))


@pytest.mark.parametrize("options", [*METRICS, {"alpha": 0.7}, {"alpha": 2, "algorithm": "brute"}])
def test_hdbscan_has_the_same_lengths(options):
    ours, expected = (
        kind(12, copy=True, **options).fit(scattered(300))._single_linkage_tree_["value"]
        for kind in (HDBSCAN, theirs.HDBSCAN)
    )
    np.testing.assert_allclose(ours, expected, rtol=1e-7)


@pytest.mark.parametrize("dims", [2, 12, 30])
def test_hdbscan_without_ties_has_the_same_hierarchy(dims):
    ours, expected = (
        kind(8, min_samples=1, copy=True).fit(scattered(400, dims))
        for kind in (HDBSCAN, theirs.HDBSCAN)
    )
    for name in "left_node", "right_node", "cluster_size":
        assert (ours._single_linkage_tree_[name] == expected._single_linkage_tree_[name]).all()
    assert (ours.labels_ == expected.labels_).all()


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize(("least", "most"), [(2, None), (5, 30), (20, None), (20, 1), (700, None)])
@pytest.mark.parametrize("X", [blobs(900, 2), blobs(900, 2).round(1), np.ones((900, 1))])
def test_clusters_are_chosen_as_scikit_learn_would(X, least, most, method):
    model = HDBSCAN(least, 4, max_cluster_size=most, cluster_selection_method=method, copy=True)
    model.fit(X)
    expected = tree_to_labels(model._single_linkage_tree_, least, method, False, 0, most)
    np.testing.assert_equal((model.labels_, model.probabilities_), expected)


@pytest.mark.parametrize("model", [DBSCAN(0.1), HDBSCAN(copy=True)])
def test_a_precomputed_table_goes_to_scikit_learn(model):
    X = scattered(80)
    assert pickle.loads(pickle.dumps(model.fit(X))).backend_ == "knnfast"
    assert model.set_params(metric="precomputed").fit(knnfast.cdist(X, X)).backend_ == "sklearn"


@pytest.mark.parametrize("model", [DBSCAN(0.1), HDBSCAN(copy=True)])
def test_sparse_input_has_the_labels_of_dense(model):
    X = scattered(200, 4).clip(0)
    expected = model.fit_predict(X)
    assert (model.fit_predict(csr_array(X)) == expected).all()
    assert model.backend_ == "knnfast"


def test_variances_are_estimated_by_scikit_learn():
    model = HDBSCAN(metric="seuclidean", algorithm="brute", copy=True)
    assert model.fit(scattered(40)).backend_ == "sklearn"


@pytest.mark.parametrize("model", [DBSCAN(), HDBSCAN(copy=True)])
def test_masked_values_are_refused(model):
    with pytest.raises(ValueError, match="masked"):
        model.fit(np.ma.masked_less(scattered(20), 0))


@pytest.mark.parametrize(("name", "options"), [("DBSCAN", {}), ("HDBSCAN", {"copy": True})])
def test_the_patch_reaches_them(name, options):
    with knnfast.patch():
        kind = getattr(theirs, name)
        assert kind(**options).fit(scattered(30)).backend_ == "knnfast"
        assert kind(**options, metric="haversine").fit(90 * scattered(30)).backend_ == "sklearn"


@pytest.mark.parametrize("dtype", ["datetime64[D]", "timedelta64[ns]"])
def test_dbscan_counts_times_in_their_unit(dtype):
    times = np.array([[0], [1], [5], [8], [9]]).astype(dtype)
    model = DBSCAN(eps=1, min_samples=2).fit(times)
    assert model.labels_.tolist() == [0, 0, -1, 1, 1]
    assert model.components_.dtype == dtype
