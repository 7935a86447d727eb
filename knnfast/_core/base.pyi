from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

TOO_FAR: str
TARGETS: tuple[str, ...]

def get_target() -> str: ...
def set_target(name: str) -> None: ...
def all_finite(array: NDArray[Any], start: int, stop: int) -> bool: ...
def zero_rows(array: NDArray[Any]) -> NDArray[np.bool_] | None: ...
def place_on_sphere(
    array: NDArray[Any], from_angles: bool, units: NDArray[np.float64], start: int, stop: int
) -> None: ...

class Measure:
    name: str
    p: float
    periods: NDArray[np.float64] | None
    def __init__(
        self, name: str, p: float, periods: NDArray[np.float64] | None = None, dims: int = 0
    ) -> None: ...

class Search:
    goal: Literal["nearest", "count", "within"]
    skip: Literal["own", "up_to_own"] | None
    measure: Measure
    k: int
    by_row: bool
    radii: float | NDArray[np.float64]
    mask: NDArray[np.bool_] | None
    distances: NDArray[np.float64] | None
    indices: NDArray[np.intp]
    offsets: NDArray[np.intp] | None
    def __init__(
        self,
        goal: Literal["nearest", "count", "within"],
        measure: Measure,
        indices: NDArray[np.intp],
        distances: NDArray[np.float64] | None = None,
        k: int = 0,
        radii: float | NDArray[np.float64] = ...,
        mask: NDArray[np.bool_] | None = None,
        skip: Literal["own", "up_to_own"] | None = None,
        offsets: NDArray[np.intp] | None = None,
        by_row: bool = False,
    ) -> None: ...
