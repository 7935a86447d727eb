"""scikit-learn's names for metrics, and its forms of radius result."""

import math
from collections.abc import Mapping
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import VALID_METRICS

from knnfast._base.checks import as_array
from knnfast._base.lenient import as_signed_radii
from knnfast._base.metrics import DEFINITIONS
from knnfast._engines.protocol import Search
from knnfast._index import Index
from knnfast._parts.snapshots import Snapshot
from knnfast._results import MISSING, Hits, Neighbors

OUR_METRICS = {
    **{name: definition.name for name, definition in DEFINITIONS.items()},
    **{"l2": "euclidean", "l1": "manhattan", "infinity": "chebyshev", "p": "minkowski"},
}
NAMED_EXPONENTS: dict[object, str] = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def index_options(metric: object, params: Mapping[str, Any]) -> dict[str, Any] | None:
    """Spell a metric and its parameters as `Index` takes them, or None if it has no such metric."""
    if not isinstance(metric, str) or metric not in OUR_METRICS:
        return None
    options: dict[str, Any] = {"metric": OUR_METRICS[metric]}
    given = {name: value for name, value in params.items() if name != "w" or value is not None}
    if options["metric"] == "minkowski":
        if not isinstance(p := given.pop("p", 2), Real):
            return None
        is_named = p in NAMED_EXPONENTS and not given
        options = {"metric": NAMED_EXPONENTS[p]} if is_named else {"metric": "minkowski", "p": p}
    elif metric == "mahalanobis" and "V" in given:  # the trees also take the covariance itself
        covariance = given.pop("V")
        if given.get("VI") is None and covariance is not None:
            given["VI"] = np.linalg.inv(covariance)
    if given.keys() - DEFINITIONS[options["metric"]].parameters:
        return None
    return {**options, "metric_params": given} if given else options


def is_unknown_to_sklearn(metric: object) -> bool:
    return (
        isinstance(metric, str) and metric in DEFINITIONS and metric not in VALID_METRICS["brute"]
    )


def takes_sparse(options: dict[str, Any] | None) -> bool:
    """Whether an `Index` with these `index_options` can hold sparse rows."""
    if options is None or "metric_params" in options:
        return False
    return bool(DEFINITIONS[options["metric"]].sparse)


def with_unknown_distances(found: Neighbors, own_rows_left_out: bool) -> Neighbors:
    """Give the empty slots the lowest other rows, at NaN: those have no column in common."""
    distances, rows = found
    lowest = np.arange(rows.shape[1] + 1)
    for query in np.flatnonzero(rows[:, -1] == MISSING):
        is_empty = rows[query] == MISSING
        taken = np.append(rows[query], query if own_rows_left_out else MISSING)
        rows[query, is_empty] = np.setdiff1d(lowest, taken)[: is_empty.sum()]
        distances[query, is_empty] = np.nan
    return found


def _search_within(
    index: Index, queries: Any, r: Any, workers: int | None
) -> tuple[Snapshot, Search]:
    """scikit-learn also takes an array of one radius for all the queries."""
    if not isinstance(r, float) and (radii := as_array(r, "r")).shape == (1,):
        r = radii[0]
    return index._search(queries, r, None, workers, check_radii=as_signed_radii)[:2]


def count_within(index: Index, queries: Any, r: Any) -> NDArray[np.intp]:
    """As `Index.count`, which would refuse a negative radius."""
    snapshot, search = _search_within(index, queries, r, None)
    return snapshot.count(search)


def find_within(
    index: Index, queries: Any, r: Any, measured: bool, is_sorted: bool, workers: int | None = None
) -> Hits:
    """Search by radius, and spend nothing on distances or their order unless they are wanted."""
    snapshot, search = _search_within(index, queries, r, workers)
    if not measured:
        return snapshot.within(search, "rows_alone")
    return snapshot.within(search, "by_distance" if is_sorted else "by_row")


def split_by_query(flat: NDArray[Any], offsets: NDArray[np.intp]) -> NDArray[np.object_]:
    """Cut flat results into an array that holds one array for each query."""
    parts = [flat[start:stop] for start, stop in pairwise(offsets.tolist())]
    return np.fromiter(parts, object, len(parts))
