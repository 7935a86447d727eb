from knnfast._core.base cimport Points


cdef bint read_plain_matrix(array, Points *points) except -1
