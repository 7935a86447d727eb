from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Metric, Request
from knnfast._core.hits import HitList

CELL_LIMIT: int
GROUP_LIMIT: int

def tiles() -> list[str]: ...
def can_be_coded(metric: Metric) -> bool: ...

class Codes:
    cell_count: int
    blocks: int
    def __init__(
        self,
        data: NDArray[Any],
        metric: Metric,
        tile: str,
        labels: NDArray[np.uint8] | None = None,
    ) -> None: ...
    def fit_frames(self, start: int, stop: int) -> None: ...
    def encode(self, start: int, stop: int) -> None: ...
    def finish(self) -> None: ...
    def pick_seeds(self, count: int) -> tuple[NDArray[np.int32], NDArray[np.float64]]: ...
    def label(
        self,
        seeds: NDArray[np.int32],
        data: NDArray[Any],
        labels: NDArray[np.uint8],
        start: int,
        stop: int,
    ) -> None: ...

class Scan:
    def __init__(
        self, data: NDArray[Any], codes: Codes | None, queries: NDArray[Any], unchecked: bool
    ) -> None: ...
    def run(
        self,
        request: Request,
        start: int,
        stop: int,
        *,
        hits: HitList | None = None,
        part: int = 0,
        parts: int = 1,
    ) -> None: ...

def nearest_to_few(
    data: NDArray[Any],
    codes: Codes | None,
    metric: Metric,
    queries: object,
    k: object,
    mask: NDArray[np.bool_] | None,
    most: float,
) -> tuple[NDArray[np.float64], NDArray[np.intp]] | None: ...
