"""The search that every prediction starts from."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import as_array, as_k, as_mask, as_matrix, as_points
from knnfast._base.names import column_names, matched
from knnfast._engines.protocol import Search
from knnfast._engines.settings import Settings
from knnfast._knn import knn
from knnfast._parts import nearest
from knnfast._parts.part import Part
from knnfast.learn._scaling import Scaling, check_scale
from knnfast.learn._types import Neighbors

Mask = NDArray[np.bool_] | None


def as_table(data: ArrayLike) -> NDArray[Any]:
    """Give ``data`` rows to count, but leave the pass over its values to the search."""
    matrix = as_matrix(data, "data")
    return data if isinstance(data, np.memmap) else matrix


def find_neighbors(
    data: ArrayLike,
    queries: ArrayLike | None,
    k: int,
    *,
    metric: str | None = None,
    p: float | None = None,
    scale: str | None = None,
    mask: Mask = None,
    workers: int | None = None,
) -> Neighbors:
    """Search as `knnfast.knn` does, after scaling that is fitted on the rows searched.

    Every slot is filled: a ``mask`` that leaves fewer than k rows is an error.

    Examples
    --------
    >>> distances, rows = find_neighbors([[0, 0], [1, 100]], [[1, 25]], 1, scale="minmax")
    >>> distances, rows
    (array([[0.75]]), array([[1]]))
    """
    check_scale(scale, metric)
    table, asked = _prepare(data, queries, k, scale, mask)
    return knn(table, asked, k, metric=metric, p=p, mask=mask, workers=workers)


def find_in_batches(
    data: ArrayLike,
    queries: ArrayLike | None,
    k: int,
    *,
    metric: str | None,
    p: float | None,
    scale: str | None,
    mask: Mask,
    workers: int | None,
) -> Iterator[tuple[slice, Neighbors]]:
    """What `find_neighbors` gives, for one run of queries after another. There is at least one."""
    check_scale(scale, metric)
    table, asked = _prepare(data, queries, k, scale, mask)
    k = as_k(k, len(table), asked is None)
    count = len(table) if asked is None else len(asked) if asked.ndim == 2 else 1
    if (count - 1) * k <= nearest.SLOTS_A_BLOCK or isinstance(table, np.memmap):
        yield slice(None), knn(table, asked, k, metric=metric, p=p, mask=mask, workers=workers)
        return
    settings = Settings(table.shape[1], metric, p, workers=workers)
    points = settings.points(table, "data")
    batched = points if asked is None else settings.queries(asked)[0]
    parts = [Part(settings.build(points, queries=count, k=k))]
    search = Search(settings.metric, batched, mask=mask, workers=settings.workers)
    yield from nearest.nearest_in_blocks(
        parts, search, k, first_own_row=0 if asked is None else None
    )


def _prepare(
    data: ArrayLike, queries: ArrayLike | None, k: int, scale: str | None, mask: Mask
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The data and the queries as scaled arrays, once the mask is known to leave k rows."""
    table, queries = as_table(data), matched(queries, column_names(data))
    asked = None if queries is None else as_array(queries, "queries")
    if asked is not None and asked.ndim > 2:  # which `knn` would take
        raise ValueError(f"queries must be 2-D, a row for each point, not of shape {asked.shape}")
    as_k(k, len(table), asked is None)
    if mask is not None:
        mask = as_mask(mask, len(table)).copy()  # NumPy's indexing needs it to hold still
        available = max(int(np.count_nonzero(mask)) - (asked is None), 0)
        if k > available:
            raise ValueError(
                f"k is {k}, but only {available} rows of non-zero weight can be neighbours; lower k"
            )
    if scale is None:
        return table, asked
    points = as_points(table, "data")
    scaling = Scaling.fit(points if mask is None else points[mask], scale)
    return scaling.apply(points, "data"), None if asked is None else scaling.apply(asked)
