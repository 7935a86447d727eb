import inspect
import io
import pickle
import subprocess
import sys
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as theirs
from sklearn.cluster import DBSCAN
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import _base
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from knnfast import neighbors as ours
from knnfast import reference

rng = np.random.default_rng(0)
DATA, QUERIES = rng.random((120, 2)), rng.random((15, 2))
LABELS = rng.integers(0, 3, len(DATA))

PREDICTORS = [name for name in ours.__all__ if name.endswith(("Classifier", "Regressor"))]
FITTED = [name for name in ours.__all__ if hasattr(getattr(ours, name), "fit")]
ESTIMATORS = [name for name in FITTED if name != "KernelDensity"]  # those that find neighbours
METHODS = ["predict", "predict_proba", "transform", "kneighbors", "radius_neighbors_graph"]
METRICS = [
    *({"metric": name} for name in ["euclidean", "l2", "manhattan", "cityblock", "l1"]),
    *({"metric": name} for name in ["chebyshev", "sqeuclidean", "cosine", "haversine"]),
    *({"p": p} for p in [1, 1.5, 2, 3, np.inf]),
]


def answers(model, queries=QUERIES):
    """What each of a fitted model's methods gives, as dense arrays."""
    found = [getattr(model, name)(queries) for name in METHODS if hasattr(model, name)]
    return [result.toarray() if sparse.issparse(result) else result for result in found]


def assert_same_answers(found, expected):
    for ours_, theirs_ in zip(found, expected, strict=True):
        assert_allclose(ours_, theirs_, atol=1e-9)


def forbid_the_parents_search(patch):
    def refuse(*args, **kwargs):
        pytest.fail("scikit-learn's search was reached")

    patch.setattr(_base.NeighborsBase, "_fit", refuse)
    patch.setattr(_base.KNeighborsMixin, "kneighbors", refuse)
    patch.setattr(_base.RadiusNeighborsMixin, "radius_neighbors", refuse)
    for name in PREDICTORS:  # which have searches of their own
        patch.setattr(getattr(theirs, name), "predict", refuse)
        if name.endswith("Classifier"):
            patch.setattr(getattr(theirs, name), "predict_proba", refuse)


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures_and_types_are_scikit_learns(name):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    mine, original = getattr(ours, name), getattr(theirs, name)
    if name in FITTED:
        assert issubclass(mine, original)
        for method in ["__init__", "fit", "radius_neighbors", *METHODS]:
            if hasattr(original, method):
                assert parameters(getattr(mine, method)) == parameters(getattr(original, method))
    elif name.endswith("graph"):
        assert parameters(mine) == parameters(original)
    else:
        assert mine.valid_metrics == original.valid_metrics


@pytest.mark.parametrize("metric", METRICS, ids=str)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_dense_input_gets_the_same_answers_without_the_parents_search(name, metric, monkeypatch):
    original = getattr(theirs, name)(**metric).fit(DATA, LABELS)
    expected = answers(original)
    forbid_the_parents_search(monkeypatch)
    model = getattr(ours, name)(**metric).fit(DATA, LABELS)
    assert_same_answers(answers(model), expected)
    assert model.effective_metric_ == original.effective_metric_
    assert model.effective_metric_params_ == original.effective_metric_params_


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
@pytest.mark.parametrize("n_jobs", [None, -2, 2])
def test_ties_have_one_answer_whichever_algorithm_is_named(algorithm, n_jobs, monkeypatch):
    forbid_the_parents_search(monkeypatch)
    data = np.random.default_rng(0).integers(0, 2, (120, 6))
    model = ours.KNeighborsClassifier(4, algorithm=algorithm, n_jobs=n_jobs).fit(data, LABELS)
    assert model.predict(data[:20]).tolist() == reference.classify(data, LABELS, data[:20], 4)


def test_p_in_metric_params(monkeypatch):
    forbid_the_parents_search(monkeypatch)
    model = ours.NearestNeighbors(p=None, metric_params={"p": 4}).fit(DATA)
    assert model.kneighbors(QUERIES)[0].tolist() == reference.knn(DATA, QUERIES, 5, p=4)[0]


