from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Request
from knnfast._core.hits import HitList

STRIPE_SIZE: int

class Bits:
    dims: int
    slices: int
    stripes: int
    group_limit: int
    patch_shape: tuple[int, int]
    def __init__(
        self, coefficient: str, reading: str, rows: int, dims: int, planes: int
    ) -> None: ...
    def words_of(self, rows: NDArray[np.intp]) -> NDArray[np.uint32]: ...
    def pack(self, data: NDArray[Any], start: int, stop: int) -> int: ...
    def search(
        self,
        queries: NDArray[Any] | None,
        request: Request,
        hits: HitList | None,
        start: int,
        stop: int,
    ) -> None: ...
    def fill(
        self, queries: NDArray[Any], distances: NDArray[np.float64], start: int, stop: int
    ) -> None: ...
