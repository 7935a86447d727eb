from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Metric, Request
from knnfast._core.hits import HitTable
from knnfast._core.tree import Batch, Tree

FLOCK_SIZE: int

def count_hits(tree: Tree, request: Request, batch: Batch, start: int, stop: int) -> int: ...

class HitLog:
    stop: int
    too_big: bool
    @property
    def nbytes(self) -> int: ...
    def __init__(
        self,
        tree: Tree,
        request: Request,
        batch: Batch,
        order: Literal["by_distance", "by_row", "rows_alone"],
        start: int,
        stop: int,
    ) -> None: ...
    def write(self, table: HitTable) -> None: ...

def near_one(
    tree: Tree, metric: Metric, query: object, radius: object, listed: bool
) -> list[int] | int | None: ...

class Histogram:
    def __init__(
        self,
        tree: Tree,
        metric: Metric,
        radii: NDArray[np.float64],
        query_weights: NDArray[np.float64] | None,
        data_weights: NDArray[np.float64] | None,
        each_pair_once: bool,
    ) -> None: ...
    def fill(self, batch: Batch, start: int, stop: int) -> int: ...
    def totals(self) -> NDArray[Any]: ...
