from libc.stdint cimport int32_t, intptr_t, uint8_t


cdef extern from "collect/request.h" nogil:
    ctypedef enum Dtype:
        FLOAT64
        FLOAT32
        FLOAT16
        UINT8

    ctypedef struct Points:
        const void *values
        Dtype dtype
        size_t count
        size_t dims
        const int32_t *rows

    ctypedef enum Power:
        SQUARE
        ABSOLUTE
        LARGEST
        WHOLE_POWER
        REAL_POWER

    ctypedef enum Root:
        NO_ROOT
        SQUARE_ROOT
        PTH_ROOT
        HALVED
        ARC

    ctypedef struct Metric:
        Power power
        Root root
        double p
        const double *periods
        size_t dims

    ctypedef enum Goal:
        NEAREST
        COUNT
        WITHIN

    ctypedef enum Skip:
        SKIP_NOTHING
        SKIP_OWN_ROW
        SKIP_UP_TO_OWN_ROW

    ctypedef struct Request:
        Goal goal
        Metric metric
        size_t k
        const double *radii
        size_t radius_step
        const uint8_t *mask
        Skip skip
        double *distances
        intptr_t *indices
        const intptr_t *offsets
        bint by_row

    ctypedef enum Status:
        SUCCESS
        OUT_OF_MEMORY
        DISTANCE_OVERFLOW
        INPUT_CHANGED

    ctypedef bint (*all_finite_function)(const Points *, size_t, size_t) noexcept
    all_finite_function all_finite_on(int target)
    size_t (*next_zero_row_on(int))(const Points *, size_t, size_t) noexcept


cdef int target() noexcept nogil
cdef void *address(array) except? NULL
cdef object aligned(size_t size)
cdef Points points_of(array) except *
cdef int check(Status status) except -1


cdef class Measure:
    cdef Metric metric
    cdef readonly str name
    cdef readonly double p
    cdef readonly object periods


cdef class Search:
    cdef Request request
    cdef double radius
    cdef readonly Measure measure
    cdef readonly str goal, skip
    cdef readonly size_t k
    cdef readonly bint by_row
    cdef readonly object radii, mask, distances, indices, offsets


cdef class SmallSearch:
    cdef Request request
    cdef Points queries
    cdef object given
    cdef tuple found


cdef SmallSearch small_search(
    Measure measure, queries, k, size_t rows, size_t dims, size_t most_queries=*
)
