from typing import Any

import numpy as np
from numpy.typing import NDArray

DIMS_LIMIT: int

class Crystal:
    cutoff: float
    radius: float
    count: float
    overshot: bool
    points: NDArray[np.float64]
    homes: NDArray[np.intp]
    def __init__(
        self,
        positions: NDArray[np.float64],
        cell: NDArray[np.float64],
        periodic: tuple[bool, ...],
        cutoff: float,
    ) -> None: ...
    def place_images(self) -> None: ...
    def near_images(self, half: bool) -> tuple[NDArray[np.intp], NDArray[np.intp]]: ...
    def write_bonds(
        self, offsets: NDArray[np.intp], columns: tuple[NDArray[Any], ...], start: int, stop: int
    ) -> None: ...