def test_an_offset_column_does_not_cancel():
    points = np.random.default_rng(0).random((220, 16))
    points[:, 0] = 1.7e9 + points[:, 0] * 86400
    distances, rows = ours.NearestNeighbors().fit(points[20:]).kneighbors(points[:20])
    assert (distances.tolist(), rows.tolist()) == reference.knn(points[20:], points[:20], 5)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("labels", [LABELS, np.column_stack([LABELS, LABELS[::-1]])])
@pytest.mark.parametrize("name", PREDICTORS)
def test_weights_and_several_outputs(name, labels, weights):
    mine, original = (getattr(m, name)(weights=weights).fit(DATA, labels) for m in (ours, theirs))
    for queries in (QUERIES, DATA[:3], None):
        assert_same_answers(answers(mine, queries), answers(original, queries))


@pytest.mark.parametrize("name", PREDICTORS)
@pytest.mark.parametrize(
    ("options", "data", "queries"),
    [
        ({}, sparse.csr_array(DATA), QUERIES),
        ({}, DATA, sparse.csr_array(QUERIES)),
        ({"metric": "canberra", "weights": "distance"}, DATA, QUERIES),
        ({"metric_params": {"w": np.array([1, 0.5])}}, DATA, QUERIES),
        (
            {"metric": "precomputed"},
            abs(DATA[:, :1] - DATA[:, 0]),
            abs(QUERIES[:, :1] - DATA[:, 0]),
        ),
    ],
    ids=["sparse", "sparse queries", "canberra", "weighted", "precomputed"],
)
def test_the_rest_goes_to_the_parent(name, options, data, queries):
    mine, original = (
        getattr(module, name)(algorithm="brute", **options).fit(data, LABELS)
        for module in (ours, theirs)
    )
    assert_same_answers(answers(mine, queries), answers(original, queries))


def test_negative_weights_count_against_a_class():
    model = ours.KNeighborsClassifier(3, weights=lambda distances: [[3, 2, -2]])
    assert model.fit([[0], [1], [2]], ["a", "b", "a"]).predict([[0]]).tolist() == ["b"]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_outlier_scores_have_scikit_learns_precision(dtype):
    data = (DATA * 255).astype(dtype)
    mine, original = (m.LocalOutlierFactor().fit(data) for m in (ours, theirs))
    assert mine.negative_outlier_factor_.dtype == original.negative_outlier_factor_.dtype


@pytest.mark.parametrize("last", [bool, "int8", "Int64", pd.SparseDtype(float), object])
def test_frames_of_mixed_columns(last):
    frame = pd.DataFrame(DATA, columns=["x", "y"]).assign(z=pd.Series(LABELS % 2).astype(last))
    with warnings.catch_warnings(action="ignore"):  # that a sparse column is made dense
        mine, original = (m.KNeighborsRegressor().fit(frame, frame["x"]) for m in (ours, theirs))
        assert_same_answers(answers(mine, frame), answers(original, frame))


def test_n_jobs_limits_the_build_and_the_vote(monkeypatch):
    monkeypatch.setenv("KNNFAST_NUM_THREADS", "4")
    monkeypatch.setattr("knnfast._base.threads.start_elsewhere", lambda *_: pytest.fail("a thread"))
    data = np.random.default_rng(0).random((200_000, 2))
    predicted = ours.KNeighborsRegressor(1, n_jobs=1).fit(data, data[:, 0]).predict(data)
    assert_array_equal(predicted, data[:, 0])


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_classes_cut_short_after_the_fit_are_an_error(method):
    model = ours.KNeighborsClassifier().fit(DATA, LABELS)
    model.classes_ = model.classes_[:1]
    with pytest.raises(IndexError, match="fit again"):
        getattr(model, method)(QUERIES)


def test_a_refit_forgets_the_previous_data():
    model = ours.NearestNeighbors(n_neighbors=1)
    for form in (np.array, sparse.csr_array, np.array, np.array):
        data = rng.random((9, 2))
        for queries in (data, sparse.csr_array(data)):
            assert_array_equal(model.fit(form(data)).kneighbors(queries)[1].ravel(), np.arange(9))


