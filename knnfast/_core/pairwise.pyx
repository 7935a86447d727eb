"""Bindings of the table of all distances. all_pairs.h explains its patches."""

from cpython.buffer cimport (
    PyBUF_FORMAT,
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)

import numpy as np

from knnfast._core.base cimport (
    SUCCESS,
    Metric,
    CMetric,
    Points,
    Status,
    address,
    check,
    points_of,
    read_dtype,
    target,
)


cdef extern from "bytetile/code_tiles.h" nogil:
    ctypedef struct CodeTile:
        pass

    const CodeTile **CODE_TILES
    int usable_tiles(int target)


cdef extern from "cdist/all_pairs.h" nogil:
    ctypedef struct AllPairs:
        double *distances
        size_t patches
        double seconds_a_patch

    bint are_codes(CMetric metric, Points a, Points b)
    AllPairs plan_all_pairs(CMetric, Points a, Points b, const CodeTile *, double *distances)
    Status (*measure_patches_on(int))(const AllPairs *, size_t, size_t) noexcept


cdef AllPairs plan_for(CMetric metric, Points a, Points b, double *distances) noexcept:
    metric.dims = a.dims
    # The portable tile is slower than float64.
    cdef int best = usable_tiles(target()) - 1 if are_codes(metric, a, b) else 0
    return plan_all_pairs(metric, a, b, CODE_TILES[best] if best else NULL, distances)


cdef class Table:
    """The work of filling ``distances``, with a row for each of ``a``."""

    cdef AllPairs plan
    cdef object arrays
    cdef readonly size_t patches
    cdef readonly double seconds_a_patch

    def __init__(self, Metric metric not None, a, b, distances):
        self.arrays = a, b, distances
        self.plan = plan_for(
            metric.c, points_of(a), points_of(b), <double *>address(distances)
        )
        self.patches, self.seconds_a_patch = self.plan.patches, self.plan.seconds_a_patch

    def fill(self, size_t start, size_t stop):
        cdef Status status
        with nogil:
            status = measure_patches_on(target())(&self.plan, start, stop)
        check(status)


cdef object ndarray = np.ndarray, empty = np.empty
cdef double BRIEF_SECONDS = 1e-4


cdef bint read_plain_matrix(array, Points *points) except -1:
    """Whether the kernel can take the array as it is."""
    if type(array) is not ndarray or array.dtype.kind not in "fu":  # times have no buffer
        return False
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES | PyBUF_FORMAT)
    cdef bint plain = (
        view.ndim == 2
        and view.len > 0
        and read_dtype(&view, &points.dtype)
        and PyBuffer_IsContiguous(&view, b"C")
    )
    if plain:
        points.values, points.rows = view.buf, NULL
        points.count, points.dims = view.shape[0], view.shape[1]
    PyBuffer_Release(&view)
    return plain


def small_table(Metric metric not None, a, b):
    """The short way in for a call whose checks would cost as much as its distances.

    It gives None for anything that needs converting, placing, threads or an error message.
    """
    cdef Points first, second
    if not (read_plain_matrix(a, &first) and read_plain_matrix(b, &second)):
        return None
    if first.dims != second.dims or not metric.scan_takes_raw_points:
        return None
    cdef AllPairs plan = plan_for(metric.c, first, second, NULL)
    if plan.patches * plan.seconds_a_patch > BRIEF_SECONDS:
        return None
    distances = empty((first.count, second.count))
    plan.distances = <double *>address(distances)
    cdef Status status
    with nogil:
        status = measure_patches_on(target())(&plan, 0, plan.patches)
    return distances if status == SUCCESS else None
