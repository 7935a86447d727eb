import numpy as np
from numpy.typing import NDArray

from knnfast._base.kernels import Kernel
from knnfast._core.base import Metric
from knnfast._core.tree import Batch, Tree

def has_exact_sums(metric: Metric) -> bool: ...

class WeighedTree:
    def __init__(self, tree: Tree, metric: Metric, weights: NDArray[np.float64]) -> None: ...
    def sum_heights(
        self, kernel: Kernel, batch: Batch, logarithms: NDArray[np.float64], start: int, stop: int
    ) -> int: ...
