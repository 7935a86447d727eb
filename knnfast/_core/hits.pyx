"""Bindings of the table that hits are written to, and of lists. collect/hits.h explains them."""

from libc.stdint cimport SIZE_MAX
from libc.stdlib cimport free

from knnfast._core.base cimport address, check, numbered


cdef dict ORDERS = numbered(ORDER_NAMES)


cdef Order order_named(str name) except *:
    return <Order><int>ORDERS[name]


cdef class HitTable:
    """With two columns, ``indices`` takes pairs of a slot and a row."""

    def __init__(self, cursors, indices, distances):
        self.arrays = cursors, indices, distances
        self.table.cursors = <intptr_t *>address(cursors)
        self.table.capacity = len(indices)
        self.table.indices = <intptr_t *>address(indices)
        self.table.distances = <double *>address(distances)
        self.table.as_pairs = indices.ndim == 2


cdef class HitList:
    def __init__(self, str order, size_t most_allowed=SIZE_MAX):
        self.hits.order, self.hits.most_allowed = order_named(order), most_allowed

    def __dealloc__(self):
        free(self.hits.bytes)

    @property
    def nbytes(self):
        return self.hits.size

    @property
    def overfull(self):
        return self.hits.overfull

    def append(self, size_t slot, const int32_t[::1] rows, const double[::1] distances):
        if len(rows):
            check(append_to_list(&self.hits, slot, &rows[0], &distances[0], len(rows)))

    def write(self, HitTable table not None):
        cdef Status status
        with nogil:
            status = write_list(&self.hits, &table.table)
        check(status)
