"""Flat hits in the forms that SciPy returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._core import containers
from knnfast._memory import require_memory
from knnfast._results import Hits

MATRIX_TYPES = ("dok_matrix", "coo_matrix", "dict", "ndarray")
RECORD = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)

# What CPython takes for a hit, at the least.
BYTES_IN_A_LIST = 8
BYTES_IN_A_SET = 110
BYTES_IN_A_DICT = 130


def _require_room(hits: int, bytes_a_hit: int) -> None:
    advice = "use a smaller radius, an array as output, or `count_neighbors` if numbers are enough"
    require_memory(hits * bytes_a_hit, f"the {hits:,} hits", advice)


def as_lists(hits: Hits, rows: int) -> list[list[int]]:
    _require_room(len(hits.indices), BYTES_IN_A_LIST)
    return containers.as_lists(hits.offsets, hits.indices, rows)


def as_set(pairs: NDArray[np.intp], rows: int) -> set[tuple[int, int]]:
    _require_room(len(pairs), BYTES_IN_A_SET)
    return containers.as_set(pairs[:, 0], pairs[:, 1], rows)


def as_matrix(hits: Hits, transposed: bool, shape: tuple[int, int], output_type: str) -> Any:
    """A matrix with a row for each query, or with a column for each if ``transposed``."""
    size, values = len(hits.indices), hits.distances
    _require_room(size, BYTES_IN_A_DICT if output_type in ("dict", "dok_matrix") else 32)
    numbering = np.int32 if output_type == "coo_matrix" else np.intp  # SciPy would convert to it
    queries: NDArray[Any] = np.arange(len(hits.offsets) - 1, dtype=numbering).repeat(
        np.diff(hits.offsets)
    )
    i, j = (hits.indices, queries) if transposed else (queries, hits.indices)
    if output_type == "ndarray":
        records = np.empty(size, RECORD)
        records["i"], records["j"], records["v"] = i, j, values
        return records
    if output_type == "dict":
        entries: dict[tuple[int, int], float] = {}
        containers.fill_dict(entries, i, j, values.data, max(shape))
        return entries

    from scipy import sparse

    if output_type == "coo_matrix":
        return sparse.coo_matrix((values, (i, j)), shape)
    matrix = sparse.dok_matrix(shape)
    # Each public way to fill one spends longer on a hit than SciPy's search does.
    containers.fill_dict(matrix._dict, i, j, values, max(shape))
    return matrix
