from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Request
from knnfast._core.hits import HitList

GROUP_LIMIT: int
PANEL_SIZE: int
PATCH_SHAPE: tuple[int, int]

def use_extensions(allowed: bool) -> None: ...

class Bits:
    dims: int
    panels: int
    words: int
    planes: int
    def __init__(
        self, coefficient: str, reading: str, rows: int, dims: int, planes: int
    ) -> None: ...
    def by_panel(self) -> NDArray[np.uint32]: ...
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
