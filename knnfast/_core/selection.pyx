"""Bindings of select_k. top_k.h explains its lines, keys and candidates."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, intptr_t

import numpy as np

from knnfast._core.base cimport INPUT_CHANGED, Status, address, check, target


cdef extern from "select_k/top_k.h" nogil:
    ctypedef enum Kind:
        FLOATING
        SIGNED
        UNSIGNED

    ctypedef struct CLines "Lines":
        const char *values
        Kind kind
        size_t size
        bint largest
        int ndim
        const ptrdiff_t *shape
        const ptrdiff_t *strides

    ctypedef struct Results:
        char *values
        intptr_t *indices

    ctypedef struct Candidates:
        int64_t *keys
        int32_t *indices
        size_t count

    size_t most_candidates(size_t k)
    Status (*select_lines_on(int))(const CLines *, size_t, size_t, size_t, Results) noexcept
    Status (*find_candidates_on(int))(const CLines *, size_t, int64_t, Candidates *) noexcept
    Status (*sort_runs_on(int))(const Candidates *, size_t, size_t, size_t) noexcept
    void (*report_candidates_on(int))(
        const CLines *, const int32_t *, size_t, size_t, Results
    ) noexcept
    void (*merge_runs_on(int))(
        const Candidates *, const Candidates *, size_t, size_t, size_t
    ) noexcept


cdef class Lines:
    """The lines along the last axis of an aligned array in native byte order."""

    cdef Py_buffer view
    cdef CLines lines

    def __cinit__(self, array, bint largest):
        cdef Py_buffer *view = &self.view
        cdef str kind = array.dtype.kind
        PyObject_GetBuffer(array, view, PyBUF_STRIDES)
        self.lines.values = <const char *>view.buf
        self.lines.kind = FLOATING if kind == "f" else SIGNED if kind == "i" else UNSIGNED
        self.lines.size = view.itemsize
        self.lines.largest = largest
        self.lines.ndim = view.ndim
        self.lines.shape = <const ptrdiff_t *>view.shape
        self.lines.strides = <const ptrdiff_t *>view.strides

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    def select(self, size_t k, values, indices, size_t start, size_t stop):
        cdef Results results = results_in(values, indices)
        cdef Status status
        with nogil:
            status = select_lines_on(target())(&self.lines, k, start, stop, results)
        if status == INPUT_CHANGED:
            raise RuntimeError("the array was changed during the selection")
        check(status)

    def candidates(self, size_t k, int64_t bound):
        """The keys and indices of a single line's candidates."""
        cdef size_t room = min(most_candidates(k), <size_t>self.view.shape[0])
        keys, indices = np.empty(room, np.int64), np.empty(room, np.int32)
        cdef Candidates found = candidates_of(keys, indices)
        cdef Status status
        with nogil:
            status = find_candidates_on(target())(&self.lines, k, bound, &found)
        check(status)
        keys.resize(found.count, refcheck=False)
        indices.resize(found.count, refcheck=False)
        return keys, indices

    def report(self, chosen, values, indices, size_t start, size_t stop):
        cdef const int32_t *order = <const int32_t *>address(chosen)
        cdef Results results = results_in(values, indices)
        with nogil:
            report_candidates_on(target())(&self.lines, order, start, stop, results)


cdef Results results_in(values, indices) except *:
    return Results(<char *>address(values), <intptr_t *>address(indices))


cdef Candidates candidates_of(keys, indices) except *:
    return Candidates(<int64_t *>address(keys), <int32_t *>address(indices), len(keys))


def candidate_limit(size_t k):
    """The most candidates that a line yields."""
    return most_candidates(k)


def sort_runs(pairs, size_t run, size_t start, size_t stop):
    cdef Candidates candidates = candidates_of(pairs[0], pairs[1])
    cdef Status status
    with nogil:
        status = sort_runs_on(target())(&candidates, run, start, stop)
    check(status)


def merge_runs(pairs, merged, size_t run, size_t start, size_t stop):
    cdef Candidates source = candidates_of(pairs[0], pairs[1])
    cdef Candidates result = candidates_of(merged[0], merged[1])
    with nogil:
        merge_runs_on(target())(&source, &result, run, start, stop)
