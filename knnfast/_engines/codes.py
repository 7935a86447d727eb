"""Building the 8-bit codes that screen a scan: coding, and what a sample says to add."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.threads import run_chunks
from knnfast._core.base import Metric
from knnfast._core.scan import CELL_LIMIT, POSITIONS_A_STEP, Codes, tiles
from knnfast._engines.costs import seconds_to_code
from knnfast._engines.prefix import add_prefix_if_it_pays
from knnfast._engines.samples import sample_of, spread_axes
from knnfast._engines.zones import add_zones, zones_worth_making

# A smaller cell saves less than it costs to enter.
ROWS_A_CELL = 128
SAMPLED_ROWS_A_CELL = 8
# Cells pay if they leave at most this share of the squared spread of the points.
SPREAD_WORTH_CELLS = 1 / 8
# With fewer values the scan is too short to gain by skipping cells, and only finer codes count.
VALUES_WORTH_SKIPPING = 2**18
# The fewest cells are taken that leave within this factor of what the most would.
NEARLY_THE_LEAST_SPREAD = 1.5
# Zones pay if the seeds leave at most this share. Noise in 16 dimensions has a little more.
SPREAD_WORTH_ZONES = 0.36
# One frame is fine enough while rows are this far from their seeds, on a usual axis.
CODES_FROM_A_SEED = 8
# Rounding errors add up over the axes. Past so many, they hide the differences between distances.
MOST_SPREAD_AXES = 3000

__all__ = ["best_tile", "encode", "sample_of"]


def best_tile() -> str:
    return tiles()[-1]


def encode(points: Points, metric: Metric, workers: int | None, queries: float) -> Codes | None:
    """Codes for about this many queries, or None if they would tell too few rows apart."""
    rows, dims = points.shape
    is_l2 = metric.p == 2
    if is_l2 and dims > MOST_SPREAD_AXES and spread_axes(points) > MOST_SPREAD_AXES:
        return None
    # A cell costs as much to make as a query to answer.
    cells = int(min(rows // ROWS_A_CELL, queries / 4, CELL_LIMIT))
    if cells < 8:
        return _encoded(points, metric, workers)
    zones = zones_worth_making(rows, queries) if is_l2 else 0
    survey = _Survey(points, metric, cells)
    if survey.wants_cells() and (not zones or survey.is_coarse()):
        return _encoded(points, metric, workers, survey.labels(workers))
    zones *= survey.is_clustered()
    del survey  # with its sample
    codes = _encoded(points, metric, workers)
    if is_l2:
        add_prefix_if_it_pays(codes, rows, queries, bool(zones), workers)
    if zones:
        add_zones(codes, rows, zones, workers)
    return codes


def _encoded(
    points: Points, metric: Metric, workers: int | None, labels: NDArray[np.uint8] | None = None
) -> Codes:
    codes = Codes(points, metric, best_tile(), labels)
    a_row = seconds_to_code(1, points.shape[1])
    run_chunks(codes.fit_frames, codes.cell_count, workers, 128 * a_row)
    run_chunks(codes.encode, codes.blocks, workers, 16 * a_row)
    codes.finish()
    return codes


class _Survey:
    """How near the rows of a sample are to a few seeds among them."""

    def __init__(self, points: Points, metric: Metric, seeds: int) -> None:
        self._points = points
        self._sample = _encoded(sample_of(points, SAMPLED_ROWS_A_CELL * seeds), metric, 1)
        self._seeds, self._spreads = self._sample.pick_seeds(seeds)

    def is_clustered(self) -> bool:
        return bool(self._spreads[-1] < SPREAD_WORTH_ZONES * self._spreads[0])

    def wants_cells(self) -> bool:
        worthwhile = SPREAD_WORTH_CELLS / (3 if self._points.size < VALUES_WORTH_SKIPPING else 1)
        return bool(self._spreads[-1] < worthwhile * self._spreads[0])

    def is_coarse(self) -> bool:
        """Whether zones in one frame would do worse than cells, which each have their own."""
        values = SAMPLED_ROWS_A_CELL * len(self._seeds) * self._points.shape[1]
        return bool(self._spreads[-1] < CODES_FROM_A_SEED**2 * values)

    def labels(self, workers: int | None) -> NDArray[np.uint8]:
        """The cell of each row."""
        points, spreads = self._points, self._spreads
        cells = int(np.argmax(spreads <= NEARLY_THE_LEAST_SPREAD * spreads[-1])) + 1
        labels = np.empty(len(points), np.uint8)
        a_row = seconds_to_code(1, points.shape[1]) * (1 + cells / 100)
        label = partial(self._sample.label, self._seeds[:cells], points, labels)
        run_chunks(label, len(points), workers, a_row, POSITIONS_A_STEP)
        return labels
