from libc.stdint cimport int32_t, uint64_t

from knnfast._core.base cimport Points


cdef extern from "tree/tree.h" nogil:
    ctypedef struct Hierarchy:
        double *boxes
        int32_t *lowest_rows
        uint64_t *links
        size_t count

    ctypedef struct CTree "Tree":
        Points points
        size_t leaf_size
        size_t nodes_on[2]
        double *boxes
        int32_t *lowest_rows
        uint64_t *links
        Hierarchy linked
        size_t row_count, patience

    ctypedef struct CBatch "Batch":
        Points queries
        const int32_t *order

    double coordinate(const Points *, size_t, size_t)


cdef class Tree:
    cdef CTree tree
    cdef object memory, nodes, fitted
    cdef readonly size_t lowest_nodes

    cdef Tree twin(self)
    cdef void keep_levels_in(self, void *nodes) noexcept


cdef class Batch:
    cdef CBatch batch
    cdef tuple arrays
