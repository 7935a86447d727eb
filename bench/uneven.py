"""Tables as people have them, the queries and masks that they bring, and the peers for both."""

import numpy as np
from pytest import importorskip  # noqa: PT013

import knnfast
from bench.harness import OURS


def _groups(rng, rows, width, size, spread):
    centres = rng.normal(size=(rows // size + 1, width))
    return centres[rng.integers(len(centres), size=rows)] + spread * rng.normal(size=(rows, width))


COLUMNS = {  # each makes some columns of a kind
    "reals": lambda rng, rows, width: rng.random((rows, width)),
    "normal": lambda rng, rows, width: rng.normal(size=(rows, width)),
    "skewed": lambda rng, rows, width: rng.lognormal(0, 2, (rows, width)),
    "flags": lambda rng, rows, width: rng.random((rows, width)) < 0.4,
    "rare flags": lambda rng, rows, width: rng.random((rows, width)) < 0.05,
    "one-hot": lambda rng, rows, width: np.eye(width)[rng.integers(width, size=rows)],
    "mostly zero": lambda rng, rows, width: (
        rng.exponential(size=(rows, width)) * (rng.random((rows, width)) < 0.1)
    ),
    "counts": lambda rng, rows, width: rng.poisson(2, (rows, width)),
    "ratings": lambda rng, rows, width: rng.integers(1, 6, (rows, width)),
    "constant": lambda rng, rows, width: np.ones((rows, width)),
    "ascending": lambda rng, rows, width: np.sort(rng.random((rows, width)), axis=0),
    "correlated": lambda rng, rows, width: rng.normal(size=(rows, 2)) @ rng.normal(size=(2, width)),
    "small groups": lambda rng, rows, width: _groups(rng, rows, width, 25, 0.02),
    "large groups": lambda rng, rows, width: _groups(rng, rows, width, rows // 20 + 1, 0.05),
}
QUERIES = {  # from more rows of the same table, and as many of the data's
    "alike": lambda rng, more, own: more,
    "own rows": lambda rng, more, own: own,
    "near copies": lambda rng, more, own: own + 1e-4 * rng.normal(size=own.shape),
    "blurred": lambda rng, more, own: more + 0.3 * rng.normal(size=more.shape),
    "from elsewhere": lambda rng, more, own: rng.normal(size=more.shape),
    "far away": lambda rng, more, own: more + 10,
}
MASKS = {
    "a random half": lambda rng, data: rng.random(len(data)) < 0.5,
    "a random 1%": lambda rng, data: rng.random(len(data)) < 0.01,
    "one side": lambda rng, data: data[:, -1] >= np.median(data[:, -1]),
    "one end": lambda rng, data: data[:, -1] >= np.quantile(data[:, -1], 0.85),
}


def table(columns, rows, queries, asked="alike", seed=0):
    """Data and queries. ``columns`` has the number of each kind."""
    rng = np.random.default_rng(seed)
    parts = [COLUMNS[kind](rng, rows + queries, width) for kind, width in columns.items()]
    points, is_query = np.hstack(parts, dtype=float), rng.permutation(rows + queries) < queries
    data = points[~is_query]
    return data, QUERIES[asked](rng, points[is_query], data[rng.integers(rows, size=queries)])


# Each takes the data, a mask and the threads, and gives a search by queries and k. A peer that has
# no masks indexes the rows that are shown.


def _knnfast(data, mask, threads, algorithm="auto"):
    index = knnfast.Index(data, algorithm=algorithm)
    return lambda queries, k: index.knn(queries, k, mask=mask)[0]


def _scipy(data, mask, threads):
    shown = data if mask is None else data[mask]
    tree = importorskip("scipy.spatial").cKDTree(shown, balanced_tree=False)
    return lambda queries, k: tree.query(queries, k, workers=threads)[0]


def _pykdtree(data, mask, threads):
    tree = importorskip("pykdtree.kdtree").KDTree(data if mask is None else data[mask])
    return lambda queries, k: tree.query(queries, k)[0]


def _faiss(data, mask, threads):
    faiss, shown = importorskip("faiss"), np.asarray(data if mask is None else data[mask], "f4")
    faiss.cvar.distance_compute_blas_threshold = 1  # its default is slower for these batches
    return lambda queries, k: np.sqrt(faiss.knn(queries.astype("f4"), shown, k)[0].clip(0))


INDEXES = {OURS: _knnfast, "pykdtree": _pykdtree, "SciPy": _scipy, "faiss": _faiss}


def tolerance(contender, data, queries):
    """faiss takes differences of float32 products, which lose half their digits under the root."""
    longest = max(np.linalg.norm(each, axis=-1).max() for each in (data, queries))
    return 2e-3 * longest if contender == "faiss" else 1e-12 * longest
