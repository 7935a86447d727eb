"""Rows that repeat. Ties go to the lower row, so only the first k copies can be among k nearest."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.threads import run_chunks
from knnfast._core.scan import count_earlier, find_originals
from knnfast._engines.costs import SECONDS_TO_MOVE_A_VALUE
from knnfast._engines.protocol import Mask
from knnfast._engines.samples import noise, sample_of

SAMPLED_ROWS = 256
ROWS_A_SAMPLED_ROW = 32
# Rows with fewer copies than this, on average, cost a search less than finding them would.
COPIES_WORTH_HIDING = 16


class Copies:
    def __init__(self, originals: NDArray[np.int32]) -> None:
        self._originals = originals
        self._last: tuple[int, Mask] = (-1, None)

    def first_few(self, count: int, mask: Mask = None) -> Mask:
        """A mask of the rows that are among the first ``count`` shown copies of their value."""
        if mask is not None:
            return mask & (count_earlier(self._originals, mask) < count)
        if (last := self._last)[0] != count:
            last = self._last = count, count_earlier(self._originals, None) < count
        return last[1]


def find_copies(points: Points) -> Copies | None:
    """None unless a sample has enough."""
    size = min(SAMPLED_ROWS, len(points) // ROWS_A_SAMPLED_ROW)
    repeats = np.count_nonzero(_originals(sample_of(points, size)) != np.arange(size))
    worthwhile = min(COPIES_WORTH_HIDING * size * size / 2 / len(points), size / 8)
    return Copies(_originals(points)) if repeats > worthwhile else None


def _originals(points: Points) -> NDArray[np.int32]:
    table = np.zeros(1 << (3 * len(points) // 2).bit_length(), np.int64)
    originals = np.empty(len(points), np.int32)
    seconds = SECONDS_TO_MOVE_A_VALUE * (points.shape[1] + 100)
    find = partial(find_originals, points, noise(points.shape[1]), table, originals)
    run_chunks(find, len(points), 1, seconds)
    return originals
