"""Bindings of the tree's range searches. ranges.h explains each step."""

from libc.stdint cimport int32_t
from libc.stdlib cimport free

import numpy as np

from knnfast._core.base cimport (
    COUNT,
    Measure,
    Metric,
    Request,
    Search,
    SmallSearch,
    Status,
    address,
    check,
    points_of,
    small_search,
    target,
)
from knnfast._core.tree cimport Batch, CTree, Tree


cdef extern from "tree/ranges.h" nogil:
    enum:
        GROUP

    ctypedef struct CHitLog "HitLog":
        bint of_rows
        bint by_row
        bint too_big
        int32_t *words
        size_t hits

    ctypedef struct CHistogram "Histogram":
        Metric metric
        size_t bins
        const double *radii
        const double *query_weights
        const double *data_weights
        bint each_pair_once
        void *table

    Status (*find_hits_on(int))(
        const CTree *, const Request *, const Batch *, size_t *, size_t, CHitLog *
    ) noexcept
    Status (*write_hits_on(int))(
        const CTree *, const Request *, const Batch *, size_t, size_t, const CHitLog *, bint
    ) noexcept
    Status (*prepare_bins_on(int))(const CTree *, CHistogram *) noexcept
    Status (*fill_bins_on(int))(
        const CTree *, const CHistogram *, const Batch *, size_t *, size_t
    ) noexcept
    void (*read_bins_on(int))(const CHistogram *, void *) noexcept


GROUP_SIZE = GROUP


cdef class Groups:
    """Queries for a tree: an array, or a tree's points. Searches take a range of them, and may
    stop early."""

    cdef Tree tree
    cdef Batch batch
    cdef object queries, order

    def __init__(self, Tree tree not None, queries, order, size_t first_slot):
        self.tree, self.queries, self.order = tree, queries, order
        self.batch.queries = (
            (<Tree>queries).tree.points if isinstance(queries, Tree) else points_of(queries)
        )
        self.batch.order = <const int32_t *>address(order)
        self.batch.first_slot = first_slot

    def __len__(self):
        return self.batch.queries.count

    cdef size_t search(self, Search search, size_t start, size_t stop, CHitLog *log) except? 0:
        cdef Status status
        with nogil:
            status = find_hits_on(target())(
                &self.tree.tree, &search.request, &self.batch, &start, stop, log
            )
        check(status)
        return start

    def count(self, Search search not None, size_t start, size_t stop):
        return self.search(search, start, stop, NULL)

    def find(self, Search search not None, bint of_rows, bint by_row, size_t start, size_t stop):
        """Count, and keep the hits."""
        cdef HitLog log = HitLog.__new__(HitLog)
        log.groups, log.start, log.log.of_rows, log.log.by_row = self, start, of_rows, by_row
        log.stop = self.search(search, start, stop, &log.log)
        return log

    def fill(self, Histogram histogram not None, size_t start, size_t stop):
        cdef Status status
        with nogil:
            status = fill_bins_on(target())(
                &self.tree.tree, &histogram.histogram, &self.batch, &start, stop
            )
        check(status)
        return start


cdef class HitLog:
    cdef CHitLog log
    cdef Groups groups
    cdef readonly size_t start, stop

    def __dealloc__(self):
        free(self.log.words)

    @property
    def hits(self):
        return self.log.hits

    @property
    def too_big(self):
        return self.log.too_big

    def write(self, Search search not None, bint as_pairs):
        cdef const CTree *tree = &self.groups.tree.tree
        cdef const Batch *batch = &self.groups.batch
        cdef Status status
        with nogil:
            status = write_hits_on(target())(
                tree, &search.request, batch, self.start, self.stop, &self.log, as_pairs
            )
        check(status)


def near_one(Tree tree not None, Measure measure not None, query, radius, bint listed):
    """For an Lp metric. Gives None for arguments that need converting or an error message."""
    if not (isinstance(radius, float) or type(radius) is int) or not radius >= 0:
        return None
    cdef const CTree *searched = &tree.tree
    cdef SmallSearch search = small_search(
        measure, query, 1, searched.points.count, searched.points.dims
    )
    if search is None or search.found[1].ndim != 1:
        return None
    cdef double inclusive = radius
    search.request.goal, search.request.radii = COUNT, &inclusive
    cdef Batch batch = Batch(search.queries, NULL, 0, False)
    cdef HitLog log = HitLog.__new__(HitLog)
    cdef size_t reached = 0, hit
    cdef Status status
    log.log.of_rows = log.log.by_row = True
    with nogil:
        status = find_hits_on(target())(
            searched, &search.request, &batch, &reached, 1, &log.log if listed else NULL
        )
    check(status)
    if log.log.too_big:
        return None
    if listed:  # all that a group of one has found is its own
        return [log.log.words[1 + hit] for hit in range(log.log.hits)]
    return search.request.indices[0]


cdef class Histogram:
    """Bins for one thread to fill."""

    cdef CHistogram histogram
    cdef tuple arguments

    def __init__(
        self,
        Tree tree not None,
        Measure measure not None,
        radii,
        query_weights,
        data_weights,
        bint each_pair_once,
    ):
        self.arguments = measure, radii, query_weights, data_weights
        self.histogram.metric = measure.metric
        self.histogram.bins = len(radii)
        self.histogram.radii = <const double *>address(radii)
        self.histogram.query_weights = <const double *>address(query_weights)
        self.histogram.data_weights = <const double *>address(data_weights)
        self.histogram.each_pair_once = each_pair_once
        check(prepare_bins_on(target())(&tree.tree, &self.histogram))

    def __dealloc__(self):
        free(self.histogram.table)

    def totals(self):
        totals = np.empty(self.histogram.bins, float if self.histogram.data_weights else np.int64)
        read_bins_on(target())(&self.histogram, address(totals))
        return totals
