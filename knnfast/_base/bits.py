"""Points held as bits, for the metrics that only count columns."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import VALUES_A_PASS, Points, refuse_first
from knnfast._base.threads import run_chunks
from knnfast._core.base import Metric
from knnfast._core.bits import STRIPE_SIZE, Bits

SECONDS_TO_PACK_A_BYTE = 1e-10
SECONDS_A_SLICE, SECONDS_TO_WRITE_A_DISTANCE = 3e-13, 5e-10


class Counting(NamedTuple):
    """How a metric counts, as _core/bits/bits.h names it."""

    coefficient: str
    reading: str


def check_bytes(points: NDArray[Any], name: str, first_row: int) -> None:
    if points.dtype != np.uint8 and (bad := (points < 0) | (points > 255) | (points % 1 > 0)).any():
        fault = (
            "a value that is not a byte (this metric takes uint8 rows of packed bits: use "
            "np.packbits on booleans, or .view(np.uint8) on other integers)"
        )
        refuse_first(bad, name, fault, first_row)


class BitRows:
    """Categories are their own codes, or else are numbered by their places in ``levels``."""

    def __init__(self, points: Points, metric: Metric, workers: int | None) -> None:
        assert metric.definition.counting is not None
        self._counting, self._dtype = metric.definition.counting, points.dtype
        self.count, self.levels = len(points), None
        seen = self._pack(self.readable(points), 1, workers)
        self.is_lossless = 0 <= seen <= 1  # whether `unpacked` gives the points back
        if self._counting.reading == "categories" and not self.is_lossless:
            if seen < 0:
                self.levels = _distinct(points)
                points, seen = self.readable(points), max(len(self.levels) - 1, 1)
            self._pack(points, seen.bit_length(), workers)
        self.seconds_a_pair = SECONDS_A_SLICE * (self.bits.slices + 32)

    def _pack(self, points: Points, planes: int, workers: int | None) -> int:
        bits = self.bits = Bits(*self._counting, len(points), points.shape[1], planes)
        seen = [0]
        seconds = SECONDS_TO_PACK_A_BYTE * STRIPE_SIZE * points.shape[1] * points.itemsize
        run_chunks(
            lambda *span: seen.append(bits.pack(points, *span)), bits.stripes, workers, seconds
        )
        return min(seen) if min(seen) < 0 else max(seen)

    def readable(self, points: Points) -> Points:
        """Checked points as the kernels take them. A value that is not among the levels is -1."""
        if self._counting.reading == "packed":
            return points.astype(np.uint8, copy=False)
        if (levels := self.levels) is None:
            return points
        codes = np.empty(points.shape, np.float32 if len(levels) <= 2**24 else np.float64)
        for span in _passes(*points.shape):
            places = levels[:-1].searchsorted(points[span])
            codes[span] = np.where(levels[places] == points[span], places, -1)
        return codes

    def unpacked(self, rows: slice | NDArray[np.bool_]) -> Points:
        chosen = (
            np.arange(*rows.indices(self.count)) if type(rows) is slice else np.flatnonzero(rows)
        )
        dims = self.bits.dims
        points = np.empty((len(chosen), dims), self._dtype)
        for span in _passes(len(chosen), dims):
            words = self.bits.words_of(chosen[span])
            if self._counting.reading == "packed":
                points[span] = words.view(np.uint8)[:, :dims]
            else:
                low_first = words.astype("<u4", copy=False).view(np.uint8)
                points[span] = np.unpackbits(low_first, axis=1, count=dims, bitorder="little")
        return points


def _passes(rows: int, dims: int) -> list[slice]:
    step = VALUES_A_PASS // (8 * dims) + 1
    return [slice(start, start + step) for start in range(0, rows, step)]


def _distinct(points: Points) -> NDArray[np.float64]:
    some = [np.unique(points[span]) for span in _passes(*points.shape)]
    return np.unique(np.concatenate(some, dtype=np.float64))


def fill_by_counting(
    out: NDArray[np.float64], a: Points, b: Points, metric: Metric, workers: int | None
) -> None:
    rows = BitRows(b, metric, workers)
    height, width = rows.bits.patch_shape
    patches = -(-len(a) // height) * -(-len(b) // width)
    pairs = min(len(a), height) * min(len(b) + STRIPE_SIZE, width)
    seconds = pairs * (rows.seconds_a_pair + SECONDS_TO_WRITE_A_DISTANCE)
    run_chunks(partial(rows.bits.fill, rows.readable(a), out), patches, workers, seconds)
