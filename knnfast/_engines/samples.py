"""Samples of the points. What they show only steers."""

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._core.scan import Coded


def sampled_rows(rows: int, size: int) -> NDArray[np.intp]:
    """A row from each of ``size`` stretches, at varied offsets lest rows repeat with the step."""
    stretches = np.arange(size)
    offsets = stretches * 0.6180339887 % 1 * (rows // size)
    return stretches * rows // size + offsets.astype(np.intp)


def sample_of(points: Points, size: int) -> Points:
    return points[sampled_rows(len(points), size)]


def codes_at(coded: Coded, positions: NDArray[np.intp]) -> NDArray[np.float32]:
    blocks = coded.blocks()
    block, lane = np.divmod(positions, blocks.shape[2])
    return np.ascontiguousarray(blocks[block, :, lane]).view(np.uint8).astype(np.float32)


def noise(count: int) -> NDArray[np.float64]:
    """Numbers around zero that follow no pattern. `numpy.random` is slow to import."""
    angles = np.square(np.arange(1.0, count + 1)) % 1009.123456789
    return np.asarray(np.sin(angles))


def spread_axes(points: Points, pairs: int = 12) -> float:
    """How many axes share the variance: one over the mean squared cosine of unrelated gaps.

    It is NaN, and so compares as false, if the gaps are zero or beyond float32.
    """
    with np.errstate(all="ignore"):
        sample = sample_of(points, 2 * pairs).astype(np.float32)
        gaps = sample[:pairs] - sample[pairs:]
        products = (gaps @ gaps.T).astype(np.float64)
        squares = products.diagonal()
        shared = np.square(squares).sum()
        return float((squares.sum() ** 2 - shared) / (np.square(products).sum() - shared))
