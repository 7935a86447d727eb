"""The steps of calls that take microseconds, where Python's own time would be most of them."""

from cpython.buffer cimport (
    PyBUF_FORMAT,
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.stdint cimport intptr_t

from numpy import dtype, empty, intp, ndarray

from knnfast._core.base cimport Points, address, all_finite_on, read_dtype, target
from knnfast._core.hits cimport HitTable


cdef enum:
    MOST_VALUES = 1 << 13

cdef object INTP = dtype(intp), F64 = dtype("float64"), F32 = dtype("float32")


def are_few_points(values):
    """Whether this is a small matrix of floats that would pass `as_points` unchanged."""
    if type(values) is not ndarray:
        return False
    kind = values.dtype
    if kind is not F64 and kind is not F32:
        return False
    cdef Py_buffer view
    cdef Points points
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES | PyBUF_FORMAT)
    cdef bint fine = (
        view.ndim == 2
        and 0 < view.len <= MOST_VALUES * view.itemsize
        and PyBuffer_IsContiguous(&view, b"C")
        and read_dtype(&view, &points.dtype)
    )
    if fine:
        points.values, points.rows = view.buf, NULL
        points.count, points.dims = view.shape[0], view.shape[1]
        fine = all_finite_on(target())(&points, 0, points.count)
    PyBuffer_Release(&view)
    return fine


def offsets_of_one(intptr_t hits):
    offsets = empty(2, INTP)
    cdef intptr_t *ends = <intptr_t *>address(offsets)
    ends[0], ends[1] = 0, hits
    return offsets


def hits_at_once(stream, size_t queries, bint measured, bint as_pairs):
    """The offsets, rows and distances of a stream, or None unless one chunk holds them all."""
    offsets = empty(queries + 1, INTP)
    cursors = offsets[1:]
    chunk, stop = stream.find(cursors, 0, queries)
    if stop < queries:
        return None
    cdef intptr_t *places = <intptr_t *>address(offsets)
    cdef intptr_t hits = 0
    cdef size_t query
    places[0] = 0
    for query in range(1, queries + 1):  # each count becomes the cursor that ends up past it
        places[query], hits = hits, hits + places[query]
    indices = empty((hits, 2), INTP) if as_pairs else empty(hits, INTP)
    distances = empty(hits if measured else 0)
    chunk.write(HitTable(cursors, indices, distances if measured else None))
    return offsets, indices, distances
