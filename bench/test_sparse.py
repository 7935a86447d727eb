import gzip
from functools import cache

import numpy as np
import pytest
from scipy import sparse

import knnfast
from bench.harness import Family, close, lineup
from tests.conftest import find_data_dir

FAMILY = Family(
    "Sparse rows",
    mean=5,
    worst=2,
    method="The 10 nearest rows to 2,000 queries, from CSR matrices. Each contender has already "
    "indexed or transposed the data, except in the workloads that say 'one call'.",
)
K, QUERIES = 10, 2000


def unit_rows(matrix):
    lengths = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    return sparse.diags_array(1 / np.where(lengths, lengths, 1)).astype(matrix.dtype) @ matrix


def tf_idf(counts, dtype):
    rarity = 1 + np.log((1 + counts.shape[0]) / (1 + (counts > 0).sum(axis=0)))
    weights = unit_rows(counts @ sparse.diags_array(rarity)).astype(dtype).tocsr()
    weights.sort_indices()
    return weights


def text(rows, vocabulary, length, stop_words, dtype):
    """TF-IDF of words drawn by Zipf's law, less the most frequent, in shuffled columns."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1 + stop_words, vocabulary + 1 + stop_words)
    owners = np.arange(rows + QUERIES).repeat(1 + rng.poisson(length - 1, rows + QUERIES))
    words = rng.choice(rng.permutation(vocabulary), len(owners), p=shares / shares.sum())
    places = owners.astype(np.int32), words.astype(np.int32)
    counts = sparse.csr_array((np.ones(len(words)), places), (rows + QUERIES, vocabulary))
    return tf_idf(counts, dtype)


def sms():
    return sparse.csr_array(sparse.load_npz(find_data_dir() / "sms_word_counts.npz"), dtype=float)


def adult():
    """Text columns one-hot, and numbers scaled to a largest of 1."""
    with gzip.open(find_data_dir() / "tables" / "adult-train.csv.gz", "rt") as file:
        table = np.array([line.split(",")[:-1] for line in file if line[0].isdigit()])
    blocks = []
    for column in table.T:
        if column[0].strip().isdigit():
            blocks.append(column.astype(float)[:, None] / column.astype(float).max())
        else:
            blocks.append(column[:, None] == np.unique(column))
    return sparse.csr_array(np.hstack(blocks))


WORKLOADS = {  # the rows, the metric, and whether indexing is timed
    "TF-IDF 100k x 50k": (lambda: text(100_000, 50_000, 30, 0, "float32"), "cosine", False),
    "TF-IDF 100k x 50k, one call": (
        lambda: text(100_000, 50_000, 30, 0, "float32"),
        "cosine",
        True,
    ),
    "TF-IDF without stop words": (lambda: text(50_000, 30_000, 60, 30, "float64"), "cosine", False),
    "titles 200k x 1M": (lambda: text(200_000, 10**6, 8, 10, "float32"), "cosine", False),
    "SMS, TF-IDF": (lambda: tf_idf(sms(), "float64"), "cosine", False),
    "SMS, counts": (sms, "euclidean", False),
    "SMS, counts, Manhattan": (sms, "manhattan", False),
    "adult, cosine": (adult, "cosine", False),
    "adult, one call": (adult, "euclidean", True),
}


@cache
def split(workload):
    rows = WORKLOADS[workload][0]()
    rows = rows[np.diff(rows.indptr) > 0]  # the peers differ on where a zero vector lies
    return rows[:-QUERIES], rows[-QUERIES:]


def with_knnfast(data, metric, threads):
    index = knnfast.Index(data, metric)
    return lambda queries: index.knn(queries, K).distances


def with_sp_matmul(data, metric, threads):
    if metric != "cosine":
        pytest.skip("it only ranks products")
    top = pytest.importorskip("sp_matmul_rs").sp_matmul_topn
    turned = sparse.csr_matrix(data.T)
    return lambda queries: top(queries, turned, K, sort=True, n_threads=threads)


def with_sklearn(data, metric, threads):
    if data.shape[0] > 40_000:
        pytest.skip("it takes many seconds")
    neighbors = pytest.importorskip("sklearn.neighbors")
    model = neighbors.NearestNeighbors(n_neighbors=K, metric=metric, n_jobs=threads).fit(data)
    return lambda queries: model.kneighbors(queries)[0]


def with_faiss(data, metric, threads):
    if data.shape[1] > 1000 or metric != "euclidean":
        pytest.skip("it needs dense rows")
    faiss, dense = pytest.importorskip("faiss"), data.astype("float32").toarray()
    return lambda queries: np.sqrt(faiss.knn(queries.astype("float32").toarray(), dense, K)[0])


CONTENDERS = {
    "knnfast": with_knnfast,
    "sp-matmul-rs": with_sp_matmul,
    "scikit-learn": with_sklearn,
    "faiss": with_faiss,
}


def as_distances(found):
    """Products come as a sparse matrix, whose rows are short where few rows share a word."""
    if not sparse.issparse(found):
        return found
    products = np.zeros((found.shape[0], K))
    products[np.arange(K) < np.diff(found.indptr)[:, None]] = found.data
    return 1 - products


@lineup(WORKLOADS, CONTENDERS)
def test_sparse(race, threads, workload, contender):
    (data, queries), (_, metric, is_one_call) = split(workload), WORKLOADS[workload]
    if metric == "cosine":
        data, queries = (sparse.csr_matrix(unit_rows(x)).sorted_indices() for x in (data, queries))
    prepare = CONTENDERS[contender]
    search = prepare(data, metric, threads)
    race(
        lambda: (prepare(data, metric, threads) if is_one_call else search)(queries),
        answer=as_distances,
        check=close(atol=3e-3 if contender == "faiss" else 1e-5),
    )
