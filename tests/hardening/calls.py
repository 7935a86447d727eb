"""Every way into the compiled core, as a function of the data and the queries."""

from unittest import mock

import numpy as np

import knnfast
from knnfast import Index, KDTree
from knnfast._base.checks import as_points
from knnfast._base.kernels import Kernel
from knnfast._base.metrics import resolve_metric
from knnfast._base.sparse import SparseRows
from knnfast._base.sparse_input import of_compressed
from knnfast._engines import codes, prefix, samples, scan, zones
from knnfast._engines.protocol import Search
from knnfast._parts.density import Density
from knnfast.learn._tables.categories import CategoryTree


def as_lists(result):
    """A result in a form that ``==`` compares whole."""
    if isinstance(result, tuple | list):
        return [as_lists(part) for part in result]
    return result.tolist() if isinstance(result, np.ndarray | np.generic) else result


def some(data, most):
    return min(len(data), most)


def reach(data):
    """A radius that takes in a few rows."""
    return float(np.sort(knnfast.cdist(data[:1], data[:30])[0])[:2].max()) / 2


def labels(data):
    return np.arange(len(data)) % 3


def after_updates(data, queries):
    index = Index(data)
    index.remove(index.add(queries)[::2])
    return index.knn(queries, some(data, 3))


def density(data, queries):
    metric = resolve_metric("euclidean", dims=data.shape[1])
    search = Search(metric, as_points(queries, "queries"))
    return Density(as_points(data, "data"), metric, None).logarithms(search, Kernel("gaussian", 9))


def bonds(data, queries):
    atoms = data[:300, :3]
    side = 1 + float(np.abs(atoms).max())
    if side > 1e100:  # the longest that neighbor_list takes
        atoms, side = atoms / side, 1.0
    return knnfast.neighbor_list(atoms, [side] * atoms.shape[1], side / 8)


def thinned(points):
    """Sparse rows of every third value, which need no SciPy, read from unsorted columns."""
    dense = as_points(points, "data", private=True)
    rows = SparseRows.of(dense * (np.arange(dense.size).reshape(dense.shape) % 3 == 0))
    columns = dense.shape[1] - 1 - rows.columns
    return of_compressed(rows.offsets, columns, rows.values, rows.shape, "data")


def with_categories(data, queries):
    points, asked = (
        np.c_[labels(x), np.arange(len(x)) % 50, x].astype(float, order="C")
        for x in (data, queries)
    )
    tree = CategoryTree(points, 2, np.arange(len(data)), asked, resolve_metric("euclidean"))
    return [found for _, found in tree.batches(some(data, 3), None, at_once=True)]


def forced(zone_count=0, length=0):
    """Give every screened scan so many zones, and a prefix of this length."""

    def encode(points, metric, workers, queries):
        made = codes._encoded(points, metric, workers)
        if length:
            sample = samples.codes_at(made.tiled, samples.sampled_rows(len(points), 100))
            mean = sample.mean(axis=0).round()
            axes = prefix.principal_axes(sample - mean, length - 1)
            prefix.add_prefix(made, len(points), sample - mean, mean, axes, workers)
        if zone_count:
            zones.add_zones(made, len(points), zone_count, workers)
        return made

    return mock.patch.object(scan, "encode", encode)


def through_zones(data, queries):
    with forced(zone_count=5, length=8):
        return Index(data, algorithm="brute").knn(queries, some(data, 3))


def by_products(data, queries):
    """Wide enough for bytes, and with queries so long that the codes decline them."""
    wide, long = (np.tile(each, 100 // data.shape[1] + 1) for each in (data, queries))
    return knnfast.knn(wide, 32.0 * np.resize(long, (13, wide.shape[1])), algorithm="brute")


def searches(algorithm):
    def index(data, **options):
        return Index(data, algorithm=algorithm, **options)

    def knn(data, queries, most=1, **options):
        return knnfast.knn(data, queries, some(data, most), algorithm=algorithm, **options)

    calls = {
        "knn": lambda x, q: knn(x, q, 3),
        "knn of one": lambda x, q: index(x).knn(q[-1]),
        "knn with large k": lambda x, q: knn(x, q, 100),
        "knn of own rows": lambda x, q: index(x).knn(k=some(x[1:], 2)) if len(x) > 1 else [],
        "manhattan": lambda x, q: knn(x, q, metric="manhattan"),
        "cosine": lambda x, q: knn(x, q, metric="cosine"),
        "cubes": lambda x, q: knn(x, q, p=3),
        "periodic": lambda x, q: knn(x, q, boxsize=256),
        "radius": lambda x, q: index(x).radius(q, reach(x)),
        "count": lambda x, q: index(x).count(q, reach(x)),
        "pairs": lambda x, q: index(q).pairs(reach(x)),
        "components": lambda x, q: index(q).components(reach(x)),
        "spanning tree": lambda x, q: index(q).spanning_tree(),
        "box": lambda x, q: index(x).box(q[-1], np.inf),
    }
    return {f"{name} by {algorithm}": call for name, call in calls.items()}


CALLS = {
    **searches("kd_tree"),
    **searches("brute"),
    "auto": lambda x, q: knnfast.knn(x, q),
    "zones and a prefix": through_zones,
    "products": by_products,
    "sparse knn": lambda x, q: knnfast.knn(thinned(x), thinned(q), some(x, 3), metric="cosine"),
    "sparse radius": lambda x, q: Index(thinned(x), p=1).radius(q, reach(x)),
    "sparse cdist": lambda x, q: knnfast.cdist(thinned(q), thinned(x)),
    "updates": after_updates,
    "radius of one": lambda x, q: Index(x).radius(q[-1], reach(x)),
    "small with limits": lambda x, q: knnfast.knn(x, q, max_distance=9.0, mask=labels(x) < 2),
    "inner product": lambda x, q: Index(x, "inner_product").knn(q, some(x, 3)),
    "gaps": lambda x, q: Index(x, "nan_euclidean").radius(q, reach(x)),
    "correlation": lambda x, q: knnfast.knn(x, q, metric="correlation"),
    "weights": lambda x, q: Index(x, metric_params={"w": np.arange(x.shape[1])}).knn(q),
    "cdist by a formula": lambda x, q: knnfast.cdist(q, x, "canberra"),
    "density": density,
    "neighbor_list": bonds,
    "cdist": lambda x, q: knnfast.cdist(q, x),
    "cdist turned": lambda x, q: knnfast.cdist(x, q, "chebyshev"),
    "cdist of directions": lambda x, q: knnfast.cdist(q, x, "cosine"),
    "hamming": lambda x, q: knnfast.knn(x, q, some(x, 3), metric="hamming"),
    "jaccard of one": lambda x, q: Index(x, "jaccard").knn(q[-1]),
    "cdist of bits": lambda x, q: knnfast.cdist(q, x, "dice"),
    "select in rows": lambda x, q: knnfast.select_k(x, some(x[0], 2)),
    "select in columns": lambda x, q: knnfast.select_k(x, some(x, 40), axis=0, largest=True),
    "select in all": lambda x, q: knnfast.select_k(x.reshape(-1), some(x, 5)),
    "classify": lambda x, q: knnfast.classify(x, labels(x), q, some(x, 3), scale="minmax"),
    "categories": with_categories,
    "regress": lambda x, q: knnfast.regress(x, x[:, 0], q, some(x, 3)),
    "ball": lambda x, q: KDTree(x).query_ball_point(q, reach(x), return_sorted=True),
    "count_neighbors": lambda x, q: KDTree(x).count_neighbors(KDTree(q), [0, reach(x)]),
}
