"""The options of an index, checked once."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import (
    Points,
    as_choice,
    as_count,
    as_matrix,
    as_points,
    as_query_matrix,
    as_radii,
    as_searchable,
    is_ready,
)
from knnfast._base.metrics import Params, check_domain, resolve_metric
from knnfast._base.names import Names, matched
from knnfast._base.parameters import by_column_name
from knnfast._base.sparse_input import as_sparse
from knnfast._base.threads import check_workers, run_chunks
from knnfast._core.base import all_finite
from knnfast._core.small import are_few_points
from knnfast._core.tree import SPLIT_RULES
from knnfast._engines.choose import ALGORITHMS, build_engine
from knnfast._engines.costs import USUAL_K
from knnfast._engines.protocol import Engine, Radii
from knnfast._engines.sparse import as_served

BYTES_WORTH_THREADS = 2**24
SECONDS_TO_READ_A_BYTE = 3e-11


class Settings:
    """How points of ``dims`` columns are measured and indexed. `Index` explains the options."""

    def __init__(
        self,
        dims: int,
        metric: str | None = None,
        p: float | None = None,
        algorithm: str = "auto",
        split: str = "spread",
        leaf_size: int | None = None,
        boxsize: ArrayLike | None = None,
        workers: int | None = None,
        names: Names | None = None,
        metric_params: Params | None = None,
    ) -> None:
        self.dims, self.names = dims, names
        if boxsize is not None:
            boxsize = matched(boxsize, names, "boxsize")
        self.metric = resolve_metric(metric, p, dims, boxsize, by_column_name(metric_params, names))
        self.takes_nan = self.metric.definition.takes_nan
        self.algorithm = as_choice(algorithm, "algorithm", ALGORITHMS)
        self.split = as_choice(split, "split", SPLIT_RULES)
        self.leaf_size = None if leaf_size is None else as_count(leaf_size, "leaf_size")
        self.workers = check_workers(workers)

    def __reduce__(self) -> tuple[Any, ...]:
        metric, engine = self.metric, (self.algorithm, self.split, self.leaf_size)
        return Settings, (
            self.dims,
            metric.name,
            metric.p,
            *engine,
            metric.periods,
            self.workers,
            self.names,
            dict(metric.definition.params) or None,
        )

    def points(self, values: ArrayLike, name: str, first_row: int = 0) -> Points:
        """Checked points that the metric can measure."""
        if (rows := as_sparse(values, name, first_row=first_row)) is not None:
            values = as_served(rows, self.metric, name, self.algorithm)
            if values is rows.as_points():
                return rows.as_points()
        points = as_matrix(values, name)
        if not self._is_fine(points):
            points = as_points(points, name, first_row, takes_nan=self.takes_nan)
        check_domain(points, self.metric, name, first_row)
        return points

    def queries(self, values: ArrayLike, name: str = "queries") -> tuple[NDArray[Any], bool]:
        """Checked queries for a search in parts, and whether they were one 1-D point."""
        if are_few_points(values) and values.shape[1] == self.dims:
            check_domain(values, self.metric, name)
            return values, False
        if self.names:
            values = matched(values, self.names, name)
        if (rows := as_sparse(values, name, self.dims)) is not None:
            check_domain(rows.as_points(), self.metric, name)
            return rows.as_points(), np.ndim(values) == 1
        matrix, single = as_query_matrix(values, self.dims, name)
        queries = as_searchable(matrix, name, self.takes_nan)
        check_domain(queries, self.metric, name)
        return queries, single

    def block_of_queries(self, values: ArrayLike, name: str, first_row: int) -> Points:
        """As `points`, but queries may be sparse under any metric."""
        if (rows := as_sparse(values, name, self.dims, first_row)) is None:
            return self.points(values, name, first_row)
        check_domain(rows.as_points(), self.metric, name, first_row)
        return rows.as_points()

    def radii(self, values: ArrayLike, name: str, queries: int) -> Radii:
        return as_radii(values, name, queries, self.metric.definition.is_signed)

    def _is_fine(self, matrix: Points) -> bool:
        """The usual outcome of the check, on threads where the matrix is large enough for them."""
        if matrix.nbytes < BYTES_WORTH_THREADS or not is_ready(matrix):
            return False
        outcomes: list[bool] = []
        run_chunks(
            lambda start, stop: outcomes.append(all_finite(matrix, start, stop)),
            len(matrix),
            self.workers,
            SECONDS_TO_READ_A_BYTE * matrix.shape[1] * matrix.itemsize,
        )
        return all(outcomes)

    def build(
        self,
        points: Points,
        *,
        algorithm: str | None = None,
        queries: float = math.inf,
        k: int = USUAL_K,
    ) -> Engine:
        """As `build_engine`: given a number of queries, the engine may borrow the points."""
        return build_engine(
            points,
            self.metric,
            algorithm=algorithm or self.algorithm,
            split=self.split,
            leaf_size=self.leaf_size,
            workers=self.workers,
            queries=queries,
            k=k,
        )
