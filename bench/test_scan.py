from functools import lru_cache, partial

import numpy as np
import pytest

import knnfast
from bench.datasets import clusters, gaussian, held_out, made, sift, with_wide_column
from bench.harness import OURS, Family, lineup
from bench.labelled import table
from bench.sentences import embeddings

FAMILY = Family(
    "Scan",
    mean=7,
    worst=3,
    method="k nearest neighbours from raw float32 arrays to the answer, checks and coding "
    "included. The metric is Euclidean unless marked. faiss runs with and without its matrix "
    "product, and for cosine gets normalised copies, made within its time.",
)


def fashion(queries):
    return lambda: (table("fashion")[0], table("fashion")[2][:queries])


def sift_split():
    return held_out(sift(), 1000)


L2, L1 = "euclidean", "manhattan"
BATCHES = {
    "Gaussian 100k x 16, 500 queries, k=1": (made(gaussian, 100_000, 16, 500), 1, L2),
    "Gaussian 30k x 16, 1k queries, k=100": (made(gaussian, 30_000, 16, 1000), 100, L2),
    "Gaussian 50k x 32, 1k queries, k=10": (made(gaussian, 50_000, 32, 1000), 10, L2),
    "Gaussian 30k x 128, 1k queries, k=10": (made(gaussian, 30_000, 128, 1000), 10, L2),
    "Gaussian 30k x 128, 1k queries, k=100": (made(gaussian, 30_000, 128, 1000), 100, L2),
    "Gaussian 100k x 96, 100 queries, k=10": (made(gaussian, 100_000, 96, 100), 10, L2),
    "Gaussian 10k x 784, 500 queries, k=10": (made(gaussian, 10_000, 784, 500), 10, L2),
    "Gaussian 10k x 784, 500 queries, k=100": (made(gaussian, 10_000, 784, 500), 100, L2),
    "Gaussian 2k x 64, 500 queries, k=10": (made(gaussian, 2000, 64, 500), 10, L2),
    "Gaussian 20k x 384, 500 queries, cosine, k=10": (
        made(gaussian, 20_000, 384, 500),
        10,
        "cosine",
    ),
    "Gaussian 20k x 64, 500 queries, Manhattan, k=10": (made(gaussian, 20_000, 64, 500), 10, L1),
    "10 tight clusters, 40k x 32, 1k queries, k=10": (
        made(clusters, 40_000, 32, 1000, 10, 0.01),
        10,
        L2,
    ),
    "200 tight clusters, 30k x 128, 1k queries, k=10": (
        made(clusters, 30_000, 128, 1000, 200, 0.05),
        10,
        L2,
    ),
    "a column 10x wider, 30k x 100, 1k queries, k=10": (
        made(with_wide_column, 30_000, 100, 1000, 10),
        10,
        L2,
    ),
    "a column 100x wider, 40k x 32, 1k queries, k=10": (
        made(with_wide_column, 40_000, 32, 1000, 100),
        10,
        L2,
    ),
    "Fashion-MNIST, 500 queries, k=5": (fashion(500), 5, L2),
    "Fashion-MNIST, 2k queries, k=10": (fashion(2000), 10, L2),
    "sentence embeddings, 1k queries, cosine, k=10": (
        lambda: held_out(embeddings(), 1000),
        10,
        "cosine",
    ),
    "SIFT 9k, 1k queries, k=100": (sift_split, 100, L2),
    "SIFT 9k, 1k queries, cosine, k=10": (sift_split, 10, "cosine"),
    "SIFT 9k, 1k queries, Manhattan, k=10": (sift_split, 10, L1),
}


@lru_cache(maxsize=1)
def points(workload):
    return BATCHES[workload][0]()


def ours(data, queries, k, metric, threads):
    return knnfast.knn(data, queries, k, metric=metric).distances


def by_estimator(module, data, queries, k, metric, threads):
    estimator = pytest.importorskip(module).NearestNeighbors
    model = estimator(n_neighbors=k, algorithm="brute", metric=metric, n_jobs=threads)
    return model.fit(data).kneighbors(queries)[0]


def by_faiss(product_from, data, queries, k, metric, threads):
    faiss = pytest.importorskip("faiss")
    faiss.cvar.distance_compute_blas_threshold = product_from
    if metric == "cosine":
        data, queries = data.copy(), queries.copy()
        faiss.normalize_L2(data)
        faiss.normalize_L2(queries)
        return 1 - faiss.knn(queries, data, k, faiss.METRIC_INNER_PRODUCT)[0]
    distances = faiss.knn(queries, data, k, faiss.METRIC_L1 if metric == L1 else faiss.METRIC_L2)[0]
    return distances if metric == L1 else np.sqrt(distances)


NEVER = 2**31 - 1
CONTENDERS = {
    OURS: ours,
    "scikit-learn-intelex": partial(by_estimator, "sklearnex.neighbors"),
    "scikit-learn": partial(by_estimator, "sklearn.neighbors"),
    "faiss, product": partial(by_faiss, 1),
    "faiss, direct": partial(by_faiss, NEVER),
}


def roughly_equal(answer, expected):
    """The peers' float32 products lose digits to cancellation on tight clusters."""
    np.testing.assert_allclose(answer, expected, rtol=0.02, atol=1e-6)


@lineup(BATCHES, CONTENDERS)
def test_batch(race, threads, workload, contender):
    _, k, metric = BATCHES[workload]
    data, queries = points(workload)
    if contender == "faiss, direct" and data.size * len(queries) > 1e10:
        pytest.skip("the matrix product is several times faster at this size")
    race(lambda: CONTENDERS[contender](data, queries, k, metric, threads), check=roughly_equal)