def test_the_self_search_takes_the_lowest_other_duplicates():
    rows = ours.NearestNeighbors(n_neighbors=2).fit([[7]] * 5 + [[8]]).kneighbors()[1]
    assert rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1], [0, 1]]
    graph = ours.kneighbors_graph([[7, 1], [7, 2]] * 3, 1)
    assert graph.indices.tolist() == [2, 3, 0, 1, 0, 1]


def test_a_zero_query_changes_no_other_answer(monkeypatch):
    forbid_the_parents_search(monkeypatch)
    data = np.float32([[1, 0, 0], [1, 1e-4, 0], [1, 2e-4, 0]])
    model = ours.NearestNeighbors(n_neighbors=2, metric="cosine").fit(data)
    distances, rows = model.kneighbors(np.float32([data[2], [0, 0, 0]]))
    assert rows.tolist() == [[2, 1], [0, 1]]
    assert distances.tolist() == [model.kneighbors(data[2:])[0][0].tolist(), [1, 1]]


def test_a_zero_row_is_at_cosine_distance_one_from_everything(monkeypatch):
    forbid_the_parents_search(monkeypatch)
    model = ours.NearestNeighbors(n_neighbors=3, metric="cosine").fit([[-1, 0], [0, 0], [2, 0]])
    distances, rows = model.kneighbors([[1, 0], [0, 0]])
    assert (distances.tolist(), rows.tolist()) == ([[0, 1, 2], [1, 1, 1]], [[2, 1, 0], [0, 1, 2]])
    for radius, expected in [(1, [[1, 2], [0, 1, 2]]), (0.99, [[2], []])]:
        found = model.radius_neighbors([[1, 0], [0, 0]], radius, return_distance=False)
        assert list(map(list, found)) == expected


def test_no_neighbour_in_range_is_nan_for_integer_targets():
    model = ours.RadiusNeighborsRegressor().fit([[0], [1]], [3, 4])
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(model.predict([[9], [0], [9]]), [np.nan, 3.5, np.nan])
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(model.predict([[9]]), [np.nan])


def test_the_edge_of_a_radius_is_inside():
    model = ours.NearestNeighbors(n_neighbors=1).fit(DATA)
    distances, rows = model.kneighbors(QUERIES)
    found = model.radius_neighbors(QUERIES, distances[:, 0], return_distance=False)
    assert [hits.tolist() for hits in found] == rows.tolist()


def test_changing_the_callers_arrays_changes_nothing():
    data, targets = DATA.copy(), LABELS.astype(float)
    model = ours.KNeighborsRegressor().fit(data, targets)
    expected = model.predict(QUERIES)
    data[:], targets[:] = 0, 0
    assert_array_equal(model.predict(QUERIES), expected)
    assert_array_equal(model.predict(sparse.csr_array(QUERIES)), expected)


def test_a_subclass_that_overrides_the_search_is_obeyed():
    class FirstRowOnly(ours.RadiusNeighborsRegressor):
        def radius_neighbors(self, X):
            return [np.ones(1)] * len(X), [np.zeros(1, int)] * len(X)

    assert FirstRowOnly().fit([[0], [1]], [3, 4]).predict([[1]]).tolist() == [3]


def test_degrees_are_refused_under_haversine():
    with pytest.raises(ValueError, match="radians"):
        ours.NearestNeighbors(metric="haversine").fit([[51.5, -0.1], [48.9, 2.4]])


def test_data_frames():
    data, queries = (pd.DataFrame(points, columns=["x", "y"]) for points in (DATA, QUERIES))
    labels = pd.Series(LABELS).map({0: "no", 1: "yes", 2: "maybe"})
    model = ours.KNeighborsClassifier().fit(data, labels)
    original = theirs.KNeighborsClassifier().fit(data, labels)
    assert_array_equal(model.predict(queries), original.predict(queries), strict=True)
    with pytest.raises(ValueError, match="same order"):
        model.predict(queries[["y", "x"]])
    with pytest.raises(ValueError, match="contains NaN"):
        model.predict(queries.shift())
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(QUERIES)


