from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Measure, Search

SPLIT_RULES: tuple[str, ...]
BLOCK_SIZE: int

class Splitter:
    rows: NDArray[np.int32]
    depth: int
    def __init__(
        self, source: NDArray[Any], rule: str, leaf_size: int, tree: Tree | None = None
    ) -> None: ...
    def sketch(self, start: int, stop: int) -> None: ...
    def split(self, depth: int, last_depth: int, start: int, stop: int) -> None: ...

class Tree:
    values: NDArray[np.uint8]
    rows: NDArray[np.uint8]
    lowest_nodes: int
    def __init__(self, source: NDArray[Any], leaf_size: int) -> None: ...
    def build_at_once(self, source: NDArray[Any], rule: str) -> None: ...
    def fill_leaves(self, source: NDArray[Any], start: int, stop: int) -> None: ...
    def fill_upper_levels(self) -> None: ...
    def copy_points(self, out: NDArray[Any], start: int, stop: int) -> None: ...
    def search(
        self,
        search: Search,
        queries: NDArray[Any] | None,
        order: NDArray[np.int32] | None,
        first_slot: int,
        start: int,
        stop: int,
    ) -> int: ...
    def nearest_to_few(
        self, measure: Measure, queries: object, k: object, mask: NDArray[np.bool_] | None
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]] | None: ...
    def box(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> NDArray[np.intp]: ...
