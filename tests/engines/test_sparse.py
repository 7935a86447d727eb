"""The sparse engine gives the answer of the dense form, on every instruction set."""

import numpy as np
import pytest
from scipy import sparse

import knnfast
from knnfast import Index, reference
from knnfast._core.base import TARGETS
from knnfast._engines.sparse import SparseEngine, reads_sparse
from tests.awkward import instruction_set
from tests.hardening.calls import as_lists

METRICS = [
    {"metric": "euclidean"},
    {"metric": "sqeuclidean"},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"metric": "cosine"},
    {"metric": "jaccard"},
    {"metric": "inner_product"},
    {"p": 3},
    {"p": 0.5},
    {"p": 70.5},
]
VALUES = {
    "ones": lambda rng, shape: np.ones(shape, np.uint8),
    "counts": lambda rng, shape: rng.geometric(0.6, shape).astype(np.float32),
    "signs": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
    "weights": lambda rng, shape: rng.random(shape, np.float32),
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "close": lambda rng, shape: 1 + 1e-7 * rng.standard_normal(shape),
    "uneven": lambda rng, shape: rng.standard_normal(shape) * 10.0 ** rng.integers(-40, 40, shape),
    "tiny": lambda rng, shape: 1e-170 * rng.random(shape),
    "huge": lambda rng, shape: 1e130 * rng.standard_normal(shape),
}
each_metric = pytest.mark.parametrize("options", METRICS, ids=lambda x: str(*x.values()))


def words(rows, dims, values="weights", common=1.5, seed=0):
    """Dense rows, whose early columns are ``common`` and whose later ones are ever rarer."""
    rng = np.random.default_rng(seed)
    shares = common / np.arange(2, dims + 2) if common else 1.5 / dims
    return VALUES[values](rng, (rows, dims)) * (rng.random((rows, dims)) < shares)


def ranked(table, k):
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    return [np.take_along_axis(table, rows, 1).tolist(), rows.tolist()]


def assert_searches_follow(table, index, queries):
    for k in 1, 7, 90:
        assert as_lists(index.knn(queries, k)) == ranked(table, k)
    radii = np.sort(table, axis=1)[:, 40].copy()
    is_hit = table <= radii[:, None]
    assert index.count(queries, radii).tolist() == is_hit.sum(axis=1).tolist()
    hits = index.radius(queries, radii, order="row")
    assert hits.indices.tolist() == np.nonzero(is_hit)[1].tolist()
    assert hits.distances.tolist() == table[is_hit].tolist()


@each_metric
@pytest.mark.parametrize("values", VALUES)
def test_distances_are_those_of_the_reference(options, values):
    a, b = words(9, 12, values), words(19, 12, values, seed=1)
    a[0] = b[1] = 0
    expected, a, b = reference.cdist(a, b, **options), sparse.csr_array(a), sparse.csr_array(b)
    for target in TARGETS:
        with instruction_set(target):
            assert knnfast.cdist(a, b, **options).tolist() == expected
    assert knnfast.cdist(a[:2], b, **options).tolist() == expected[:2]


@pytest.mark.sanitize
@pytest.mark.parametrize("shape", [(140, 35, 300), (3, 17, 3000), (60, 2, 3000)], ids=str)
def test_tables_of_several_bands_and_of_long_rows(shape):
    m, n, dims = shape
    points = words(m + n, dims, "normal", common=1.5 if dims < 1000 else dims)
    table = knnfast.cdist(sparse.csr_array(points[:m]), points[m:], "cosine")
    assert np.array_equal(table, knnfast.cdist(points[:m], points[m:], "cosine"))


@each_metric
@pytest.mark.parametrize("common", [0, 1.5])
def test_screens_lose_nothing(options, common):
    for values in VALUES:
        points = words(306, 90, values, common)
        data, queries = sparse.csr_array(points[6:]), sparse.csr_array(points[:8])
        table = knnfast.cdist(points[:8], points[6:], **options)
        for target in TARGETS:
            with instruction_set(target):
                assert_searches_follow(table, Index(data, **options), queries)


@pytest.mark.sanitize
@each_metric
@pytest.mark.parametrize("common", [0, 1.5])
def test_several_stretches(options, common):
    data = sparse.csr_array(words(8300, 60, "counts", common))
    queries = sparse.vstack([data[:3], sparse.csr_array(words(3, 60, "normal", common))])
    assert_searches_follow(knnfast.cdist(queries, data, **options), Index(data, **options), queries)


@each_metric
def test_queries_far_from_the_scale_of_the_data(options):
    data, queries = words(200, 30), words(4, 30, "normal") * [[1e-90], [1e-9], [1e9], [1e90]]
    index = Index(sparse.csr_array(data), **options)
    assert_searches_follow(knnfast.cdist(queries, data, **options), index, queries)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
