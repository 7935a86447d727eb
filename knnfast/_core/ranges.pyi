from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Measure, Search
from knnfast._core.tree import Tree

GROUP_SIZE: int

class Groups:
    def __init__(
        self,
        tree: Tree,
        queries: NDArray[Any] | Tree,
        order: NDArray[np.int32] | None,
        first_slot: int,
    ) -> None: ...
    def __len__(self) -> int: ...
    def count(self, search: Search, start: int, stop: int) -> int: ...
    def find(
        self, search: Search, of_rows: bool, by_row: bool, start: int, stop: int
    ) -> HitLog: ...
    def fill(self, histogram: Histogram, start: int, stop: int) -> int: ...

class HitLog:
    start: int
    stop: int
    hits: int
    too_big: bool
    def write(self, search: Search, as_pairs: bool) -> None: ...

def near_one(
    tree: Tree, measure: Measure, query: object, radius: object, listed: bool
) -> list[int] | int | None: ...

class Histogram:
    def __init__(
        self,
        tree: Tree,
        measure: Measure,
        radii: NDArray[np.float64],
        query_weights: NDArray[np.float64] | None,
        data_weights: NDArray[np.float64] | None,
        each_pair_once: bool,
    ) -> None: ...
    def totals(self) -> NDArray[Any]: ...
