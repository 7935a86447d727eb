"""Searching a matrix a part at a time, so that it is never read into memory or converted whole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import VALUES_A_PASS, is_ready
from knnfast._base.memory import available_bytes
from knnfast._engines.choose import best_algorithm
from knnfast._engines.protocol import Search
from knnfast._engines.settings import Settings
from knnfast._parts.nearest import fill_nearest, nearest_in_blocks
from knnfast._parts.part import Part
from knnfast._results import Neighbors

# A part may be converted and wrapped, and has codes: up to 17 bytes for each of these values.
VALUES_A_PART = VALUES_A_PASS // 2
# A tree of a part may always take this much while it is built, and more for many queries.
BYTES_A_TREE, BYTES_A_TREE_VALUE = 40 * 2**20, 24
ROWS_A_QUERY = 16


def rows_a_part(
    settings: Settings, data: object, matrix: NDArray[Any], queries: int, k: int
) -> int:
    """How many rows of a large matrix to take at a time, lest it be loaded or converted whole."""
    is_mapped = isinstance(data, np.memmap)
    if settings.algorithm == "kd_tree" or matrix.dtype.kind == "O":
        return len(matrix)
    if is_ready(matrix) and not is_mapped:
        return len(matrix)
    metric = settings.metric
    if settings.algorithm == "brute" or best_algorithm(matrix, metric, queries, k) == "brute":
        return VALUES_A_PART // (settings.dims + 2) + 1
    if not is_mapped:
        return len(matrix)
    bytes_a_row = BYTES_A_TREE_VALUE * (settings.dims + 1)
    # Every part is asked every query, which should take less time than building its tree.
    affordable = min(ROWS_A_QUERY * queries, available_bytes() / 4 / bytes_a_row)
    parts = math.ceil(len(matrix) / max(affordable, BYTES_A_TREE / bytes_a_row, 1))
    return math.ceil(len(matrix) / parts)


@dataclass
class MatrixParts:
    """The parts of a matrix whose values are not yet converted or checked."""

    settings: Settings
    matrix: NDArray[Any]
    rows: int  # in each
    queries: int
    k: int

    def __iter__(self) -> Iterator[Part]:
        for start in range(0, len(self.matrix), self.rows):
            points = self.settings.points(self.matrix[start : start + self.rows], "data", start)
            engine = self.settings.build(points, queries=self.queries, k=self.k)
            del points
            yield Part(engine, start)
            del engine


def fill_from_matrix(
    found: Neighbors, settings: Settings, matrix: NDArray[Any], search: Search, rows_a_part: int
) -> None:
    queries, k = found.indices.shape
    parts = MatrixParts(settings, matrix, rows_a_part, queries, k)
    if search.queries is not None:
        fill_nearest(found, parts, search)
        return
    search = search._replace(queries=settings.queries(matrix, "data")[0])
    for span, block in nearest_in_blocks(parts, search, k, first_own_row=0):
        found.distances[span], found.indices[span] = block
