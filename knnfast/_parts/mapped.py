"""Scanning a matrix a part at a time, so that it is never read into memory or converted whole."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from knnfast._base.checks import VALUES_A_PASS
from knnfast._engines.choose import build_engine
from knnfast._engines.protocol import Search
from knnfast._engines.settings import Settings
from knnfast._parts.nearest import fill_nearest, nearest_in_blocks
from knnfast._parts.part import Part
from knnfast._results import Neighbors

# A part may be converted and wrapped, and has codes: up to 17 bytes for each of these values.
VALUES_A_PART = VALUES_A_PASS // 2


class MatrixParts:
    """The parts of a matrix whose values are not yet converted or checked."""

    def __init__(self, settings: Settings, matrix: NDArray[Any], queries: int) -> None:
        self._settings, self._matrix, self._queries = settings, matrix, queries

    def __iter__(self) -> Iterator[Part]:
        settings = self._settings
        for start in range(0, len(self._matrix), step := VALUES_A_PART // (settings.dims + 2) + 1):
            engine = build_engine(
                settings.points(self._matrix[start : start + step], "data", start),
                settings.metric,
                algorithm="brute",
                workers=settings.workers,
                queries=self._queries,
            )
            yield Part(engine, start)
            del engine


def fill_from_matrix(
    found: Neighbors, settings: Settings, matrix: NDArray[Any], search: Search
) -> None:
    queries, k = found.indices.shape
    parts = MatrixParts(settings, matrix, queries)
    if search.queries is not None:
        fill_nearest(found, parts, search)
        return
    search = search._replace(queries=settings.queries(matrix, "data")[0])
    for span, block in nearest_in_blocks(parts, search, k, first_own_row=0):
        found.distances[span], found.indices[span] = block
