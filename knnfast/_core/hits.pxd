from libc.stdint cimport int32_t, intptr_t

from knnfast._core.base cimport Status


cdef extern from "collect/hits.h" nogil:
    ctypedef enum Order:
        ROWS_ALONE

    ctypedef struct CHitTable "HitTable":
        intptr_t *cursors
        size_t capacity
        intptr_t *indices
        double *distances
        bint as_pairs

    ctypedef struct CHitList "HitList":
        Order order
        char *bytes
        size_t size
        size_t most_allowed
        bint overfull

    const char *ORDER_NAMES
    Status append_to_list(CHitList *, size_t, const int32_t *, const double *, size_t)
    Status write_list(const CHitList *, const CHitTable *)


cdef Order order_named(str name) except *


cdef class HitTable:
    cdef CHitTable table
    cdef tuple arrays


cdef class HitList:
    cdef CHitList hits
