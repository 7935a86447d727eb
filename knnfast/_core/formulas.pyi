from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Metric, Request
from knnfast._core.hits import HitList

_Floats = NDArray[np.float64]
_Rows = NDArray[np.intp]
_Mask = NDArray[np.bool_] | None
_Ranking = tuple[_Floats, _Rows]

ADDED_LIMIT: float
PROXIED_P_LIMIT: float
GROUP_LIMIT: int
STRIPE_SIZE: int
CODED_LENGTH_LIMIT: float
CODED_DIMS_LIMIT: int
PATCH_SHAPE: tuple[int, int]

class Formula:
    kind: str
    norm: Metric
    axes: _Rows
    scales: _Floats
    factor: _Floats | None
    def __init__(
        self,
        kind: str,
        norm: Metric,
        axes: _Rows | None = None,
        weights: _Floats | None = None,
        scales: _Floats | None = None,
        factor: _Floats | None = None,
    ) -> None: ...
    def fill(
        self,
        a: NDArray[Any],
        b: NDArray[Any],
        distances: _Floats,
        turned: bool,
        start: int,
        stop: int,
    ) -> None: ...
    def small_table(self, a: object, b: object) -> _Floats | None: ...
    def search(
        self,
        data: NDArray[Any],
        codes: Codes | None,
        queries: NDArray[Any],
        request: Request,
        hits: HitList | None,
        start: int,
        stop: int,
    ) -> None: ...
    def nearest_to_few(
        self,
        data: NDArray[Any],
        codes: Codes | None,
        metric: Metric,
        queries: object,
        k: object,
        mask: _Mask,
        most: int,
    ) -> _Ranking | None: ...
    def search_nominees(
        self,
        data: NDArray[Any],
        nominees: tuple[_Rows, _Rows, _Rows],
        queries: NDArray[Any],
        request: Request,
        hits: HitList | None,
        start: int,
        stop: int,
    ) -> None: ...

class Placing:
    def __init__(
        self,
        formula: Formula,
        dims: int,
        centre: _Floats | None = None,
        lengths: _Floats | None = None,
    ) -> None: ...
    def set_largest_size(self, size: float) -> None: ...
    def place(
        self, array: NDArray[Any], proxies: _Floats, sizes: _Floats, start: int, stop: int
    ) -> None: ...
    def reaches(self, request: Request, first_slot: int, sizes: _Floats) -> _Floats: ...
    def open_reaches(
        self, request: Request, first_slot: int, sizes: _Floats, near: _Ranking
    ) -> _Floats: ...
    def nearest_to_few(
        self,
        data: NDArray[Any],
        nominate: Callable[[_Floats, int, _Mask], _Ranking | None],
        metric: Metric,
        queries: object,
        k: object,
        mask: _Mask,
    ) -> _Ranking | None: ...

class Codes:
    def __init__(
        self,
        formula: Formula,
        data: NDArray[Any],
        centre: _Floats,
        half_width: float = 0,
        order: _Rows | None = None,
        stripes: _Floats | None = None,
    ) -> None: ...
    def encode(self, start: int, stop: int) -> None: ...

def survey_rows(
    data: NDArray[Any], centre: _Floats, spreads: _Floats, start: int, stop: int
) -> None: ...
def centre_rows(data: NDArray[Any], centred: _Floats, start: int, stop: int) -> None: ...
