"""Bindings of the table of all distances. all_pairs.h explains its patches."""

from knnfast._core.base cimport (
    Measure,
    Metric,
    Points,
    Status,
    address,
    check,
    points_of,
    target,
)


cdef extern from "all_pairs.h" nogil:
    ctypedef struct AllPairs:
        size_t patches
        double seconds_a_patch

    AllPairs plan_all_pairs(Metric metric, Points a, Points b, double *distances)
    Status (*measure_patches_on(int))(const AllPairs *, size_t, size_t) noexcept


cdef class Table:
    """The work of filling ``distances``, with a row for each of ``a``."""

    cdef AllPairs plan
    cdef object arrays
    cdef readonly size_t patches
    cdef readonly double seconds_a_patch

    def __init__(self, Measure measure not None, a, b, distances):
        self.arrays = a, b, distances
        self.plan = plan_all_pairs(
            measure.metric, points_of(a), points_of(b), <double *>address(distances)
        )
        self.patches, self.seconds_a_patch = self.plan.patches, self.plan.seconds_a_patch

    def fill(self, size_t start, size_t stop):
        cdef Status status
        with nogil:
            status = measure_patches_on(target())(&self.plan, start, stop)
        check(status)
