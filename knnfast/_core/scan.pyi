from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Metric, Request
from knnfast._core.hits import HitList

CELL_LIMIT: int
GROUP_LIMIT: int
POSITIONS_A_STEP: int
POSITIONS_A_STRIPE: int

def tiles() -> list[str]: ...
def can_be_coded(metric: Metric) -> bool: ...
def find_originals(
    data: NDArray[Any],
    weights: NDArray[np.float64],
    table: NDArray[np.int64],
    originals: NDArray[np.int32],
    start: int,
    stop: int,
) -> None: ...
def count_earlier(
    originals: NDArray[np.int32], mask: NDArray[np.bool_] | None
) -> NDArray[np.int32]: ...

class Coded:
    axes: int
    top: int
    def blocks(self) -> NDArray[np.int32]: ...
    def room_for(self, count: int) -> Coded: ...
    def copy_from(self, source: Coded, order: NDArray[np.int32], start: int, stop: int) -> None: ...
    def label(
        self, centres: Coded, count: int, labels: NDArray[np.int32], start: int, stop: int
    ) -> None: ...
    def move_centres(self, centres: Coded, count: int, labels: NDArray[np.int32]) -> None: ...

class Codes:
    tiled: Coded
    zone_count: int
    rows_by_zone: NDArray[np.int32] | None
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
    def begin_prefix(
        self,
        points: NDArray[np.uint8],
        mean_products: NDArray[np.float64],
        scale: float,
        gain: float,
        usual_rest: float,
    ) -> None: ...
    def make_prefixes(self, start: int, stop: int) -> None: ...
    def finish_prefix(self) -> None: ...
    def set_zones(
        self,
        tiled: Coded,
        order: NDArray[np.int32],
        rows: NDArray[np.int32],
        centres: Coded,
        starts: NDArray[np.intp],
        stops: NDArray[np.intp],
    ) -> None: ...
    def measure_walls(self, start: int, stop: int) -> None: ...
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
    threads: int
    def __init__(
        self,
        data: NDArray[Any],
        codes: Codes | None,
        queries: NDArray[Any],
        unchecked: bool,
        slots: NDArray[np.int32] | None = None,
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
