from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Metric, Request
from knnfast._core.hits import HitList

SPLIT_RULES: tuple[str, ...]
BLOCK_SIZE: int
CACHED_BYTES: int
LEAST_GUESSED_K: int

class Splitter:
    rows: NDArray[np.int32]
    def __init__(
        self, source: NDArray[Any], rule: str, leaf_size: int, tree: Tree | None = None
    ) -> None: ...
    def sketch(self, start: int, stop: int) -> None: ...
    def first_split(self) -> Split: ...

class Split:
    def __len__(self) -> int: ...
    def finish(self) -> None: ...
    def cut(self) -> None: ...
    def move(self, start: int, stop: int) -> None: ...
    def parts(self) -> list[Split]: ...

class Batch:
    def __init__(
        self, queries: NDArray[Any] | Tree, order: NDArray[np.int32] | None = None
    ) -> None: ...
    def __len__(self) -> int: ...

class Tree:
    rows: NDArray[np.uint8]
    lowest_nodes: int
    def __init__(self, source: NDArray[Any], leaf_size: int, row_count: int = 0) -> None: ...
    def impatient(self, queries: int, k: int) -> Tree: ...
    def with_own_nodes(self) -> Tree: ...
    def node_count(self, fitted: bool) -> int: ...
    def fit(self, splitter: Splitter) -> None: ...
    def build_at_once(
        self, source: NDArray[Any], rule: str, numbers: NDArray[np.int32] | None = None
    ) -> None: ...
    def fill_leaves(
        self, source: NDArray[Any], numbers: NDArray[np.int32] | None, start: int, stop: int
    ) -> None: ...
    def enclose(
        self, fitted: bool, mask: NDArray[np.bool_] | None, start: int, stop: int
    ) -> None: ...
    def copy_shown(
        self,
        mask: NDArray[np.bool_],
        out: NDArray[Any],
        numbers: NDArray[np.int32],
        filled: int,
        start: int,
        stop: int,
    ) -> int: ...
    def fill_upper_levels(self) -> None: ...
    def copy_points(
        self,
        out: NDArray[Any],
        first_row: int,
        mask: NDArray[np.bool_] | None,
        shown: NDArray[np.intp] | None,
        start: int,
        stop: int,
    ) -> None: ...
    def search(
        self, request: Request, batch: Batch, hits: HitList | None, start: int, stop: int
    ) -> int: ...
    def measure_rows(
        self,
        metric: Metric,
        query: NDArray[np.float64],
        out: NDArray[np.float64],
        start: int,
        stop: int,
    ) -> None: ...
    def nearest_to_few(
        self, metric: Metric, queries: object, k: object, mask: NDArray[np.bool_] | None
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]] | None: ...
    def box(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> NDArray[np.intp]: ...
