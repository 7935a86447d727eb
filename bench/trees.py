"""Each contender's KD-tree behind one interface, for the search and build suites."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from pytest import importorskip  # noqa: PT013

import knnfast
from bench.harness import close
from knnfast import reference


class Tree(NamedTuple):
    build: Callable  # (data, threads) -> tree
    search: Callable  # (tree, queries, k, threads) -> the library's own result
    distances: Callable = lambda result: result[0]


def leaf_size(data):
    """The peers search fastest with larger leaves as the dimension grows."""
    return 16 if data.shape[1] <= 3 else 32


def build_pynanoflann(data, threads):
    tree = importorskip("pynanoflann").KDTree(leaf_size=leaf_size(data))
    tree.fit(data)
    return tree


TREES = {
    "knnfast": Tree(
        lambda data, threads: knnfast.Index(data, workers=threads),
        lambda tree, queries, k, threads: tree.knn(queries, k, workers=threads),
    ),
    "pynanoflann": Tree(
        build_pynanoflann,
        lambda tree, queries, k, threads: tree.kneighbors(queries, k, n_jobs=threads),
    ),
    "napf": Tree(
        lambda data, threads: importorskip("napf").KDT(
            data, leaf_size=leaf_size(data), nthread=threads
        ),
        lambda tree, queries, k, threads: tree.knn_search(queries, k, nthread=threads),
        lambda result: np.sqrt(result[0]),
    ),
    "pykdtree": Tree(
        lambda data, threads: importorskip("pykdtree.kdtree").KDTree(data, leaf_size(data)),
        lambda tree, queries, k, threads: tree.query(queries, k),
    ),
    "SciPy": Tree(
        lambda data, threads: importorskip("scipy.spatial").cKDTree(
            data, leaf_size(data), balanced_tree=False, compact_nodes=False
        ),
        lambda tree, queries, k, threads: tree.query(queries, k, workers=threads),
    ),
    "reference": Tree(
        lambda data, threads: reference.KDTree(data),
        lambda tree, queries, k, threads: tree.knn(queries, k),
    ),
}


def native(contender, points):
    """SciPy computes in float64 only, so its input is widened before the clock starts."""
    return points.astype("float64") if contender == "SciPy" else points


def same_distances(data):
    """Most peers measure float32 points in float32."""
    return close(rtol=100 * np.finfo(data.dtype).eps)