def test_rows_apart_fill_what_the_others_leave(metric):
    """Unit rows with no column in common are at one distance, or within rounding of it."""
    points = words(700, 1200, "normal", common=0)
    points = points[points.any(axis=1)]
    data = sparse.csr_array(points / np.linalg.norm(points, axis=1, keepdims=True))
    table = knnfast.cdist(data[:20], data, metric)
    assert as_lists(knnfast.knn(data, data[:20], 6, metric=metric)) == ranked(table, 6)
    shown = np.arange(len(points)) % 3 > 0
    found = knnfast.knn(data, data[:20], 6, metric=metric, mask=shown)
    assert as_lists(found) == ranked(np.where(shown, table, np.inf), 6)


@each_metric
def test_searches_without_queries(options):
    points = words(300, 40, "counts")
    dense, index = Index(points, **options), Index(sparse.csr_array(points), **options)
    radius = float(np.median(dense.knn(k=5).distances[:, -1]))
    for mask in None, np.arange(300) % 2 == 0, np.arange(300) % 20 == 0:
        for call in (
            lambda x, mask=mask: x.knn(k=4, mask=mask),
            lambda x, mask=mask: x.knn(k=4, max_distance=radius, mask=mask),
            lambda x, mask=mask: x.radius(None, radius, mask=mask),
            lambda x, mask=mask: x.count(None, radius, mask=mask),
            lambda x, mask=mask: x.pairs(radius, mask=mask),
        ):
            assert as_lists(call(index)) == as_lists(call(dense))


@pytest.mark.parametrize("dims", [10**6, 2**31 - 1])
@pytest.mark.parametrize("metric", ["manhattan", "cosine", "jaccard"])
def test_a_million_columns(dims, metric):
    points = sparse.csr_array(words(400, 50, "normal"))
    spread = np.sort(np.random.default_rng(0).choice(dims, 50, replace=False))
    spread[-1] = dims - 1
    wide = sparse.csr_array((points.data, spread[points.indices], points.indptr), (400, dims))
    found = knnfast.knn(wide[:30], wide[30:], 5, metric=metric)
    assert as_lists(found) == as_lists(knnfast.knn(points[:30], points[30:], 5, metric=metric))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "inner_product"])
def test_columns_rounded_to_bytes_lose_nothing(metric):
    """The common columns decide, and differ by less than a step of their bytes."""
    rng = np.random.default_rng(0)
    points = np.hstack([0.5 + rng.random((900, 3)) / 100, 0.5 * np.eye(300)[np.arange(900) % 300]])
    index = Index(sparse.csr_array(points), metric)
    assert_searches_follow(knnfast.cdist(points[:9], points, metric), index, points[:9])


@pytest.mark.parametrize("metric", ["chebyshev", "cosine"])
@pytest.mark.parametrize("is_dense", [False, True])
def test_dense_blocks_change_no_answer(metric, is_dense, monkeypatch):
    monkeypatch.setattr(SparseEngine, "_dense_seconds", lambda *_: 0 if is_dense else np.inf)
    monkeypatch.setattr("knnfast._engines.sparse.dense_blocks.VALUES_A_BLOCK", 1000)
    points = words(202, 15, "counts")
    dense, index = Index(points, metric), Index(sparse.csr_array(points), metric)
    for queries in None, points[:90]:
        for limits in {}, {"mask": np.arange(202) % 3 > 0}, {"max_distance": 1}:
            found, expected = (each.knn(queries, 5, **limits) for each in (index, dense))
            assert as_lists(found) == as_lists(expected)


def test_a_group_sheds_queries_whose_hits_it_cannot_hold():
    data = sparse.csr_array(words(20_000, 8))
    hits = Index(data).radius(data[:50], np.inf, order="row")
    assert np.array_equal(hits.distances, knnfast.cdist(data[:50], data).ravel())


def test_threads_share_the_build():
    data = sparse.csr_array(words(30_000, 20, common=15))
    found = knnfast.knn(data, data[-40:], 3, workers=2)
    assert as_lists(found) == ranked(knnfast.cdist(data[-40:].toarray(), data.toarray()), 3)


def test_an_overflow_is_an_error():
    data = sparse.csr_array([[1e308, 0], [-1e308, 1]])
    for call in (lambda: knnfast.knn(data), lambda: knnfast.cdist(data, data)):
        with pytest.raises(OverflowError):
            call()


def test_an_array_of_mostly_zeros_takes_the_sparse_engine():
    points = words(5000, 600)
    index = Index(points)
    assert reads_sparse(index._store.sole)
    assert index.data.dtype == points.dtype
    assert np.array_equal(index.data, points)
    assert as_lists(index.knn(points[:9], 3)) == ranked(knnfast.cdist(points[:9], points), 3)
    assert not reads_sparse(Index(points + 1)._store.sole)
    found = knnfast.KDTree(points).query(points[:9], 3, p=1)
    assert as_lists(found) == ranked(knnfast.cdist(points[:9], points, p=1), 3)
