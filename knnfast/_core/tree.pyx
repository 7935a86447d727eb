"""Bindings of the KD-tree. tree.h explains its layout and each step."""

from libc.stdint cimport int32_t, intptr_t, uint8_t

import numpy as np

from knnfast._core.base cimport (
    FLOAT64,
    Metric,
    Points,
    CRequest,
    Request,
    SmallSearch,
    Status,
    address,
    aligned,
    check,
    points_of,
    small_search,
    target,
)
from knnfast._core.hits cimport HitList


cdef extern from "tree/tree.h" nogil:
    enum:
        BLOCK
        FANOUT
        C_CACHED_BYTES "CACHED_BYTES"
        C_LEAST_GUESSED_K "LEAST_GUESSED_K"

    ctypedef enum SplitRule:
        pass

    ctypedef struct CSplitter "Splitter":
        Points source
        SplitRule rule
        size_t leaf_size
        size_t stride
        int32_t *sketches[2]
        int32_t *rows[2]

    size_t lay_out_levels(CTree *tree)
    void (*sketch_points_on(int))(const CSplitter *, int, size_t, size_t) noexcept
    void (*split_regions_on(int))(const CSplitter *, int, int, size_t, size_t) noexcept
    void (*fill_leaves_on(int))(const CTree *, const Points *, size_t, size_t) noexcept
    void (*fill_upper_levels_on(int))(const CTree *) noexcept
    Status (*search_tree_on(int))(
        const CTree *, const CRequest *, const CBatch *, size_t *, size_t
    ) noexcept
    size_t (*find_in_box_on(int))(
        const CTree *, const double *, const double *, intptr_t *, size_t
    ) noexcept


SPLIT_RULES = ("spread", "variance", "cycle")
BLOCK_SIZE, CACHED_BYTES, LEAST_GUESSED_K = BLOCK, C_CACHED_BYTES, C_LEAST_GUESSED_K


