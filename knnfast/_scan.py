"""The scan engine, which looks at every point."""

import numpy as np
from numpy.typing import NDArray

from knnfast._checks import Points
from knnfast._core.base import Measure, Search
from knnfast._core.scan import Scan
from knnfast._metrics import placed
from knnfast._threads import run_chunks


def _scanned(points: Points, measure: Measure, workers: int | None) -> Points:
    """The points as the kernel takes them. It makes cosine's unit vectors as it reads."""
    return points if measure.name == "cosine" else placed(points, measure, workers)


class ScanEngine:
    algorithm = "brute"

    def __init__(self, points: Points, measure: Measure, workers: int | None = None) -> None:
        given = points.copy()
        self._data = _scanned(given, measure, workers)
        self._points = given if measure.name == "haversine" else self._data

    def __len__(self) -> int:
        return len(self._data)

    def points(self) -> Points:
        return self._points

    def box(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> None:
        return None

    def nearest_to_few(self, measure: Measure, queries: object, k: object) -> None:
        return None

    def run(self, search: Search, queries: Points | None, workers: int | None) -> None:
        queries = self._data if queries is None else _scanned(queries, search.measure, workers)
        if len(queries):
            seconds = 3e-11 * self._data.size + 2e-7
            run_chunks(Scan(self._data, search, queries).run, len(queries), workers, seconds, 16)
