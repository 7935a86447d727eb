from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Measure

class Table:
    patches: int
    seconds_a_patch: float
    def __init__(
        self, measure: Measure, a: NDArray[Any], b: NDArray[Any], distances: NDArray[np.float64]
    ) -> None: ...
    def fill(self, start: int, stop: int) -> None: ...

def small_table(measure: Measure, a: object, b: object) -> NDArray[np.float64] | None: ...
