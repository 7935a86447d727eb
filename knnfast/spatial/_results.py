"""Flat hits in the forms that SciPy returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.memory import require_memory
from knnfast._core import containers
from knnfast._results import Hits

MATRIX_TYPES = ("dok_matrix", "dok_array", "coo_matrix", "coo_array", "dict", "ndarray")
RECORD = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)

# What CPython takes for a hit, at the least.
BYTES_IN_A_LIST = 8
BYTES_IN_A_SET = 110
BYTES_IN_A_DICT = 130
BYTES_IN_A_DOK = 200  # whose keys hold NumPy's integers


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
    form = output_type.partition("_")[0]
    _require_room(size, {"dict": BYTES_IN_A_DICT, "dok": BYTES_IN_A_DOK}.get(form, 32))
    numbering = np.int32 if form in ("coo", "dok") else np.intp  # SciPy would convert to it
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

    coo = sparse.coo_array if output_type.endswith("array") else sparse.coo_matrix
    matrix = coo((values, (i, j)), shape)
    if form == "coo":
        return matrix
    matrix.has_canonical_format = not transposed  # which spares `todok` a sort
    return matrix.todok()
