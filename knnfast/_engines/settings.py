"""The options of an index, checked once."""

from typing import Any

from numpy.typing import ArrayLike

from knnfast._base.checks import Points, as_choice, as_count, as_matrix, as_points, is_ready
from knnfast._base.metrics import check_domain, resolve_metric, with_periods
from knnfast._base.names import Names, matched
from knnfast._base.threads import check_workers, run_chunks
from knnfast._core.base import all_finite
from knnfast._core.tree import SPLIT_RULES
from knnfast._engines.protocol import ALGORITHMS, Engine, build_engine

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
    ) -> None:
        self.dims, self.names = dims, names
        if boxsize is not None:
            boxsize = matched(boxsize, names, "boxsize")
        self.measure = with_periods(resolve_metric(metric, p), boxsize, dims)
        self.algorithm = as_choice(algorithm, "algorithm", ALGORITHMS)
        self.split = as_choice(split, "split", SPLIT_RULES)
        self.leaf_size = None if leaf_size is None else as_count(leaf_size, "leaf_size")
        self.workers = check_workers(workers)

    def __reduce__(self) -> tuple[Any, ...]:
        measure, engine = self.measure, (self.algorithm, self.split, self.leaf_size)
        return Settings, (
            self.dims,
            measure.name,
            measure.p,
            *engine,
            measure.periods,
            self.workers,
            self.names,
        )

    def points(self, values: ArrayLike, name: str, first_row: int = 0) -> Points:
        """Checked points that the metric can measure."""
        matrix = as_matrix(values, name)
        points = matrix if self._is_fine(matrix) else as_points(matrix, name, first_row)
        check_domain(points, self.measure, name, first_row)
        return points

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

    def build(self, points: Points, algorithm: str | None = None) -> Engine:
        algorithm = algorithm or self.algorithm
        return build_engine(
            points, self.measure, algorithm, self.split, self.leaf_size, self.workers
        )

    def build_for(self, points: Points, queries: int, k: int) -> Engine:
        """An engine for one search, which may borrow the points."""
        options = self.algorithm, self.split, self.leaf_size, self.workers
        return build_engine(points, self.measure, *options, queries, k)