def test_a_parallel_grid_search_over_a_pipeline():
    def scores(module, n_jobs):
        pipeline = make_pipeline(StandardScaler(), module.KNeighborsClassifier())
        grid = {"kneighborsclassifier__n_neighbors": [1, 4]}
        search = GridSearchCV(pipeline, grid, n_jobs=n_jobs, error_score="raise")
        return search.fit(DATA, LABELS).cv_results_["mean_test_score"]

    assert_array_equal(scores(ours, 2), scores(theirs, 1))


@pytest.mark.parametrize(
    ("bagging", "name"),
    [(BaggingClassifier, "KNeighborsClassifier"), (BaggingRegressor, "KNeighborsRegressor")],
)
def test_bagging_resamples(bagging, name):
    mine, original = (
        bagging(getattr(module, name)(), random_state=0).fit(DATA, LABELS)
        for module in (ours, theirs)
    )
    assert_same_answers(answers(mine), answers(original))


@pytest.mark.parametrize(
    ("name", "options", "method"),
    [
        ("RadiusNeighborsTransformer", {"radius": 0.1}, DBSCAN(0.1, metric="precomputed")),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 10},
            Isomap(n_neighbors=10, metric="precomputed", eigen_solver="dense"),
        ),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 10},
            TSNE(perplexity=3, metric="precomputed", init="random", max_iter=250, random_state=0),
        ),
    ],
)
def test_graphs_feed_other_estimators(name, options, method):
    def result(module):
        graph = getattr(module, name)(**options).fit_transform(DATA)
        return (method.fit_predict if isinstance(method, DBSCAN) else method.fit_transform)(graph)

    assert_allclose(result(ours), result(theirs), atol=1e-6)


class RecordingUnpickler(pickle.Unpickler):
    def __init__(self, pickled):
        super().__init__(io.BytesIO(pickled))
        self.modules = set()

    def find_class(self, module, name):
        self.modules.add(module)
        return super().find_class(module, name)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_stored_estimators_name_only_their_class_and_the_index(name, tmp_path, monkeypatch):
    forbid_the_parents_search(monkeypatch)
    model = getattr(ours, name)(p=3).fit(DATA, LABELS)
    unpickler = RecordingUnpickler(pickle.dumps(model))
    joblib.dump(model, tmp_path / "model")
    for restored in (unpickler.load(), joblib.load(tmp_path / "model", mmap_mode="r")):
        assert type(restored) is type(model)
        assert_same_answers(answers(restored), answers(model))
    not_numpy = {module for module in unpickler.modules if not module.startswith("numpy")}
    assert not_numpy == {"knnfast._index", "knnfast.neighbors"}


def test_other_names_are_scikit_learns():
    assert ours.NearestCentroid is theirs.NearestCentroid
    assert not hasattr(ours, "NoSuchEstimator")


def test_scikit_learn_is_optional():
    code = "import sys; sys.modules['sklearn'] = None; import knnfast; print(knnfast.classify)"
    run = subprocess.run(
        [sys.executable, "-c", f"{code}; import knnfast.neighbors"], capture_output=True, text=True
    )
    assert "classify" in run.stdout
    assert "knnfast[sklearn]" in run.stderr


@pytest.mark.parametrize("labels", [[b"a", b"a", b"b", b"b"], [b"a", b"b", b"c", b"d"]])
def test_labels_may_be_bytes(labels):
    line = [[0], [1], [2], [3]]
    assert ours.KNeighborsClassifier(1).fit(line, np.array(labels)).predict(line).tolist() == labels


def test_an_array_of_one_radius_serves_every_query():
    model = ours.NearestNeighbors().fit([[0], [1], [5]])
    rows = model.radius_neighbors([[0], [5]], np.array([1.0]), return_distance=False)
    assert [each.tolist() for each in rows] == [[0, 1], [2]]


@pytest.mark.parametrize("module", [theirs, ours])
def test_a_missing_text_label_is_no_class(module):
    with pytest.raises(TypeError):
        module.KNeighborsClassifier(1).fit([[0], [1]] * 2, np.array(["a", None] * 2))
