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
    depth: int
    def __init__(
        self, source: NDArray[Any], rule: str, leaf_size: int, tree: Tree | None = None
    ) -> None: ...
    def sketch(self, start: int, stop: int) -> None: ...
    def split(self, depth: int, last_depth: int, start: int, stop: int) -> None: ...

class Batch:
    def __init__(
        self, queries: NDArray[Any] | Tree, order: NDArray[np.int32] | None = None
    ) -> None: ...
    def __len__(self) -> int: ...

class Tree:
    values: NDArray[np.uint8]
    rows: NDArray[np.uint8]
    lowest_nodes: int
    def __init__(self, source: NDArray[Any], leaf_size: int) -> None: ...
    def build_at_once(self, source: NDArray[Any], rule: str) -> None: ...
    def fill_leaves(self, source: NDArray[Any], start: int, stop: int) -> None: ...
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
    def nearest_to_few(
        self, metric: Metric, queries: object, k: object, mask: NDArray[np.bool_] | None
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]] | None: ...
    def box(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> NDArray[np.intp]: ...
