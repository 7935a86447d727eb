"""Bindings of the tree's range searches. ranges.h explains each step."""

from libc.stdint cimport int32_t
from libc.stdlib cimport free

import numpy as np

from knnfast._core.base cimport (
    COUNT,
    Metric,
    CMetric,
    CRequest,
    Request,
    SmallSearch,
    Status,
    address,
    check,
    small_search,
    target,
)
from knnfast._core.hits cimport ROWS_ALONE, CHitTable, HitTable, Order, order_named
from knnfast._core.tree cimport Batch, CBatch, CTree, Tree


cdef extern from "tree/ranges.h" nogil:
    enum:
        FLOCK

    ctypedef struct CHitLog "HitLog":
        Order order
        bint too_big
        int32_t *words
        size_t size

    ctypedef struct CHistogram "Histogram":
        CMetric metric
        size_t bins
        const double *radii
        const double *query_weights
        const double *data_weights
        bint each_pair_once
        void *table

    Status (*find_hits_on(int))(
        const CTree *, const CRequest *, const CBatch *, size_t *, size_t, CHitLog *
    ) noexcept
    Status (*write_hits_on(int))(
        const CTree *,
        const CMetric *,
        const CBatch *,
        size_t,
        size_t,
        const CHitLog *,
        const CHitTable *,
    ) noexcept
    Status (*prepare_bins_on(int))(const CTree *, CHistogram *) noexcept
    Status (*fill_bins_on(int))(
        const CTree *, const CHistogram *, const CBatch *, size_t *, size_t
    ) noexcept
    void (*read_bins_on(int))(const CHistogram *, void *) noexcept


FLOCK_SIZE = FLOCK


cdef size_t find(
    Tree tree, Request request, Batch batch, size_t start, size_t stop, CHitLog *log
) except? 0:
    cdef Status status
    with nogil:
        status = find_hits_on(target())(&tree.tree, &request.c, &batch.batch, &start, stop, log)
    check(status)
    return start


def count_hits(
    Tree tree not None, Request request not None, Batch batch not None, size_t start, size_t stop
):
    """Returns where it stopped."""
    return find(tree, request, batch, start, stop, NULL)


cdef class HitLog:
    """The hits of the queries from ``start``. It has none if the first flock was abandoned."""

    cdef CHitLog log
    cdef Tree tree
    cdef Request request
    cdef Batch batch
    cdef size_t start
    cdef readonly size_t stop

    def __init__(
        self,
        Tree tree not None,
        Request request not None,
        Batch batch not None,
        str order,
        size_t start,
        size_t stop,
    ):
        self.tree, self.request, self.batch, self.start = tree, request, batch, start
        self.log.order = order_named(order)
        self.stop = find(tree, request, batch, start, stop, &self.log)

    def __dealloc__(self):
        free(self.log.words)

    @property
    def too_big(self):
        return self.log.too_big

    @property
    def nbytes(self):
        return self.log.size * sizeof(int32_t)

    def write(self, HitTable table not None):
        cdef const CTree *tree = &self.tree.tree
        cdef const CMetric *metric = &self.request.c.metric
        cdef Status status
        with nogil:
            status = write_hits_on(target())(
                tree, metric, &self.batch.batch, self.start, self.stop, &self.log, &table.table
            )
        check(status)


def near_one(Tree tree not None, Metric metric not None, query, radius, bint listed):
    """Gives None for arguments that need converting, placing or an error message."""
    if not metric.tree_takes_raw_points:
        return None
    if not (isinstance(radius, float) or type(radius) is int) or not radius >= 0:
        return None
    cdef const CTree *searched = &tree.tree
    cdef SmallSearch search = small_search(
        metric, query, 1, searched.points.count, searched.points.dims
    )
    if search is None or search.found[1].ndim != 1:
        return None
    cdef double inclusive = radius
    search.request.goal, search.request.radii = COUNT, &inclusive
    cdef CBatch batch = CBatch(search.queries, NULL)
    cdef HitLog log = HitLog.__new__(HitLog)
    cdef size_t reached = 0, hit
    cdef Status status
    log.log.order = ROWS_ALONE
    with nogil:
        status = find_hits_on(target())(
            searched, &search.request, &batch, &reached, 1, &log.log if listed else NULL
        )
    check(status)
    if not reached:
        return None
    if listed:  # all that a flock of one has found is its own
        return [log.log.words[1 + hit] for hit in range(<size_t>log.log.words[0])]
    return search.request.indices[0]


cdef class Histogram:
    """Bins for one thread to fill."""

    cdef CHistogram histogram
    cdef Tree tree
    cdef tuple arguments

    def __init__(
        self,
        Tree tree not None,
        Metric metric not None,
        radii,
        query_weights,
        data_weights,
        bint each_pair_once,
    ):
        self.tree = tree
        self.arguments = metric, radii, query_weights, data_weights
        self.histogram.metric = metric.c
        self.histogram.bins = len(radii)
        self.histogram.radii = <const double *>address(radii)
        self.histogram.query_weights = <const double *>address(query_weights)
        self.histogram.data_weights = <const double *>address(data_weights)
        self.histogram.each_pair_once = each_pair_once
        check(prepare_bins_on(target())(&tree.tree, &self.histogram))

    def __dealloc__(self):
        free(self.histogram.table)

    def fill(self, Batch batch not None, size_t start, size_t stop):
        cdef Status status
        with nogil:
            status = fill_bins_on(target())(
                &self.tree.tree, &self.histogram, &batch.batch, &start, stop
            )
        check(status)
        return start

    def totals(self):
        totals = np.empty(self.histogram.bins, float if self.histogram.data_weights else np.int64)
        read_bins_on(target())(&self.histogram, address(totals))
        return totals
