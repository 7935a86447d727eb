"""The scan engine: choosing whether to screen, and sharing queries or data among threads."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points, is_ready
from knnfast._base.metrics import ON_SPHERE, placed
from knnfast._base.threads import SECONDS_WORTH_A_THREAD, resolve_workers, run_chunks
from knnfast._core import merge
from knnfast._core.base import Measure, Search
from knnfast._core.scan import Codes, Scan, can_be_coded, nearest_to_few
from knnfast._engines.codes import SECONDS_TO_CODE_A_VALUE, encode
from knnfast._results import Neighbors

# The data is read once for each group of queries, so groups are as large as the kernel takes.
GROUP = 256
# With fewer queries than this for each thread, reading the data takes longer than searching it.
QUERIES_WORTH_A_THREAD = 32
# Coding the data takes as long as measuring it against this many queries.
QUERIES_WORTH_CODES = 8
ROWS_WORTH_CODES = 128
# The screen cannot discard the k nearest, and measures a point at several times the direct cost.
ROWS_FOR_EACH_NEIGHBOUR = 8


def _worth_coding(rows: int, dims: int, measure: Measure, queries: float) -> bool:
    enough = queries >= QUERIES_WORTH_CODES and rows >= ROWS_WORTH_CODES
    return enough and can_be_coded(measure, dims)


def _seconds_a_query(rows: int, dims: int, screened: bool, queries: float) -> float:
    """Reading the data costs as much as a few more queries."""
    seconds = 5e-7 + 2.2e-12 * rows * (dims + 20) if screened else 2e-7 + 3e-11 * rows * (dims + 4)
    return seconds * (1 + 4 / max(queries, 1))


def scan_seconds(rows: int, dims: int, measure: Measure, queries: float) -> tuple[float, float]:
    """Roughly the time to get ready for this many queries, and the time for each."""
    screened = _worth_coding(rows, dims, measure, queries)
    to_code = 2e-5 + SECONDS_TO_CODE_A_VALUE * rows * (dims + 8) if screened else 0
    return to_code, _seconds_a_query(rows, dims, screened, queries)


def _scanned(points: Points, measure: Measure, workers: int | None) -> Points:
    """The points as the kernel takes them. It makes cosine's unit vectors as it reads."""
    return points if measure.name == "cosine" else placed(points, measure, workers)


def _copied(points: Points, workers: int | None) -> Points:
    copy = np.empty_like(points)

    def copy_rows(start: int, stop: int) -> None:
        copy[start:stop] = points[start:stop]

    run_chunks(copy_rows, len(points), workers, 1e-10 * points.shape[1] * points.itemsize)
    return copy


def scan_can_check(matrix: NDArray[Any], measure: Measure, queries: int) -> bool:
    """Whether a scan can be its own check of the data, which would otherwise double its time."""
    plain = is_ready(matrix) and matrix.dtype != np.float16 and measure.name not in ON_SPHERE
    return plain and 0 < queries < QUERIES_WORTH_CODES and can_be_coded(measure, matrix.shape[1])


class ScanEngine:
    """With a number of ``queries``, it serves one search of that size and borrows the points.

    If they are ``unchecked`` and may be bad, the search raises RuntimeError.
    """

    algorithm = "brute"

    def __init__(
        self,
        points: Points,
        measure: Measure,
        workers: int | None = None,
        queries: float = math.inf,
        unchecked: bool = False,
    ) -> None:
        given = _copied(points, workers) if queries == math.inf else points
        self._data = _scanned(given, measure, workers)
        self._points = given if measure.name == "haversine" else self._data
        self._p, self._unchecked = measure.p, unchecked
        rows, dims = self._data.shape
        screened = _worth_coding(rows, dims, measure, queries)
        self._codes = encode(self._data, measure, workers, queries) if screened else None
        # So many lone queries are over before a second thread could help.
        self._few = 2 * SECONDS_WORTH_A_THREAD / _seconds_a_query(rows, dims, screened, 1)

    def __len__(self) -> int:
        return len(self._data)

    def points(self) -> Points:
        return self._points

    def box(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> None:
        return None

    def nearest_to_few(
        self, measure: Measure, queries: object, k: object, mask: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]] | None:
        if type(k) is not int or self._points is not self._data:
            return None
        codes = self._codes_for(measure, k)
        return nearest_to_few(self._data, codes, measure, queries, k, mask, self._few)

    def run(self, search: Search, queries: Points | None, workers: int | None) -> None:
        queries = self._data if queries is None else _scanned(queries, search.measure, workers)
        if not (count := len(queries)):
            return
        codes = self._codes_for(search.measure, search.k)
        scan, (rows, dims) = Scan(self._data, codes, queries, self._unchecked), self._data.shape
        seconds = _seconds_a_query(rows, dims, codes is not None, count)
        worthwhile = int(count * seconds / SECONDS_WORTH_A_THREAD)
        threads = min(resolve_workers(workers), worthwhile) if worthwhile > 1 else 1
        if threads > 1 and count < QUERIES_WORTH_A_THREAD * threads and self._can_split(search):
            with suppress(OverflowError):  # in one part, where it may not be part of the answer
                return _run_in_parts(scan, search, count, threads)
        groups = threads * -(-count // (GROUP * threads))
        step = -(-count // groups)
        step += -step % 8 if step > 8 else 0
        run_chunks(partial(scan.run, search, 0, 1), count, threads, seconds, step)

    def _codes_for(self, measure: Measure, k: int) -> Codes | None:
        suits = measure.p == self._p and k * ROWS_FOR_EACH_NEIGHBOUR <= len(self._data)
        return self._codes if suits else None

    def _can_split(self, search: Search) -> bool:
        plain = search.goal != "within" and search.skip is None
        return plain and len(self._data) >= 64 * max(search.k, 16)


def _run_in_parts(scan: Scan, search: Search, queries: int, parts: int) -> None:
    """Give each thread all the queries and a part of the data."""
    searches = [search] + [_with_own_results(search) for _ in range(1, parts)]

    def run_parts(start: int, stop: int) -> None:
        for part in range(start, stop):
            scan.run(searches[part], part, parts, 0, queries)

    run_chunks(run_parts, parts, parts, 1.0)  # a guess so long that each part is a chunk
    for other in searches[1:]:
        if search.distances is None or other.distances is None:
            np.add(search.indices, other.indices, out=search.indices)
        else:
            best = Neighbors(search.distances, search.indices)
            merge.merge(best, Neighbors(other.distances, other.indices), 0, 0, queries)


def _with_own_results(search: Search) -> Search:
    distances = None if search.distances is None else np.empty_like(search.distances)
    indices = np.empty_like(search.indices)
    return Search(
        search.goal, search.measure, indices, distances, search.k, search.radii, search.mask
    )
