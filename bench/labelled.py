"""Labelled tables, and the packages whose estimators are raced on them."""

from functools import lru_cache

import numpy as np
import pytest

from bench.datasets import uniform
from tests.conftest import find_data_dir
from tests.learn.tables import fashion_mnist, official_split

PEERS = {
    "scikit-learn-intelex brute": ("sklearnex.neighbors", "brute"),
    "scikit-learn-intelex tree": ("sklearnex.neighbors", "kd_tree"),
    "scikit-learn brute": ("sklearn.neighbors", "brute"),
    "scikit-learn tree": ("sklearn.neighbors", "kd_tree"),
}
# Outside these limits an algorithm is many times slower than the other, and not worth the wait.
COLUMNS = {"kd_tree": range(1, 17), "brute": range(4, 10_000)}


@lru_cache(maxsize=1)
def table(name):
    """Training data, labels and queries. Data is float32, on which the peers are fastest."""
    if name == "checkerboard":
        data, queries = uniform(100_000, 3, "float32"), uniform(30_000, 3, "float32", seed=1)
        return data, (data * 8).astype(int).sum(axis=1) % 2, queries
    if name == "fashion":
        data, labels, queries, _ = fashion_mnist(find_data_dir())
        queries = queries[:2000]
    else:
        data, labels, queries, _ = official_split(find_data_dir() / f"{name}.npz")
    return data.astype(np.float32), labels, queries.astype(np.float32)


def peer_estimator(peer, class_name, data, threads, **options):
    module, algorithm = PEERS[peer]
    if (columns := data.shape[1]) not in COLUMNS[algorithm]:
        pytest.skip(f"{algorithm} is the slower choice for {columns} columns")
    estimator = getattr(pytest.importorskip(module), class_name)
    return estimator(algorithm=algorithm, n_jobs=threads, **options)
