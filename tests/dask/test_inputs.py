"""Arrays that are not what they declare, and arrays that are too large to copy."""

import tracemalloc

import numpy as np
import pytest

import knnfast
from tests.dask.test_graph import POINTS, computed, da, dask

ARGUMENTS = {
    "data": POINTS,
    "queries": POINTS[::-1] + 0.01,
    "mask": POINTS[:, 0] < 0.7,
    "max_distance": POINTS[:, 1],
}


def declaring(array, true_rows, declared_rows, columns):
    honest = da.from_array(array, (true_rows, columns)[: array.ndim])
    return da.Array(honest.dask, honest.name, (declared_rows, *honest.chunks[1:]), array.dtype)


@pytest.mark.parametrize("name", ARGUMENTS)
@pytest.mark.parametrize("columns", [(3,), (2, 1)])
@pytest.mark.parametrize(
    ("true_rows", "declared_rows"),
    [((20, 40), (30, 30)), ((60,), (50,)), ((10, 50), (0, 50)), ((25, 10, 25), (25, 0, 25))],
)
def test_a_chunk_of_a_false_size_is_refused(name, columns, true_rows, declared_rows):
    arguments = {key: each[: sum(declared_rows)] for key, each in ARGUMENTS.items()}
    arguments[name] = declaring(ARGUMENTS[name], true_rows, declared_rows, columns)
    with pytest.raises(ValueError, match=f"of {name} has shape .* but its Dask array declares"):
        computed(**arguments)


def test_rows_dropped_by_map_blocks_are_found_once_sizes_are_computed():
    data = da.from_array(POINTS, 20).map_blocks(lambda rows: rows[rows[:, 0] < 0.7], dtype=float)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        computed(data)
    expected = knnfast.knn(POINTS[ARGUMENTS["mask"]])
    np.testing.assert_array_equal(computed(data.compute_chunk_sizes()), expected)


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def test_any_argument_may_be_a_memmap(tmp_path):
    files = {name: mapped(each, tmp_path / f"{name}.npy") for name, each in ARGUMENTS.items()}
    with dask.config.set({"array.chunk-size": "400B"}):
        np.testing.assert_array_equal(computed(**files, k=2), knnfast.knn(**ARGUMENTS, k=2))
        for queries in None, files["queries"][3], files["queries"][:0]:
            expected = knnfast.knn(POINTS, queries)
            np.testing.assert_array_equal(computed(files["data"], queries), expected)


@pytest.mark.parametrize("name", ["data", "queries"])
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_a_memmap_is_not_copied(name, dtype, tmp_path):
    large = np.random.default_rng(0).integers(0, 999, (40_000, 128)).astype(dtype)
    arguments = {"data": large[:3], "queries": large[:3], name: mapped(large, tmp_path / "a.npy")}
    tracemalloc.start()
    try:
        with dask.config.set({"array.chunk-size": "1MiB"}):
            found = computed(**arguments)
        assert tracemalloc.get_traced_memory()[1] < large.nbytes / 3
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(found, knnfast.knn(**arguments))
