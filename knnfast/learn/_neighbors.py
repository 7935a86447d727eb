"""The search that every prediction starts from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import as_array, as_choice, as_k, as_mask, as_points
from knnfast._base.metrics import DEFINITIONS, Definition, Params, check_domain, resolve_metric
from knnfast._base.names import column_names, matched
from knnfast._base.sparse import SparseRows
from knnfast._base.sparse_input import as_data, as_sparse
from knnfast._base.threads import check_workers
from knnfast._core.base import Metric
from knnfast._engines.protocol import Search
from knnfast._engines.settings import Settings
from knnfast._knn import knn
from knnfast._parts import nearest
from knnfast._parts.part import Part
from knnfast._results import MISSING
from knnfast._results import Neighbors as Found
from knnfast.learn._scaling import Scaling, check_scale
from knnfast.learn._tables.categories import CategoryTree, as_vectors, check_metric
from knnfast.learn._tables.features import Features, as_features, as_queries_for
from knnfast.learn._tables.preparation import FILL_ADVICE, MISSING_RULES, Preparation
from knnfast.learn._types import Integers, Neighbors

Mask = NDArray[np.bool_] | None
Table: TypeAlias = NDArray[Any] | Features
Batches = Iterator[tuple[slice, Neighbors]]


class Searching(NamedTuple):
    """How rows are prepared and measured. `classify` explains the options."""

    metric: str | None = None
    p: float | None = None
    metric_params: Params | None = None
    scale: str | None = None
    missing: str = "error"
    workers: int | None = None

    @property
    def options(self) -> dict[str, Any]:
        """Those that `knn` takes."""
        return {name: getattr(self, name) for name in ("metric", "p", "metric_params", "workers")}

    @property
    def definition(self) -> Definition:
        name = "minkowski" if self.metric is None else self.metric
        return DEFINITIONS[as_choice(name, "metric", tuple(DEFINITIONS))]

    def resolved(self, dims: int) -> Metric:
        return resolve_metric(self.metric, self.p, dims, params=self.metric_params)

    def fit(self, data: Features) -> Preparation:
        keeps_holes = self.definition.takes_nan and self.missing == "error"
        preparation = Preparation.fit(data, self.scale, "keep" if keeps_holes else self.missing)
        if preparation.coded:
            check_metric(self.definition, self.metric_params)
        return preparation


def as_table(data: ArrayLike | Table, how: Searching) -> Table:
    """Give ``data`` rows to count, but leave the pass over plain numbers to the search."""
    check_scale(how.scale, how.metric)
    as_choice(how.missing, "missing", MISSING_RULES)
    if isinstance(data, SparseRows):
        return data.as_points()
    with_holes = how.missing == "median" or (how.scale is not None and how.definition.takes_nan)
    if (features := as_features(data, with_holes)) is not None:
        return features
    matrix = as_data(data, "data")
    if isinstance(matrix, SparseRows) and how.scale is not None:
        if not matrix.is_frame:
            raise ValueError(
                f"data is sparse, and scale={how.scale!r} would fill in its zeros; scale the "
                "columns beforehand without shifting them, or use .toarray()"
            )
        return np.asarray(matrix)
    return data if isinstance(data, np.memmap) else matrix


def checked(table: Table, how: Searching) -> Table:
    """Check all the rows before some are taken, while an error can still name the row of data."""
    if isinstance(table, Features):
        how._replace(scale=None).fit(table).apply(table, "data")
        return table
    if isinstance(table, SparseRows):
        return table
    with _advice_on_holes():
        points = as_points(table, "data", takes_nan=how.definition.takes_nan)
    if how.scale is None:
        check_domain(points, how.resolved(points.shape[1]), "data")
    return points


def vectors_fitted_on(table: Table, rows: Integers | None, how: Searching) -> NDArray[Any]:
    """All of a checked table as points for any engine, with the preparation of some rows."""
    if not isinstance(table, Features):
        known = table if rows is None else table[rows]
        return table if how.scale is None else Scaling.fit(known, how.scale).apply(table, "data")
    preparation = how.fit(table if rows is None else table.take(rows))
    points, n_coded = preparation.apply(table, "data"), len(preparation.coded)
    return as_vectors(points, n_coded, points, how.resolved(0)) if n_coded else points


def find_neighbors(
    data: ArrayLike,
    queries: ArrayLike | None,
    k: int,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params | None = None,
    scale: str | None = None,
    missing: str = "error",
    mask: Mask = None,
    workers: int | None = None,
) -> Neighbors:
    """Search as `knnfast.knn` does, after a preparation that is fitted on the rows searched.

    Every slot is filled: a ``mask`` that leaves fewer than k rows is an error.

    Examples
    --------
    >>> distances, rows = find_neighbors([[0, 0], [1, 100]], [[1, 25]], 1, scale="minmax")
    >>> distances, rows
    (array([[0.75]]), array([[1]]))
    """
    how = Searching(metric, p, metric_params, scale, missing, workers)
    return find_all(as_table(data, how), matched(queries, column_names(data)), k, how, mask)


def find_all(table: Table, queries: Any, k: int, how: Searching, mask: Mask = None) -> Neighbors:
    [(_, found)] = find_in_batches(table, queries, k, how, mask, at_once=True)
    return found


def find_in_batches(
    table: Table, queries: Any, k: int, how: Searching, mask: Mask = None, at_once: bool = False
) -> Batches:
    """The neighbours of one run of queries after another. There is at least one."""
    k = as_k(k, len(table), queries is None)
    if mask is not None:
        mask = as_mask(mask, len(table)).copy()  # NumPy's indexing needs it to hold still
        available = max(int(np.count_nonzero(mask)) - (queries is None), 0)
        if k > available:
            raise ValueError(
                f"k is {k}, but only {available} rows of non-zero weight can be neighbours; lower k"
            )
    search = _search_features if isinstance(table, Features) else _search_numbers
    with _advice_on_holes():
        for span, found in search(table, queries, k, how, mask, at_once):  # type: ignore[arg-type]
            if how.definition.takes_nan and (found[1] == MISSING).any():
                raise ValueError(
                    f"a query has a number in common with fewer than {k} rows; lower k, or "
                    f"{FILL_ADVICE}"
                )
            yield span, found


@contextmanager
def _advice_on_holes() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if " has NaN in row " in str(error):
            error.args = (f"{error}; {FILL_ADVICE}",)
        raise


def _as_asked(queries: Any, may_stay_sparse: bool) -> Any:
    if (rows := as_sparse(queries, "queries")) is None:
        return as_array(queries, "queries")
    if not may_stay_sparse:
        return np.asarray(rows).reshape(queries.shape)
    return queries if queries.ndim == 1 else rows


def _search_numbers(
    table: NDArray[Any], queries: Any, k: int, how: Searching, mask: Mask, at_once: bool
) -> Batches:
    asked: Any = None if queries is None else _as_asked(queries, may_stay_sparse=how.scale is None)
    if asked is not None and asked.ndim > 2:  # which `knn` would take
        raise ValueError(f"queries must be 2-D, a row for each point, not of shape {asked.shape}")
    if how.scale is not None:
        points = as_points(table, "data")
        scaling = Scaling.fit(points if mask is None else points[mask], how.scale)
        table = scaling.apply(points, "data")
        asked = None if asked is None else scaling.apply(asked)
    count = len(table) if asked is None else len(asked) if asked.ndim == 2 else 1
    if at_once or (count - 1) * k <= nearest.SLOTS_A_BLOCK or isinstance(table, np.memmap):
        yield slice(None), knn(table, asked, k, mask=mask, **how.options)
        return
    settings = Settings(table.shape[1], **how.options)
    points = settings.points(table, "data")
    batched = points if asked is None else settings.queries(asked)[0]
    parts = [Part(settings.build(points, queries=count, k=k))]
    search = Search(settings.metric, batched, mask=mask, workers=settings.workers)
    yield from nearest.nearest_in_blocks(
        parts, search, k, first_own_row=0 if asked is None else None
    )


def _search_features(
    table: Features, queries: Any, k: int, how: Searching, mask: Mask, at_once: bool
) -> Batches:
    shown = np.arange(len(table)) if mask is None else np.flatnonzero(mask)
    preparation = how.fit(table if mask is None else table.take(shown))
    points, asked, is_one_point = preparation.apply(table, "data"), None, False
    if queries is not None:
        features, is_one_point = as_queries_for(table, queries)
        asked = preparation.apply(features, "queries")
    batches = None
    if n_coded := len(preparation.coded):
        metric = how.resolved(0)
        if CategoryTree.serves(metric, points, asked):
            tree = CategoryTree(points, n_coded, shown, asked, metric)
            if tree.beats_vectors(k):
                batches = tree.batches(k, check_workers(how.workers), at_once)
        if batches is None:
            known = points if mask is None else points[shown]
            asked = None if asked is None else as_vectors(asked, n_coded, known, metric)
            points = as_vectors(points, n_coded, known, metric)
    if batches is None:
        batches = _search_numbers(points, asked, k, how._replace(scale=None), mask, at_once)
    for span, found in batches:
        yield span, Found(found[0][0], found[1][0]) if is_one_point else found