cdef size_t stride_for(size_t count) noexcept:
    # An odd number of cache lines, so that the axes do not compete for the same cache sets.
    return ((count + 2 * BLOCK - 1) // BLOCK | 1) * BLOCK


cdef void touch_pages(
    const CSplitter *splitter, int side, size_t start, size_t stop
) noexcept nogil:
    """Fault in memory for the first split, which can be neither shared out nor interrupted."""
    cdef size_t row, axis
    for row in range(start, stop, 1024):
        splitter.rows[side][row] = 0
        for axis in range(splitter.source.dims):
            splitter.sketches[side][axis * splitter.stride + row] = 0


cdef class Splitter:
    """Arranges the rows of ``source``. It can work in memory that a tree will later fill."""

    cdef CSplitter splitter
    cdef object source, memory, borrowed
    cdef readonly object rows
    cdef readonly int depth

    def __init__(self, source, str rule, size_t leaf_size, Tree tree=None):
        cdef CSplitter *splitter = &self.splitter
        self.source = source
        splitter.source = points_of(source)
        splitter.rule = <SplitRule><int>SPLIT_RULES.index(rule)
        splitter.leaf_size = leaf_size
        splitter.stride = stride_for(splitter.source.count)
        while leaf_size << self.depth < splitter.source.count:
            self.depth += 1

        cdef size_t column = splitter.stride * sizeof(int32_t), dims = splitter.source.dims
        self.memory = aligned((dims + 1) * column)
        self.borrowed = aligned(dims * column) if tree is None else tree.values
        self.rows = aligned(column)[:column].view(np.int32) if tree is None else tree.rows
        splitter.sketches[0] = <int32_t *>address(self.borrowed)
        splitter.rows[0] = <int32_t *>address(self.rows)
        splitter.sketches[1] = <int32_t *>address(self.memory)
        splitter.rows[1] = splitter.sketches[1] + dims * splitter.stride

    def sketch(self, size_t start, size_t stop):
        with nogil:
            sketch_points_on(target())(&self.splitter, self.depth, start, stop)
            touch_pages(&self.splitter, 1 - self.depth % 2, start, stop)

    def split(self, int depth, int last_depth, size_t start, size_t stop):
        with nogil:
            split_regions_on(target())(&self.splitter, depth, last_depth, start, stop)


cdef class Batch:
    """Queries for a tree: an array of placed points and their order, or a tree's own points."""

    def __init__(self, queries, order=None):
        self.arrays = queries, order
        self.batch.queries = (
            (<Tree>queries).tree.points if isinstance(queries, Tree) else points_of(queries)
        )
        self.batch.order = <const int32_t *>address(order)

    def __len__(self):
        return self.batch.queries.count


cdef inline size_t rank_among(const intptr_t *rows, size_t count, intptr_t row) noexcept nogil:
    cdef size_t low = 0, middle
    while count - low > 1:
        middle = (low + count) // 2
        low, count = (middle, count) if rows[middle] <= row else (low, middle)
    return low


cdef class Tree:
    """The memory of a tree over ``source``: arrange its rows, then fill it."""

    def __init__(self, source, size_t leaf_size):
        cdef CTree *tree = &self.tree
        tree.points = points_of(source)
        tree.leaf_size = leaf_size
        cdef size_t stride = stride_for(tree.points.count), nodes = lay_out_levels(tree)
        cdef size_t boxes_size = nodes * tree.points.dims * 2 * FANOUT * sizeof(double)
        self.lowest_nodes = tree.nodes_on[1]
        self.values = aligned(stride * tree.points.dims * source.itemsize)
        self.rows = aligned(stride * sizeof(int32_t))
        self.nodes = aligned(boxes_size + nodes * FANOUT * sizeof(int32_t))
        tree.points.values = address(self.values)
        tree.points.rows = <int32_t *>address(self.rows)
        tree.boxes = <double *>address(self.nodes)
        tree.lowest_rows = <int32_t *>(<char *>tree.boxes + boxes_size)

    def build_at_once(self, source, str rule):
        """Every step in one call, for a tree that is too small to share out or to interrupt."""
        cdef Splitter arranger = Splitter(source, rule, self.tree.leaf_size, self)
        cdef const CSplitter *splitter = &arranger.splitter
        with nogil:
            sketch_points_on(target())(splitter, arranger.depth, 0, splitter.source.count)
            split_regions_on(target())(splitter, arranger.depth, 0, 0, 1)
            fill_leaves_on(target())(&self.tree, &splitter.source, 0, self.lowest_nodes)
            fill_upper_levels_on(target())(&self.tree)

    def fill_leaves(self, source, size_t start, size_t stop):
        cdef Points points = points_of(source)
        with nogil:
            fill_leaves_on(target())(&self.tree, &points, start, stop)

    def fill_upper_levels(self):
        with nogil:
            fill_upper_levels_on(target())(&self.tree)

    def copy_points(self, out, size_t first_row, mask, shown, size_t start, size_t stop):
        """Of the points at some positions, write those that are wanted in the order of their rows.

        Those are the rows from ``first_row`` that fit, or the ``shown`` rows of a ``mask``.
        """
        cdef Points points = self.tree.points
        cdef void *values = address(out)
        cdef const uint8_t *is_shown = <const uint8_t *>address(mask)
        cdef const intptr_t *shown_rows = <const intptr_t *>address(shown)
        cdef size_t count = len(out), position, axis, row, offset
        with nogil:
            for position in range(start, stop):
                row = points.rows[position]
                if is_shown and is_shown[row]:
                    offset = rank_among(shown_rows, count, row) * points.dims
                elif not is_shown and row - first_row < count:
                    offset = (row - first_row) * points.dims
                else:
                    continue
                for axis in range(points.dims):
                    if points.dtype == FLOAT64:
                        (<double *>values)[offset + axis] = coordinate(&points, position, axis)
                    else:
                        (<float *>values)[offset + axis] = coordinate(&points, position, axis)

    def search(
        self, Request request not None, Batch batch not None, HitList hits, size_t start,
        size_t stop
    ):
        """Search some of the queries. Returns where it stopped."""
        cdef CRequest own = request.c
        cdef Status status
        own.list = NULL if hits is None else &hits.hits
        with nogil:
            status = search_tree_on(target())(&self.tree, &own, &batch.batch, &start, stop)
        check(status)
        return start

    def nearest_to_few(self, Metric metric not None, queries, k, mask):
        if not metric.tree_takes_raw_points:
            return None
        cdef const Points *points = &self.tree.points
        # More queries than this are worth ordering, or sharing among threads.
        cdef size_t most = 1024 if points.dims <= 3 else 256 if points.dims <= 5 else 64
        cdef SmallSearch search = small_search(metric, queries, k, points.count, points.dims, most)
        if search is None:
            return None
        search.request.mask = <const uint8_t *>address(mask)
        cdef CBatch batch = CBatch(search.queries, NULL)
        cdef size_t reached = 0, count = batch.queries.count
        cdef Status status
        with nogil:
            status = search_tree_on(target())(&self.tree, &search.request, &batch, &reached, count)
        check(status)
        return search.found if reached == count else None  # long enough to be worth threads

    def box(self, low, high):
        """The rows inside a box, in no order."""
        cdef const double *lows = <const double *>address(low)
        cdef const double *highs = <const double *>address(high)
        cdef size_t count
        with nogil:
            count = find_in_box_on(target())(&self.tree, lows, highs, NULL, 0)
        rows = np.empty(count, np.intp)
        cdef intptr_t *out = <intptr_t *>address(rows)
        with nogil:
            find_in_box_on(target())(&self.tree, lows, highs, out, count)
        return rows
