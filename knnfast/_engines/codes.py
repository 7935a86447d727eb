"""Building the 8-bit codes that screen a scan: whether to divide the points, then coding them."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.threads import run_chunks
from knnfast._core.base import Metric
from knnfast._core.scan import CELL_LIMIT, Codes, tiles
from knnfast._engines.costs import seconds_to_code

# A smaller cell saves less than it costs to enter.
ROWS_A_CELL = 128
SAMPLED_ROWS_A_CELL = 8
# Cells pay if they leave at most this share of the squared spread of the points.
SPREAD_WORTH_CELLS = 1 / 8
# With fewer values the scan is too short to gain by skipping cells, and only finer codes count.
VALUES_WORTH_SKIPPING = 2**18
# The fewest cells are taken that leave within this factor of what the most would.
NEARLY_THE_LEAST_SPREAD = 1.5


def best_tile() -> str:
    return tiles()[-1]


def sample_of(points: Points, size: int) -> Points:
    """A row from each of ``size`` stretches, at varied offsets lest rows repeat with the step."""
    stretches = np.arange(size)
    offsets = stretches * 0.6180339887 % 1 * (len(points) // size)
    return points[stretches * len(points) // size + offsets.astype(np.intp)]


def encode(points: Points, metric: Metric, workers: int | None, queries: float) -> Codes:
    """Codes for about this many queries. A cell costs as much to make as a query to answer."""
    cells = int(min(len(points) // ROWS_A_CELL, queries / 4, CELL_LIMIT))
    labels = _divide(points, metric, cells, workers) if cells >= 8 else None
    return _encoded(points, metric, workers, labels)


def _encoded(
    points: Points, metric: Metric, workers: int | None, labels: NDArray[np.uint8] | None = None
) -> Codes:
    codes = Codes(points, metric, best_tile(), labels)
    a_row = seconds_to_code(1, points.shape[1])
    run_chunks(codes.fit_frames, codes.cell_count, workers, 128 * a_row)
    run_chunks(codes.encode, codes.blocks, workers, 16 * a_row)
    codes.finish()
    return codes


def _divide(
    points: Points, metric: Metric, most_cells: int, workers: int | None
) -> NDArray[np.uint8] | None:
    """The cell of each row, or None if the points are too evenly spread to gain from cells."""
    sample = _encoded(sample_of(points, SAMPLED_ROWS_A_CELL * most_cells), metric, 1)
    seeds, spreads = sample.pick_seeds(most_cells)
    worthwhile = SPREAD_WORTH_CELLS / (3 if points.size < VALUES_WORTH_SKIPPING else 1)
    if not spreads[-1] < worthwhile * spreads[0]:
        return None
    cells = int(np.argmax(spreads <= NEARLY_THE_LEAST_SPREAD * spreads[-1])) + 1
    labels = np.empty(len(points), np.uint8)
    a_row = seconds_to_code(1, points.shape[1]) * (1 + cells / 100)
    run_chunks(
        partial(sample.label, seeds[:cells], points, labels), len(points), workers, a_row, 32
    )
    return labels
