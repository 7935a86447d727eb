from functools import lru_cache

import numpy as np
import pytest

import knnfast
from bench.datasets import gaussian, held_out, made
from bench.harness import OURS, Family, lineup
from bench.test_scan import CONTENDERS, L2, NEVER, fashion, roughly_equal, sift_split

FAMILY = Family(
    "Hard scans",
    mean=3,
    worst=1.5,
    method="Euclidean k nearest neighbours, from raw float32 arrays to the answer, on data that "
    "one frame of 8-bit codes suits badly. *One query a call* times 20 searches of an index that "
    "is already built.",
)


def half_zero(rows, dims, queries):
    data, queries = held_out(gaussian(rows + queries, dims), queries)
    return data * (np.random.default_rng(1).random((rows, 1)) < 0.5), queries


def repeated():
    values, queries = held_out(gaussian(800, 128), 500)
    return values[np.random.default_rng(1).integers(0, len(values), 30_000)], queries


def long_queries():
    data, queries = held_out(gaussian(20_300, 768), 300)
    return data, 5 * queries


def uneven_lengths(rows, dims):
    return gaussian(rows, dims) * np.random.default_rng(1).lognormal(size=(rows, 1)).astype("f4")


def binary(rows, dims, share):
    return (np.random.default_rng(0).random((rows, dims)) < share).astype("float32")


BATCHES = {
    "half the rows zero, 20k x 768, 300 queries, k=10": (lambda: half_zero(20_000, 768, 300), 10),
    "half the rows zero, 20k x 64, 2k queries, k=10": (lambda: half_zero(20_000, 64, 2000), 10),
    "300 rows repeated, 30k x 128, 500 queries, k=10": (repeated, 10),
    "queries 5x longer, 20k x 768, 300 queries, k=10": (long_queries, 10),
    "uneven lengths, 20k x 256, 500 queries, k=10": (made(uneven_lengths, 20_000, 256, 500), 10),
    "binary, 0.5% ones, 49k x 200, 1k queries, k=10": (made(binary, 49_000, 200, 1000, 0.005), 10),
    "binary, 3% ones, 49k x 200, 1k queries, k=10": (made(binary, 49_000, 200, 1000, 0.03), 10),
    "Gaussian 2k x 10,000, 300 queries, k=10": (made(gaussian, 2000, 10_000, 300), 10),
    "Gaussian 2k x 16,000, 300 queries, k=10": (made(gaussian, 2000, 16_000, 300), 10),
    "Gaussian 50k x 64, 300 queries, k=1000": (made(gaussian, 50_000, 64, 300), 1000),
    "Gaussian 20k x 768, 300 queries, k=5000": (made(gaussian, 20_000, 768, 300), 5000),
}
SINGLES = {
    "Gaussian 2k x 32, one query a call, k=10": (made(gaussian, 2000, 32, 20), 10),
    "Gaussian 100k x 128, one query a call, k=10": (made(gaussian, 100_000, 128, 20), 10),
    "SIFT 9k, one query a call, k=100": (sift_split, 100),
    "Fashion-MNIST, one query a call, k=10": (fashion(20), 10),
}
PANORAMA = "faiss, Panorama"
PANORAMA_LEVELS = 8


@lru_cache(maxsize=1)
def points(workload):
    return (BATCHES | SINGLES)[workload][0]()


def near_enough(answer, expected):
    """A float32 product may leave a distance of zero at the root of its rounding."""
    np.testing.assert_allclose(answer, expected, rtol=0.02, atol=1e-2)


@lineup(BATCHES, [OURS, "scikit-learn-intelex", "faiss, product"])
def test_batch(race, threads, workload, contender):
    (data, queries), k = points(workload), BATCHES[workload][1]
    race(lambda: CONTENDERS[contender](data, queries, k, L2, threads), check=near_enough)


def panorama(faiss, data):
    """It needs the data on its principal axes, and so turns each query too."""
    dims = data.shape[1]
    pruning = faiss.IndexFlatL2Panorama(dims, PANORAMA_LEVELS, 512)
    index = faiss.IndexPreTransform(faiss.PCAMatrix(dims, dims), pruning)
    index.train(data[::10].copy())
    return index


@lineup(SINGLES, [OURS, "faiss, direct", PANORAMA])
def test_one_query_a_call(race, workload, contender):
    (data, queries), k = points(workload), SINGLES[workload][1]
    if contender == OURS:
        search = knnfast.Index(data, "sqeuclidean").knn
    else:
        faiss = pytest.importorskip("faiss")
        faiss.cvar.distance_compute_blas_threshold = NEVER
        index = panorama(faiss, data) if contender == PANORAMA else faiss.IndexFlatL2(data.shape[1])
        index.add(data)
        search = index.search
    rows = list(queries[:20, None])
    race(lambda: [search(row, k)[0] for row in rows], check=roughly_equal)
