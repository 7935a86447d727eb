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

    ctypedef enum Root:
        pass

    ctypedef struct CMetric "Metric":
        Power power
        Root root
        double p
        size_t dims
        const double *periods
        bint directions
        double sphere_radius

    ctypedef enum Goal:
        NEAREST
        COUNT
        WITHIN

    ctypedef enum Skip:
        pass

    ctypedef struct CRequest "Request":
        Goal goal
        CMetric metric
        size_t k
        const double *radii
        size_t radius_step
        const uint8_t *mask
        Skip skip
        double *distances
        intptr_t *indices
        void *list

    ctypedef enum Status:
        SUCCESS
        OUT_OF_MEMORY
        DISTANCE_OVERFLOW
        INPUT_CHANGED
        SUSPECT_DATA

    ctypedef bint (*all_finite_function)(const Points *, size_t, size_t) noexcept
    all_finite_function all_finite_on(int target)
    size_t (*next_zero_row_on(int))(const Points *, size_t, size_t) noexcept


cdef int target() noexcept nogil
cdef void *address(array) except? NULL
cdef object aligned(size_t size)
cdef bint read_dtype(const Py_buffer *view, Dtype *dtype) noexcept
cdef Points points_of(array) except *
cdef dict numbered(const char *names)
cdef int check(Status status) except -1


cdef class Metric:
    cdef CMetric c
    cdef readonly object definition, periods
    cdef readonly str name
    cdef readonly double p
    cdef readonly size_t dims
    cdef bint tree_takes_raw_points, scan_takes_raw_points


cdef class Request:
    cdef CRequest c
    cdef double radius
    cdef tuple arguments


cdef class SmallSearch:
    cdef CRequest request
    cdef Points queries
    cdef object given
    cdef tuple found


cdef SmallSearch small_search(
    Metric metric, queries, k, size_t rows, size_t dims, size_t most_queries=*
)
