"""Drop-ins for scikit-learn's DBSCAN and HDBSCAN, which never hold the list of neighbours.

They subclass scikit-learn's, and leave to it the metrics and the input that knnfast lacks.
``backend_`` tells who did the work.
"""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import unwrap
from types import FunctionType
from typing import Any, Self

import numpy as np

try:
    from sklearn import cluster
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'knnfast.cluster needs scikit-learn: pip install "knnfast[sklearn]"', name=error.name
    ) from error

from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn.cluster._hdbscan import hdbscan
from sklearn.utils.validation import _check_sample_weight, validate_data

from knnfast._base.lenient import as_rounded_data, refuse_masked
from knnfast._core.graph import fill_linkage
from knnfast._engines.protocol import Engine, Search
from knnfast._engines.settings import Settings
from knnfast._engines.sparse import why_not_sparse
from knnfast._parts.components import clusters
from knnfast._parts.spanning import spanning_tree
from knnfast.cluster._selection import labels_and_probabilities
from knnfast.neighbors import NearestNeighbors
from knnfast.neighbors._conventions import index_options

__all__ = ["DBSCAN", "HDBSCAN"]


def _settings(model: Any, X: Any, params: Mapping[str, Any]) -> Settings | None:
    """None leaves it to scikit-learn: to search, to estimate parameters, or to refuse."""
    if (options := index_options(model.metric, params)) is None:
        return None
    workers = model.n_jobs if model.n_jobs in (None, -1) else int(effective_n_jobs(model.n_jobs))
    try:
        settings = Settings(X.shape[1], **options, workers=workers)
    except (TypeError, ValueError):
        return None
    return None if issparse(X) and why_not_sparse(settings.metric) else settings


def _prepared(X: Any, settings: Settings, min_samples: int) -> tuple[Engine, Search]:
    """An engine for a checked table, and the search of its own rows."""
    points = X if issparse(X) else as_rounded_data(X, "X")[0]
    engine = settings.build(settings.points(points, "X"), k=min(min_samples, X.shape[0]))
    return engine, Search(settings.metric, None, workers=settings.workers)


class DBSCAN(cluster.DBSCAN):
    """`sklearn.cluster.DBSCAN`, with its labels, in memory proportional to the rows.

    Examples
    --------
    >>> DBSCAN(eps=1, min_samples=2).fit_predict([[0], [1], [5], [8], [9]]).tolist()
    [0, 0, -1, 1, 1]
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the core samples and the clusters."""
        self._validate_params()
        refuse_masked(X, "X")
        refuse_masked(sample_weight, "sample_weight")
        return self._fit(X, sample_weight)

    def _fit(self, X: Any, sample_weight: Any) -> Self:
        params = {"p": self.p} if self.metric == "minkowski" else {}
        table = validate_data(self, X, accept_sparse="csr")
        if (settings := _settings(self, table, params | (self.metric_params or {}))) is None:
            return self._fit_in_parent(X, sample_weight)
        NearestNeighbors(
            algorithm=self.algorithm, metric=self.metric, metric_params=self.metric_params, p=self.p
        )._check_algorithm_metric()
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, table).astype(np.float64)
        engine, search = _prepared(table, settings, self.min_samples)
        search = search._replace(radii=float(self.eps))
        self.labels_, is_core = clusters(engine, search, self.min_samples, sample_weight)
        cores = self.core_sample_indices_ = np.flatnonzero(is_core)
        points = table[cores] if issparse(table) else table.take(cores, 0)  # a tenth of the time
        self.components_ = points if len(cores) else np.empty((0, table.shape[1]))
        self.backend_ = "knnfast"
        return self

    def _fit_in_parent(self, X: Any, sample_weight: Any) -> Self:
        super().fit(X, sample_weight=sample_weight)
        self.backend_ = "sklearn"
        return self


class HDBSCAN(cluster.HDBSCAN):
    """`sklearn.cluster.HDBSCAN`, on knnfast's spanning tree.

    Edges of equal length are taken in the order of their rows.

    Examples
    --------
    >>> points = [[0], [1], [2], [20], [21], [22], [90]]
    >>> HDBSCAN(min_cluster_size=3, copy=True).fit_predict(points).tolist()
    [0, 0, 0, 1, 1, 1, -1]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the hierarchy, and the clusters in it."""
        self._validate_params()
        refuse_masked(X, "X")
        return self._fit(X, y)

    def _fit(self, X: Any, y: Any) -> Self:
        """The parent's ``fit`` has no hooks, so it runs with our steps in place of its globals."""
        fit = unwrap(super().fit.__func__)
        ours = {
            "_hdbscan_prims": partial(self._hierarchy, hdbscan._hdbscan_prims),
            "_hdbscan_brute": partial(self._hierarchy, hdbscan._hdbscan_brute),
            "tree_to_labels": labels_and_probabilities,
        }
        FunctionType(fit.__code__, fit.__globals__ | ours)(self, X, y)
        return self

    def _fit_in_parent(self, X: Any, y: Any) -> Self:
        super().fit(X, y)
        self.backend_ = "sklearn"
        return self

    def _hierarchy(self, theirs: Callable[..., Any], X: Any, **arguments: Any) -> Any:
        settings = _settings(self, X, self.metric_params or {})
        self.backend_ = "sklearn" if settings is None else "knnfast"
        if settings is None:
            return theirs(X, **arguments)
        min_samples = arguments["min_samples"]
        # scikit-learn's brute force divides the core distances by alpha too, which cancels it.
        alpha = self.alpha if theirs is hdbscan._hdbscan_prims else 1
        engine, search = _prepared(X, settings, min_samples)
        pairs, lengths = spanning_tree(engine, search, min_samples, alpha)
        nodes = np.empty(len(pairs), hdbscan.HIERARCHY_dtype)
        nodes["value"] = lengths / self.alpha
        # Left and right are as after Prim's method, since they decide the order of the labels.
        fill_linkage(pairs, nodes["left_node"], nodes["right_node"], nodes["cluster_size"])
        return nodes
