"""The shapes of kernel density: their heights, and the volumes under them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Shape(NamedTuple):
    """Distances are in bandwidths, and a height is 1 at distance 0."""

    is_compact: bool  # whether it is 0 from distance 1 on
    log_height: Callable[[Floats], Floats]
    log_volume: Callable[[int], float]  # in so many dimensions, over that of the unit ball


def _cosine_volume(dims: int) -> float:
    """The integral of dims x^(dims - 1) cos(x pi / 2) to 1, by the series of the sine in 1 - x."""
    total, term = 0.0, math.pi / 2 / (dims + 1)
    for order in range(dims + 2, dims + 32, 2):
        total += term
        term *= -((math.pi / 2) ** 2) / (order * (order + 1))
    return total


SHAPES = {
    "gaussian": Shape(
        False, lambda x: -x * x / 2, lambda dims: dims / 2 * math.log(2) + math.lgamma(dims / 2 + 1)
    ),
    "tophat": Shape(True, np.zeros_like, lambda dims: 0),
    "epanechnikov": Shape(True, lambda x: np.log1p(-x * x), lambda dims: math.log(2 / (dims + 2))),
    "exponential": Shape(False, np.negative, lambda dims: math.lgamma(dims + 1)),
    "linear": Shape(True, lambda x: np.log1p(-x), lambda dims: -math.log(dims + 1)),
    "cosine": Shape(
        True,
        lambda x: np.log(np.sin((1 - x) * (math.pi / 2))),
        lambda dims: math.log(_cosine_volume(dims)),
    ),
}


class Kernel(NamedTuple):
    shape: str
    bandwidth: float
    # A sum of weighted heights may be off by the one, plus the other times itself.
    absolute: float = 0
    relative: float = 0

    def log_volume(self, dims: int) -> float:
        """What makes a height a density, under the Euclidean metric."""
        ball = dims / 2 * math.log(math.pi) - math.lgamma(dims / 2 + 1)
        return ball + SHAPES[self.shape].log_volume(dims) + dims * math.log(self.bandwidth)
