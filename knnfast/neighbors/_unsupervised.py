"""The estimators that need only the search, and the functions that make graphs."""

from typing import Any

from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from knnfast.neighbors._conventions import is_unknown_to_sklearn
from knnfast.neighbors._parent import scores_new_points
from knnfast.neighbors._search import KSearch, RadiusSearch


class NearestNeighbors(KSearch, RadiusSearch, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors`, searching with knnfast.

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [9, 9]]).kneighbors([[0, 0]])
    (array([[0., 5.]]), array([[0, 1]]))
    """


class KNeighborsTransformer(KSearch, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer`, searching with knnfast.

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [5]]).transform([[3]]).toarray()
    array([[0., 2., 2.]])
    """


class RadiusNeighborsTransformer(RadiusSearch, neighbors.RadiusNeighborsTransformer):
    """`sklearn.neighbors.RadiusNeighborsTransformer`, searching with knnfast.

    Examples
    --------
    >>> RadiusNeighborsTransformer(radius=2).fit([[0], [1], [5]]).transform([[2]]).toarray()
    array([[2., 1., 0.]])
    """


class LocalOutlierFactor(KSearch, neighbors.LocalOutlierFactor):
    """`sklearn.neighbors.LocalOutlierFactor`, searching with knnfast.

    Examples
    --------
    >>> LocalOutlierFactor(n_neighbors=2).fit_predict([[0], [1], [2], [50]])
    array([ 1,  1,  1, -1])
    """

    @available_if(scores_new_points)  # type: ignore[untyped-decorator]
    def score_samples(self, X: Any) -> Any:
        """Give minus the local outlier factor of each new point. Needs ``novelty=True``."""
        return super().score_samples(self._as_numbers(X))


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """`sklearn.neighbors.kneighbors_graph`, searching with knnfast.

    Examples
    --------
    >>> kneighbors_graph([[0], [1], [5]], 1).indices.tolist()
    [1, 0, 1]
    """
    search = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    return _taking(metric, neighbors.kneighbors_graph)(
        _fitted(X, search), n_neighbors, mode=mode, include_self=include_self, **search
    )


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """`sklearn.neighbors.radius_neighbors_graph`, searching with knnfast.

    Examples
    --------
    >>> radius_neighbors_graph([[0], [1], [5]], 1).nnz
    2
    """
    search = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    return _taking(metric, neighbors.radius_neighbors_graph)(
        _fitted(X, search), radius, mode=mode, include_self=include_self, **search
    )


def _taking(metric: Any, function: Any) -> Any:
    """scikit-learn's function, without its check of names if it does not know this one."""
    return function.__wrapped__ if is_unknown_to_sklearn(metric) else function


def _fitted(X: Any, search: dict[str, Any]) -> Any:
    """scikit-learn's graph functions take an estimator in place of points, and search with it."""
    return X if hasattr(X, "fit") else NearestNeighbors(**search).fit(X)
