"""scikit-learn's names for metrics, and its forms of radius result."""

import math
from collections.abc import Mapping
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import as_array
from knnfast._base.lenient import as_signed_radii
from knnfast._index import Index
from knnfast._results import Hits

OUR_METRICS = {
    **dict.fromkeys(["euclidean", "l2"], "euclidean"),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], "manhattan"),
    **dict.fromkeys(["chebyshev", "infinity"], "chebyshev"),
    **{name: name for name in ["sqeuclidean", "cosine", "haversine"]},
}
NAMED_EXPONENTS: dict[object, str] = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def index_options(metric: object, params: Mapping[str, Any]) -> dict[str, Any] | None:
    """Spell a metric and its parameters as `Index` takes them, or None if it has no such metric."""
    if not isinstance(metric, str):
        return None
    if metric not in ("minkowski", "p"):
        return {"metric": OUR_METRICS[metric]} if metric in OUR_METRICS and not params else None
    p = params.get("p", 2)
    if not isinstance(p, Real) or params.get("w") is not None or params.keys() - {"p", "w"}:
        return None
    if p in NAMED_EXPONENTS:
        return {"metric": NAMED_EXPONENTS[p]}
    return {"metric": "minkowski", "p": p}


def _one_or_each(r: Any, queries: int) -> float | NDArray[np.float64]:
    """scikit-learn also takes an array of one radius for all the queries."""
    if not isinstance(r, float) and (radii := as_array(r, "r")).shape == (1,):
        r = radii[0]
    return as_signed_radii(r, "r", queries)


def count_within(index: Index, queries: Any, r: Any) -> NDArray[np.intp]:
    """As `Index.count`, which would refuse a negative radius."""
    view, points, _, count = index._prepare(queries)
    return view.count(points, _one_or_each(r, count), None, index._threads(None))


def find_within(
    index: Index, queries: Any, r: Any, measured: bool, is_sorted: bool, workers: int | None = None
) -> Hits:
    """Search by radius, and spend nothing on distances or their order unless they are wanted."""
    _, points, _, count = index._prepare(queries)
    radii, by_row = _one_or_each(r, count), not (measured and is_sorted)
    view = index._store.whole()
    return view.within(points, radii, None, index._threads(workers), by_row, measured)


def split_by_query(flat: NDArray[Any], offsets: NDArray[np.intp]) -> NDArray[np.object_]:
    """Cut flat results into an array that holds one array for each query."""
    parts = [flat[start:stop] for start, stop in pairwise(offsets.tolist())]
    return np.fromiter(parts, object, len(parts))
