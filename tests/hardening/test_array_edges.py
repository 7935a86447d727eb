"""Kernels stay inside a caller's arrays, and take them in any layout."""

import ctypes
import mmap
import os

import numpy as np
import pytest

import knnfast
from knnfast._core import base
from tests.awkward import instruction_set
from tests.hardening.calls import CALLS, as_lists

pytestmark = pytest.mark.sanitize
needs_mprotect = pytest.mark.skipif(os.name != "posix", reason="needs mprotect")

# Rows, queries and columns on both sides of the widths of vectors and tiles.
SHAPES = [(1, 1, 1), (7, 3, 2), (17, 9, 3), (33, 1, 5), (150, 37, 9), (271, 70, 33), (131, 17, 67)]


def fenced(array, side):
    """A copy whose first or last byte is next to a page that no access survives."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in memory[:page], memory[-page:]:
        assert ctypes.CDLL(None).mprotect(fence.ctypes, ctypes.c_size_t(page), 0) == 0
    start = page if side == "start" else page + room - array.nbytes
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def points(rows, dims, dtype):
    return np.random.default_rng(rows).uniform(1, 250, (rows, dims)).astype(dtype)


@pytest.fixture(params=base.TARGETS)
def _each_target(request):
    with instruction_set(request.param):
        yield


@needs_mprotect
@pytest.mark.usefixtures("_each_target")
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "uint8"])
def test_points_beside_a_protected_page(dtype):
    for rows, count, dims in SHAPES:
        data, queries = points(rows, dims, dtype), points(count, dims, dtype)
        copies = [(fenced(data, side), fenced(queries, side)) for side in ("start", "end")]
        for name, call in CALLS.items():
            assert as_lists(call(*copies[0])) == as_lists(call(*copies[1])), name


@needs_mprotect
@pytest.mark.usefixtures("_each_target")
@pytest.mark.parametrize("side", ["start", "end"])
def test_masks_radii_and_out_beside_a_protected_page(side):
    for rows, count, dims in SHAPES:
        data, queries = points(rows, dims, "float64"), points(count, dims, "float64")
        mask, radii = fenced(np.arange(rows) % 3 != 1, side), fenced(np.full(count, 200.0), side)
        table = knnfast.cdist(queries, data, out=fenced(np.empty((count, rows)), side))
        counts = ((table <= 200) & mask).sum(axis=1)
        for algorithm in "kd_tree", "brute":
            index = knnfast.Index(data, algorithm=algorithm)
            assert (index.count(queries, radii, mask=mask) == counts).all()
            assert (np.diff(index.radius(queries, radii, mask=mask).offsets) == counts).all()
            found = index.knn(queries, max_distance=radii, mask=mask).indices[:, 0]
            assert ((found != knnfast.MISSING) == (counts > 0)).all()


@needs_mprotect
@pytest.mark.usefixtures("_each_target")
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u1", "?"])
def test_selection_beside_a_protected_page(dtype):
    for lines, length in (1, 1), (19, 3), (35, 15), (17, 33), (3, 257), (1, 5003):
        values = (points(lines, length, "float64") // 2).astype(dtype)
        for side in "start", "end":
            whole = fenced(values, side)
            for array in whole, whole[::-1, ::-1], whole.T:
                order = np.argsort(array, kind="stable")
                for k in {1, min(9, array.shape[1]), array.shape[1]}:
                    assert (knnfast.select_k(array, k).indices == order[:, :k]).all()


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def in_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "Fortran order": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "other byte order": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": unaligned,
    "odd strides": in_records,
    "objects": lambda array: array.astype(object),
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_as_c_order_and_left_unchanged(layout, dtype):
    data, queries = points(150, 3, dtype), points(9, 3, dtype)
    laid_out = LAYOUTS[layout](data), LAYOUTS[layout](queries)
    for name, call in CALLS.items():
        assert as_lists(call(*laid_out)) == as_lists(call(data, queries)), name
    assert as_lists(laid_out) == as_lists((data, queries))


def test_rows_that_share_their_memory():
    data = np.lib.stride_tricks.sliding_window_view(points(150, 1, "float64")[:, 0], 3)
    queries = np.broadcast_to(data[5], (9, 3))
    for name, call in CALLS.items():
        assert as_lists(call(data, queries)) == as_lists(call(data.copy(), queries.copy())), name
