"""Bindings of kernel density on the tree. density/density.h explains it."""

from libc.stdlib cimport free

from knnfast._core.base cimport CMetric, Metric, Power, Status, address, check, numbered, target
from knnfast._core.tree cimport Batch, CBatch, CTree, Tree


cdef extern from "density/density.h" nogil:
    ctypedef enum Shape:
        pass

    ctypedef struct Weights:
        double *of_points

    ctypedef struct Density:
        CMetric metric
        Shape shape
        double bandwidth
        double absolute
        double relative
        double *logarithms

    const char *SHAPE_NAMES
    bint is_plain_power(Power)
    Status (*weigh_tree_on(int))(const CTree *, const double *, Weights *) noexcept
    Status (*sum_heights_on(int))(
        const CTree *, const Weights *, const Density *, const CBatch *, size_t *, size_t
    ) noexcept


cdef dict NUMBERS = numbered(SHAPE_NAMES)


def has_exact_sums(Metric metric not None):
    return is_plain_power(metric.c.power)


cdef class WeighedTree:
    cdef Tree tree
    cdef Metric metric
    cdef Weights weights

    def __init__(self, Tree tree not None, Metric metric not None, weights):
        self.tree, self.metric = tree, metric
        check(weigh_tree_on(target())(&tree.tree, <const double *>address(weights), &self.weights))

    def __dealloc__(self):
        free(self.weights.of_points)

    def sum_heights(self, kernel, Batch batch not None, logarithms, size_t start, size_t stop):
        """Returns where it stopped."""
        cdef Density density = Density(
            metric=self.metric.c,
            shape=<Shape><int>NUMBERS[kernel.shape],
            bandwidth=kernel.bandwidth,
            absolute=kernel.absolute,
            relative=kernel.relative,
            logarithms=<double *>address(logarithms),
        )
        cdef Status status
        with nogil:
            status = sum_heights_on(target())(
                &self.tree.tree, &self.weights, &density, &batch.batch, &start, stop
            )
        check(status)
        return start
