"""Prediction in one call, from the training rows to an answer for each query."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from knnfast._base.metrics import Params
from knnfast._base.names import column_names, matched
from knnfast.learn._inputs import check_length
from knnfast.learn._models import Classifier, Model, Regressor
from knnfast.learn._neighbors import Searching, Table, as_table, find_all, find_in_batches
from knnfast.learn._types import ClassWeight, Weights


def table_for(model: Model, data: ArrayLike | Table, how: Searching) -> Table:
    if model.weighs_by_distance and how.definition.is_signed:
        raise ValueError(
            f"metric={how.metric!r} gives distances below 0, so 1 / distance cannot weigh them; "
            "use uniform weights"
        )
    table = as_table(data, how)
    check_length(model.n_rows, model.noun, len(table))
    return table


def predict(model: Model, data: ArrayLike | Table, queries: Any, k: int, how: Searching) -> Any:
    table, queries = table_for(model, data, how), matched(queries, column_names(data))
    batches = find_in_batches(table, queries, k, how, model.mask)
    parts = [model.predict(neighbors) for _, neighbors in batches]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def classify(
    data: ArrayLike,
    labels: Any,
    queries: ArrayLike | None,
    k: int = 5,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params | None = None,
    scale: str | None = None,
    missing: str = "error",
    weights: Weights = "uniform",
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight = None,
    ties: str = "first",
    workers: int | None = None,
) -> Any:
    """Give each query the label that weighs most among its k nearest neighbours.

    Parameters
    ----------
    data : array-like of shape (n, d)
        A pandas, polars or Arrow frame may also have columns of times, and of text, booleans or
        categories, in which any two different values are 1 apart.
    labels : array-like of shape (n,) or (n, columns)
        Of any hashable type. Each column is voted on separately.
    queries : array-like of shape (m, d) or (d,), or None
        None classifies each row of ``data`` by the other rows. If both are data frames, their
        columns are matched by name.
    k : int
    metric, p, metric_params, workers
        As for `knnfast.Index`. They measure the points after scaling.
    scale : {None, "minmax", "standard"}
        Scaling of each column, fitted on ``data`` alone. A constant column is ignored.
    missing : {"error", "median"}
        A missing number or time is refused, or takes the median of its column in ``data``.
    weights : {"uniform", "distance"} or callable
        "distance" weighs by 1 / distance, and exact matches take all the weight. A function maps
        the (batch, k) distances to as many weights, of which infinite ones take all the weight.
    sample_weight : array-like of shape (n,), optional
        Multiplies each row's vote. Rows of weight zero are left out of the search and the scaling.
    class_weight : "balanced" or mapping, optional
        Multiplies the votes of each class. "balanced" gives all classes the same total weight;
        a class that the mapping omits has weight 1.
    ties : {"first", "nearest"}
        A tied vote goes to the first label in sorted order, or to that of the nearest neighbour
        among the tied classes.

    Returns
    -------
    ndarray of shape (m,) or (m, columns)
        Without the first axis for a 1-D query.

    Examples
    --------
    >>> classify([[0], [1], [5], [6]], ["low", "low", "high", "high"], [[2], [4]], k=3)
    array(['low', 'high'], dtype='<U4')
    """
    model = Classifier(
        labels,
        weights=weights,
        sample_weight=sample_weight,
        class_weight=class_weight,
        ties=ties,
        workers=workers,
    )
    how = Searching(metric, p, metric_params, scale, missing, workers)
    return predict(model, data, queries, k, how)


def class_probabilities(
    data: ArrayLike,
    labels: Any,
    queries: ArrayLike | None,
    k: int = 5,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params | None = None,
    scale: str | None = None,
    missing: str = "error",
    weights: Weights = "uniform",
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight = None,
    workers: int | None = None,
) -> tuple[Any, Any]:
    """Give each class's share of the vote among each query's k nearest neighbours.

    The parameters are those of `classify`.

    Returns
    -------
    classes : ndarray of shape (c,)
        In sorted order.
    probabilities : ndarray of shape (m, c)
        For several columns of labels, both are lists with one entry for each column.

    Examples
    --------
    >>> class_probabilities([[0], [1], [2], [6]], ["a", "a", "a", "b"], [[2]], k=4)
    (array(['a', 'b'], dtype='<U1'), array([[0.75, 0.25]]))
    """
    model = Classifier(
        labels,
        weights=weights,
        sample_weight=sample_weight,
        class_weight=class_weight,
        workers=workers,
    )
    how = Searching(metric, p, metric_params, scale, missing, workers)
    table, queries = table_for(model, data, how), matched(queries, column_names(data))
    found = find_all(table, queries, k, how, model.mask)
    return model.classes, model.probabilities(found)


def regress(
    data: ArrayLike,
    targets: ArrayLike,
    queries: ArrayLike | None,
    k: int = 5,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params | None = None,
    scale: str | None = None,
    missing: str = "error",
    weights: Weights = "uniform",
    sample_weight: ArrayLike | None = None,
    workers: int | None = None,
) -> Any:
    """Give each query the weighted mean of its k nearest neighbours' targets.

    ``targets`` holds finite numbers, in shape (n,) or (n, columns). The other parameters are those
    of `classify`.

    Returns
    -------
    ndarray of float64, of shape (m,) or (m, columns)

    Examples
    --------
    >>> regress([[0], [4], [9]], [10, 50, 90], [[2], [4]], k=2, weights="distance")
    array([30., 50.])
    """
    model = Regressor(targets, weights=weights, sample_weight=sample_weight, workers=workers)
    how = Searching(metric, p, metric_params, scale, missing, workers)
    return predict(model, data, queries, k, how)
