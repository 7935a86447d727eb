from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Metric

class Table:
    patches: int
    seconds_a_patch: float
    def __init__(
        self, metric: Metric, a: NDArray[Any], b: NDArray[Any], distances: NDArray[np.float64]
    ) -> None: ...
    def fill(self, start: int, stop: int) -> None: ...

def small_table(metric: Metric, a: object, b: object) -> NDArray[np.float64] | None: ...
