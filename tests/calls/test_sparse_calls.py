"""Sparse input through each interface."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import knnfast
from knnfast import Index, cluster, learn, neighbors
from tests.engines.test_sparse import words
from tests.hardening.calls import as_lists

DATA, QUERIES = words(120, 30, "counts"), words(9, 30, seed=1)
LABELS = np.arange(120) % 3
csr = sparse.csr_array
FORMS = [np.asarray, csr]


def wide(points):
    return csr((csr(points).data, csr(points).indices, csr(points).indptr), (len(points), 10**6))


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_queries_of_dense_data(algorithm, metric):
    index = Index(DATA, metric, algorithm=algorithm)
    for call, argument in (index.knn, 3), (index.radius, 0.9), (index.count, 0.9):
        assert as_lists(call(csr(QUERIES), argument)) == as_lists(call(QUERIES, argument))
        assert as_lists(call(csr(QUERIES)[2], argument)) == as_lists(call(QUERIES[2], argument))


def test_queries_may_be_sparse_under_any_metric():
    found = knnfast.knn(DATA, csr(QUERIES), 3, metric="canberra")
    assert as_lists(found) == as_lists(knnfast.knn(DATA, QUERIES, 3, metric="canberra"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "canberra"}, "metric='canberra'"),
        ({"algorithm": "kd_tree"}, "algorithm='kd_tree'"),
        ({"boxsize": 9}, "boxsize"),
        ({"metric": "minkowski", "metric_params": {"w": np.ones(30)}}, ".*weights"),
    ],
)
def test_what_needs_dense_data_refuses_a_matrix_and_takes_a_frame(options, cause):
    with pytest.raises(ValueError, match=f"^data is sparse, but {cause} needs dense"):
        Index(csr(DATA), **options)
    frame = pd.DataFrame(DATA).astype(pd.SparseDtype(float, 0))
    assert as_lists(knnfast.knn(frame, **options)) == as_lists(knnfast.knn(DATA, **options))


@pytest.mark.parametrize("first", FORMS)
@pytest.mark.parametrize("size", [0, 60])
def test_any_history(first, size, tmp_path):
    index, dense = Index(first(DATA[:size]), "cosine"), Index(DATA[:size], "cosine")
    for start, form in zip(range(size, 120, 15), [csr, np.asarray] * 4, strict=False):
        assert index.add(form(DATA[start : start + 14])).tolist()[-1] == start + 13
        assert index.add(form(DATA)[start + 14]) == start + 14
        dense.add(DATA[start : start + 15])
        for each in index, dense:
            each.remove([start // 15 * 7])
        for call in (lambda x, q: x.knn(q, 5), lambda x, q: x.radius(q, 0.5)):
            assert as_lists(call(index, form(QUERIES))) == as_lists(call(dense, QUERIES))
    index.save(tmp_path / "index.npz")
    for each in index, knnfast.load(tmp_path / "index.npz"), pickle.loads(pickle.dumps(index)):
        assert sparse.issparse(each.data) == (first is csr or not size)
        assert np.array_equal(csr(each.data).toarray(), dense.data)
        assert as_lists(each.knn(k=3)) == as_lists(dense.knn(k=3))


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("dims", 3, "malformed"),
        ("dims", 2**40, "limit"),
        ("offsets", np.zeros(0, int), "malformed"),
        ("values", np.ones(2), "malformed"),
        ("metric", "haversine", "needs dense"),
        ("knnfast_format", 1, "points is missing"),
    ],
)
def test_a_bad_file_is_refused(field, value, message, tmp_path):
    Index(csr(DATA)).save(path := tmp_path / "index.npz")
    with np.load(path) as stored:
        fields = dict(stored)
    assert fields["knnfast_format"] == 2
    np.savez(path, **{**fields, field: value})
    with pytest.raises(ValueError, match=message):
        knnfast.load(path)


def test_boxes_and_groups():
    index, dense = Index(csr(DATA)), Index(DATA)
    low = np.where(np.arange(30) == 1, 1, 0)
    for call in (
        lambda x: x.box(low, 2),
        lambda x: x.box(-1, 1),
        lambda x: x.components(1.5),
        lambda x: x.spanning_tree(),
    ):
        assert as_lists(call(index)) == as_lists(call(dense))


@pytest.mark.parametrize("metric", ["cosine", "jaccard", "inner_product"])
def test_cdist_mixes_the_forms(metric):
    expected = knnfast.reference.cdist(QUERIES, DATA[:20], metric)
    for a in FORMS:
        for b in FORMS:
            out = knnfast.cdist(a(QUERIES), b(DATA[:20]), metric, out=np.empty((9, 20)))
            assert out.tolist() == expected
            assert knnfast.cdist(a(QUERIES[:0]), b(DATA), metric).shape == (0, 120)


LEARNING = {
    "classify": lambda x, q: knnfast.classify(x, LABELS, q, 3, metric="cosine"),
    "regress": lambda x, q: knnfast.regress(x, LABELS, q, 3, sample_weight=LABELS),
    "choose_k": lambda x, q: knnfast.choose_k(x, LABELS, [1, 3], cv=3).errors,
    "edit": lambda x, q: learn.edit(x, LABELS),
    "condense": lambda x, q: learn.condense(x, LABELS),
    "classifier": lambda x, q: neighbors.KNeighborsClassifier().fit(x, LABELS).predict_proba(q),
    "radius": lambda x, q: neighbors.radius_neighbors_graph(x, 2).indices,
    "outliers": lambda x, q: neighbors.LocalOutlierFactor(novelty=True).fit(x).predict(q),
    "DBSCAN": lambda x, q: cluster.DBSCAN(1.5, min_samples=3).fit_predict(x),
    "HDBSCAN": lambda x, q: cluster.HDBSCAN(copy=True).fit_predict(x),
}


@pytest.mark.parametrize("name", LEARNING)
def test_learning_at_a_million_columns(name):
    data = DATA.astype(float)
    tracemalloc.start()
    found = LEARNING[name](wide(data), wide(QUERIES))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6
    if name != "classify":  # the cosines that count as 1 depend on the number of columns
        assert as_lists(found) == as_lists(LEARNING[name](data, QUERIES))


def test_scaling_takes_sparse_queries_but_not_sparse_data():
    with pytest.raises(ValueError, match="would fill in its zeros"):
        knnfast.classify(csr(DATA), LABELS, QUERIES, scale="minmax")
    found, expected = (knnfast.classify(DATA, LABELS, f(QUERIES), scale="minmax") for f in FORMS)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize(("metric", "backend"), [("cosine", "knnfast"), ("precomputed", "sklearn")])
def test_the_estimators_search_sparse_input_themselves(metric, backend):
    graph = neighbors.kneighbors_graph(DATA, 6, mode="distance")
    model = neighbors.NearestNeighbors(metric=metric).fit(graph)
    assert pickle.loads(pickle.dumps(model)).backend_ == backend


@pytest.mark.parametrize("dims", [30, 10**6])
def test_dask(dims):
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    from knnfast.dask import knn

    data, queries = wide(DATA)[:, :dims], wide(QUERIES)[:, :dims]
    chunked = da.from_array(data, (50, -1), asarray=False)
    with dask.config.set({"array.chunk-size": 1000}):
        for x, q in (data, queries), (chunked, queries), (chunked, None), (data, None):
            expected = knnfast.knn(DATA, None if q is None else QUERIES, 4)
            assert as_lists(dask.compute(*knn(x, q, 4))) == as_lists(expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_index_is_within_two_and_a_half_times_its_matrix(dtype):
    data = csr(words(3000, 400, common=6).astype(dtype))
    tracemalloc.start()
    index = Index(data, "cosine")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(index) == 3000
    assert held <= 2.5 * (data.data.nbytes + data.indices.nbytes + data.indptr.nbytes)
