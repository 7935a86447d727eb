"""Distances between every pair of rows."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._index import Index


def cdist(
    a: ArrayLike,
    b: ArrayLike,
    metric: str | None = None,
    *,
    p: float | None = None,
    workers: int | None = None,
) -> NDArray[np.float64]:
    index = Index(b, metric, p, workers=workers)
    return index.radius(a, math.inf, order="row").distances.reshape(-1, len(index))
