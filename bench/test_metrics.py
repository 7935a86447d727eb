from functools import lru_cache

import numpy as np
import pytest

import knnfast
from bench.harness import Family, close, lineup, mostly_equal

FAMILY = Family(
    "Other dense metrics",
    mean=5,
    worst=2,
    method="From the arrays to the answer, with any index built on the way. Searches are for 10 "
    "neighbours unless k is named. scikit-learn has the quicker of its tree and its brute force. "
    "faiss works in float32, and gets Mahalanobis and correlation through points that NumPy maps "
    "first. Imputing fills a tenth of the cells from 5 neighbours; faiss-imputer takes every "
    "available donor, which is the setting that gives scikit-learn's answer.",
)

# The metric, the kind of points, rows, queries, columns and k.
SEARCHES = {
    "inner product 128-D": ("inner_product", "noise", 50_000, 1000, 128, 10),
    "inner product 32-D": ("inner_product", "noise", 100_000, 1000, 32, 10),
    "inner product 384-D k=100": ("inner_product", "clusters", 30_000, 1000, 384, 100),
    "inner product 64-D uneven lengths": ("inner_product", "uneven", 50_000, 1000, 64, 10),
    "Mahalanobis 4-D": ("mahalanobis", "noise", 50_000, 2000, 4, 10),
    "Mahalanobis 32-D": ("mahalanobis", "noise", 50_000, 1000, 32, 10),
    "seuclidean 16-D": ("seuclidean", "clusters", 50_000, 1000, 16, 10),
    "correlation 64-D": ("correlation", "noise", 50_000, 1000, 64, 10),
    "Canberra 32-D": ("canberra", "positive", 10_000, 500, 32, 10),
    "Bray-Curtis 32-D": ("braycurtis", "positive", 10_000, 500, 32, 10),
}
# The kind of points, rows, columns, and the columns that have gaps.
TABLES = {
    "imputing 5k x 20": ("noise", 5000, 20, 20),
    "imputing 10k x 8 with gaps in 2": ("clusters", 10_000, 8, 2),
    "imputing 3k x 100": ("clusters", 3000, 100, 100),
}


def points(kind, rows, dims):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, dims))
    if kind == "clusters":
        values += 1.5 * rng.normal(size=(40, dims))[rng.integers(0, 40, rows)]
    elif kind == "uneven":
        values *= rng.lognormal(sigma=0.3, size=(rows, 1))
    return (np.exp(values) if kind == "positive" else values).astype(np.float32)


@lru_cache(maxsize=1)
def search_inputs(workload):
    metric, kind, rows, queries, dims, _ = SEARCHES[workload]
    both, params = points(kind, rows + queries, dims), {}
    if metric == "mahalanobis":
        both = both @ np.random.default_rng(1).normal(size=(dims, dims)).astype(np.float32)
        params = {"VI": np.linalg.inv(np.cov(both.T))}
    elif metric == "seuclidean":
        params = {"V": both.var(axis=0, dtype=np.float64)}
    return both[:rows], both[rows:], params


def _knnfast(data, queries, k, metric, params, threads):
    return lambda: knnfast.knn(data, queries, k, metric=metric, metric_params=params).indices


def _sklearn(data, queries, k, metric, params, threads):
    neighbors = pytest.importorskip("sklearn.neighbors")
    is_wide = data.shape[1] > 15
    if metric == "inner_product" or (metric == "mahalanobis" and is_wide):
        pytest.skip("scikit-learn has no inner product, and takes minutes on wide Mahalanobis")
    if metric == "mahalanobis":
        threads = 1  # on more, its ball tree gives wrong neighbours
    options = {"algorithm": "brute" if is_wide else "ball_tree", "n_jobs": threads}
    search = neighbors.NearestNeighbors(
        n_neighbors=k, metric=metric, metric_params=params, **options
    )
    return lambda: search.fit(data).kneighbors(queries, return_distance=False)


def _mapped(rows, metric, params):
    if metric == "mahalanobis":
        return rows @ np.linalg.cholesky(params["VI"]).astype(np.float32)
    if metric == "seuclidean":
        return rows / np.sqrt(params["V"], dtype=np.float32)
    if metric == "correlation":
        rows = rows - rows.mean(axis=1, keepdims=True)
        return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows


def _faiss(data, queries, k, metric, params, threads):
    faiss = pytest.importorskip("faiss")
    kind = {
        "inner_product": faiss.METRIC_INNER_PRODUCT,
        "correlation": faiss.METRIC_INNER_PRODUCT,
        "canberra": faiss.METRIC_Canberra,
        "braycurtis": faiss.METRIC_BrayCurtis,
    }.get(metric, faiss.METRIC_L2)
    return lambda: faiss.knn(*(_mapped(x, metric, params) for x in (queries, data)), k, kind)[1]


SEARCHERS = {"knnfast": _knnfast, "faiss": _faiss, "scikit-learn": _sklearn}


@lineup(SEARCHES, SEARCHERS)
def test_search(race, threads, workload, contender):
    (metric, *_, k), (data, queries, params) = SEARCHES[workload], search_inputs(workload)
    race(SEARCHERS[contender](data, queries, k, metric, params, threads), check=mostly_equal(0.98))


IMPUTERS = {
    "knnfast": lambda: pytest.importorskip("knnfast.impute").KNNImputer(),
    "faiss-imputer": lambda: pytest.importorskip("faiss_imputer").FaissImputer(
        n_neighbors=5, donor_policy="available"
    ),
    "scikit-learn": lambda: pytest.importorskip("sklearn.impute").KNNImputer(),
}


def _mostly_close(answer, expected):
    close(atol=0.002)(np.isclose(answer, expected, atol=1e-4).mean(), 1)


@lineup(TABLES, IMPUTERS)
def test_impute(race, workload, contender):
    kind, rows, dims, gappy = TABLES[workload]
    table, imputer = points(kind, rows, dims), IMPUTERS[contender]()
    table[:, :gappy][np.random.default_rng(1).random((rows, gappy)) < 0.1] = np.nan
    race(lambda: imputer.fit_transform(table), check=_mostly_close)
