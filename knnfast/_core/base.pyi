from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from knnfast._base.metrics import Definition

TOO_FAR: str
TARGETS: tuple[str, ...]

def get_target() -> str: ...
def set_target(name: str) -> None: ...
def all_finite(array: NDArray[Any], start: int, stop: int) -> bool: ...
def zero_rows(array: NDArray[Any]) -> NDArray[np.bool_] | None: ...
def place_on_sphere(
    array: NDArray[Any], from_angles: bool, units: NDArray[np.float64], start: int, stop: int
) -> None: ...

class SuspectData(Exception): ...

class Metric:
    definition: Definition
    name: str
    p: float
    dims: int
    periods: NDArray[np.float64] | None
    def __init__(
        self,
        definition: Definition,
        p: float,
        dims: int,
        periods: NDArray[np.float64] | None = None,
    ) -> None: ...

class Request:
    def __init__(
        self,
        goal: Literal["nearest", "count", "within"],
        metric: Metric,
        *,
        radii: float | NDArray[np.float64],
        mask: NDArray[np.bool_] | None,
        skip: Literal["skip_nothing", "skip_own_row", "skip_up_to_own_row"],
        indices: NDArray[np.intp] | None,
        distances: NDArray[np.float64] | None,
    ) -> None: ...
