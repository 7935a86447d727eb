"""The bit engine: each query counts the bits that it shares with every row."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._base.bits import BitRows
from knnfast._base.checks import Points
from knnfast._base.threads import SECONDS_WORTH_A_THREAD
from knnfast._core.base import Metric, Request
from knnfast._engines.formulas.direct import (
    HITS_A_GROUP,
    SECONDS_A_GROUP,
    FormulaEngine,
    GroupStream,
    HeldPoints,
)
from knnfast._engines.protocol import Mask, Order, Ranking, Search

BYTE_DTYPES = np.dtype(np.uint8), np.dtype(np.bool_)
SECONDS_A_QUERY, SECONDS_A_NEIGHBOUR = 5e-7, 1e-7
MOST_NEIGHBOURS_OF_FEW = 1024


class BitEngine(FormulaEngine):
    """It keeps the points themselves only if their bits cannot give them back."""

    def __init__(
        self, points: Points, metric: Metric, *, workers: int | None, queries: float, build: object
    ) -> None:
        self._rows = BitRows(points, metric, workers)
        HeldPoints.__init__(self, points[:0].copy() if self._rows.is_lossless else points, queries)
        self._seconds_a_query = SECONDS_A_QUERY + len(points) * self._rows.seconds_a_pair

    def __len__(self) -> int:
        return self._rows.count

    def points(self, rows: slice | NDArray[np.bool_] = slice(None)) -> Points:
        return self._rows.unpacked(rows) if self._rows.is_lossless else super().points(rows)

    def nearest_to_few(
        self, metric: Metric, queries: object, k: object, mask: Mask = None
    ) -> Ranking | None:
        """Any bytes are good queries."""
        rows = self._rows
        if type(queries) is not np.ndarray or queries.dtype not in BYTE_DTYPES:
            return None
        if type(k) is not int or not 0 < k <= rows.count or k > MOST_NEIGHBOURS_OF_FEW:
            return None
        if not 0 < queries.ndim <= 2 or queries.shape[-1] != rows.bits.dims:
            return None
        asked = queries if queries.ndim == 2 else queries[None]
        others = (count := len(asked)) - 1
        if (
            not 0 <= others < rows.bits.group_limit
            or others * self._seconds(k) > SECONDS_WORTH_A_THREAD
        ):
            return None
        distances, indices = np.empty((count, k)), np.empty((count, k), np.intp)
        request = Request(
            "nearest",
            metric,
            radii=math.inf,
            mask=mask,
            skip="skip_nothing",
            indices=indices,
            distances=distances,
        )
        asked = rows.readable(np.ascontiguousarray(asked, np.uint8))
        rows.bits.search(asked, request, None, 0, count)
        return (distances, indices) if queries.ndim == 2 else (distances[0], indices[0])

    def _seconds(self, k: int) -> float:
        return self._seconds_a_query + k * SECONDS_A_NEIGHBOUR

    def _stream(self, search: Search, order: Order = "rows_alone", k: int = 1) -> GroupStream:
        rows = self._rows
        queries = None if search.queries is None else rows.readable(search.query_points(self))
        run = partial(rows.bits.search, queries)
        seconds = self._seconds(k)
        largest = (
            int(min(rows.bits.group_limit, HITS_A_GROUP / k, max(SECONDS_A_GROUP / seconds, 4)))
            or 1
        )
        return GroupStream(run, search, order, search.size(self), seconds, largest)
