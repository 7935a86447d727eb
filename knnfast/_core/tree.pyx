"""Bindings of the KD-tree. tree.h explains its layout and each step."""

from cpython.buffer cimport PyBUF_READ
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport SIZE_MAX, int32_t, intptr_t, uint8_t, uint16_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

import numpy as np

from knnfast._core.base cimport (
    FLOAT64,
    Metric,
    Points,
    CMetric,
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


cdef extern from "tree/split.h" nogil:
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
        void *marks

    ctypedef struct Region:
        size_t count
        int side

    ctypedef struct Cut:
        pass

    size_t lay_out_levels(CTree *tree)
    Hierarchy levels_of(const CTree *tree)
    Region whole_region(const CSplitter *)
    void (*sketch_points_on(int))(const CSplitter *, int, size_t, size_t) noexcept
    void (*split_fully_on(int))(const CSplitter *, Region) noexcept
    void (*choose_cut_on(int))(const CSplitter *, Region, Cut *, Region *) noexcept
    void (*move_columns_on(int))(const CSplitter *, Region, const Cut *, size_t, size_t) noexcept
    void (*fill_leaves_on(int))(
        const CTree *, const Points *, const int32_t *, size_t, size_t
    ) noexcept
    bint (*fit_to_splits_on(int))(const CSplitter *, const intptr_t *, size_t, Hierarchy *) noexcept
    void (*enclose_nodes_on(int))(
        const CTree *, const Hierarchy *, const uint8_t *, size_t, size_t
    ) noexcept
    void (*fill_upper_levels_on(int))(const CTree *) noexcept
    Status (*search_tree_on(int))(
        const CTree *, const CRequest *, const CBatch *, size_t *, size_t
    ) noexcept
    void (*measure_rows_on(int))(
        const CTree *, const CMetric *, const double *, double *, size_t, size_t
    ) noexcept
    size_t (*find_in_box_on(int))(
        const CTree *, const double *, const double *, intptr_t *, size_t
    ) noexcept


SPLIT_RULES = ("spread", "variance", "cycle")
BLOCK_SIZE, CACHED_BYTES, LEAST_GUESSED_K = BLOCK, C_CACHED_BYTES, C_LEAST_GUESSED_K
# For each node of the levels. This keeps a 3-D tree within 20 bytes a point.
cdef size_t MOST_FITTED_NODES = 2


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
    cdef Region whole

    def __init__(self, source, str rule, size_t leaf_size, Tree tree=None):
        cdef CSplitter *splitter = &self.splitter
        self.source = source
        splitter.source = points_of(source)
        splitter.rule = <SplitRule><int>SPLIT_RULES.index(rule)
        splitter.leaf_size = leaf_size
        splitter.stride = stride_for(splitter.source.count)
        self.whole = whole_region(splitter)

        cdef size_t column = splitter.stride * sizeof(int32_t), dims = splitter.source.dims
        self.memory = aligned((dims + 1) * column)
        if tree is None:
            self.borrowed = aligned(dims * column)
            self.rows = aligned(column)[:column].view(np.int32)
            splitter.rows[0] = <int32_t *>address(self.rows)
        else:
            self.borrowed, splitter.rows[0] = tree.memory, <int32_t *>tree.tree.points.rows
        splitter.sketches[0] = <int32_t *>address(self.borrowed)
        splitter.sketches[1] = <int32_t *>address(self.memory)
        splitter.rows[1] = splitter.sketches[1] + dims * splitter.stride
        if tree is not None:
            splitter.marks = calloc(splitter.source.count + 1, sizeof(uint16_t))
            if not splitter.marks:
                raise MemoryError

    def __dealloc__(self):
        free(self.splitter.marks)

    def sketch(self, size_t start, size_t stop):
        with nogil:
            sketch_points_on(target())(&self.splitter, self.whole.side, start, stop)
            touch_pages(&self.splitter, 1 - self.whole.side, start, stop)

    def first_split(self):
        return split_of(self, self.whole)


cdef class Split:
    """A region: either `finish` it, or `cut` it, `move` its columns and go on to its `parts`."""

    cdef Splitter owner
    cdef Region region
    cdef Region two[2]
    cdef Cut chosen

    def __len__(self):
        return self.region.count

    def finish(self):
        with nogil:
            split_fully_on(target())(&self.owner.splitter, self.region)

    def cut(self):
        with nogil:
            choose_cut_on(target())(&self.owner.splitter, self.region, &self.chosen, self.two)

    def move(self, size_t start, size_t stop):
        if self.two[0].count:
            with nogil:
                move_columns_on(target())(
                    &self.owner.splitter, self.region, &self.chosen, start, stop
                )

    def parts(self):
        return [split_of(self.owner, self.two[i]) for i in range(2) if self.two[i].count]


cdef Split split_of(Splitter owner, Region region):
    cdef Split split = Split.__new__(Split)
    split.owner, split.region = owner, region
    return split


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


cdef inline void copy_point(
    const Points *points, size_t position, void *matrix, size_t row
) noexcept nogil:
    cdef size_t axis, dims = points.dims
    cdef size_t first = position // BLOCK * BLOCK * dims + position % BLOCK
    if points.dtype == FLOAT64:
        for axis in range(dims):
            (<double *>matrix)[row * dims + axis] = (<double *>points.values)[first + axis * BLOCK]
    else:
        for axis in range(dims):
            (<float *>matrix)[row * dims + axis] = (<float *>points.values)[first + axis * BLOCK]


cdef size_t patience_for(const CTree *tree, size_t queries, size_t k) noexcept:
    """A few times the usual work, and a small part of the work of pruning the tree."""
    cdef int dims = min(tree.points.dims, <size_t>16)
    cdef size_t growth = 1 << max(dims, 3) * 3 // 4 - 1
    return queries * (k + 5) * growth * tree.leaf_size // BLOCK + tree.points.count // 4096 + 64


cdef size_t node_bytes(size_t dims) noexcept:
    return FANOUT * (2 * dims * sizeof(double) + sizeof(uint64_t) + sizeof(int32_t))


cdef void lay_out(Hierarchy *hierarchy, size_t dims, void *memory) noexcept:
    hierarchy.boxes = <double *>memory
    hierarchy.links = <uint64_t *>(hierarchy.boxes + hierarchy.count * dims * 2 * FANOUT)
    hierarchy.lowest_rows = <int32_t *>(hierarchy.links + hierarchy.count * FANOUT)


cdef object copy_of(Hierarchy hierarchy, size_t dims):
    cdef size_t size = hierarchy.count * node_bytes(dims)
    copy = aligned(size)
    memcpy(address(copy), hierarchy.boxes, size)
    return copy


cdef class Tree:
    """The memory of a tree over ``source``: arrange its rows, `fit` it, then fill it."""

    def __init__(self, source, size_t leaf_size, size_t row_count=0):
        cdef CTree *tree = &self.tree
        tree.points = points_of(source)
        tree.leaf_size, tree.patience = leaf_size, SIZE_MAX
        tree.row_count = row_count or tree.points.count
        cdef size_t stride = stride_for(tree.points.count), nodes = lay_out_levels(tree)
        self.lowest_nodes = tree.nodes_on[1]
        cdef size_t values_size = stride * tree.points.dims * <size_t>source.itemsize
        cdef size_t rows_size = stride * sizeof(int32_t)
        # In one piece, which is so much of a build's memory that malloc keeps it all for the next.
        self.memory = aligned(values_size + rows_size + nodes * node_bytes(tree.points.dims))
        cdef char *memory = <char *>address(self.memory)
        tree.points.values, tree.points.rows = memory, <int32_t *>(memory + values_size)
        self.keep_levels_in(memory + values_size + rows_size)

    @property
    def rows(self):
        """The bytes of the row at each position."""
        cdef size_t first = <char *>self.tree.points.rows - <char *>self.tree.points.values
        return self.memory[first:first + self.tree.points.count * sizeof(int32_t)]

    cdef void keep_levels_in(self, void *nodes) noexcept:
        cdef CTree *tree = &self.tree
        cdef Hierarchy levels = levels_of(tree)
        lay_out(&levels, tree.points.dims, nodes)
        tree.boxes, tree.links, tree.lowest_rows = levels.boxes, levels.links, levels.lowest_rows
        if self.fitted is None:
            tree.linked = levels

    cdef Tree twin(self):
        cdef Tree twin = Tree.__new__(Tree)
        twin.tree, twin.memory = self.tree, self.memory
        twin.nodes, twin.fitted, twin.lowest_nodes = self.nodes, self.fitted, self.lowest_nodes
        return twin

    def impatient(self, size_t queries, size_t k):
        """The same tree, whose calls give up if they pass over many hidden rows."""
        cdef Tree twin = self.twin()
        twin.tree.patience = patience_for(&self.tree, queries, k)
        return twin

    def with_own_nodes(self):
        """The same tree, to `enclose` again around the rows that a mask shows."""
        cdef Tree twin = self.twin()
        cdef size_t dims = self.tree.points.dims
        if self.fitted is not None:
            twin.fitted = copy_of(self.tree.linked, dims)
            lay_out(&twin.tree.linked, dims, address(twin.fitted))
        twin.nodes = copy_of(levels_of(&self.tree), dims)
        twin.keep_levels_in(address(twin.nodes))
        return twin

    def node_count(self, bint fitted):
        """In the levels, or in the hierarchy that is fitted to uneven splits, if there is one."""
        if fitted:
            return 0 if self.fitted is None else self.tree.linked.count
        return levels_of(&self.tree).count

    def fit(self, Splitter splitter not None):
        """Link a second hierarchy if the splits were uneven, unless it would take too much room."""
        cdef char *marks = <char *>splitter.splitter.marks
        cdef size_t size = self.tree.points.count * sizeof(uint16_t)
        if not (<uint16_t *>(marks + size))[0]:
            return
        view = PyMemoryView_FromMemory(marks, size, PyBUF_READ)
        marked = np.flatnonzero(np.frombuffer(view, np.uint16) != 0)
        cdef const intptr_t *positions = <const intptr_t *>address(marked)
        cdef size_t count = len(marked), dims = self.tree.points.dims
        cdef Hierarchy fitted
        cdef bint fits
        fitted.count = MOST_FITTED_NODES * levels_of(&self.tree).count + FANOUT
        links = np.empty(fitted.count * FANOUT, np.uint64)
        fitted.links = <uint64_t *>address(links)
        with nogil:
            fits = fit_to_splits_on(target())(&splitter.splitter, positions, count, &fitted)
        if fits:
            self.fitted = aligned(fitted.count * node_bytes(dims))
            lay_out(&fitted, dims, address(self.fitted))
            memcpy(fitted.links, address(links), fitted.count * FANOUT * sizeof(uint64_t))
            self.tree.linked = fitted

    def build_at_once(self, source, str rule, numbers=None):
        """Every step in one call, for a tree that is too small to share out or to interrupt."""
        cdef Splitter arranger = Splitter(source, rule, self.tree.leaf_size, self)
        cdef const CSplitter *splitter = &arranger.splitter
        cdef const int32_t *rows = <const int32_t *>address(numbers)
        with nogil:
            sketch_points_on(target())(splitter, arranger.whole.side, 0, splitter.source.count)
            split_fully_on(target())(splitter, arranger.whole)
            fill_leaves_on(target())(&self.tree, &splitter.source, rows, 0, self.lowest_nodes)
            fill_upper_levels_on(target())(&self.tree)
        self.fit(arranger)
        if self.fitted is not None:
            self.enclose(True, None, 0, self.tree.linked.count)

    def fill_leaves(self, source, numbers, size_t start, size_t stop):
        cdef Points points = points_of(source)
        cdef const int32_t *rows = <const int32_t *>address(numbers)
        with nogil:
            fill_leaves_on(target())(&self.tree, &points, rows, start, stop)

    def fill_upper_levels(self):
        with nogil:
            fill_upper_levels_on(target())(&self.tree)

    def enclose(self, bint fitted, mask, size_t start, size_t stop):
        cdef Hierarchy hierarchy = self.tree.linked if fitted else levels_of(&self.tree)
        cdef const uint8_t *shown = <const uint8_t *>address(mask)
        with nogil:
            enclose_nodes_on(target())(&self.tree, &hierarchy, shown, start, stop)

    def copy_shown(self, mask, out, numbers, size_t filled, size_t start, size_t stop):
        """Append the shown points at some positions, and their rows. Returns the new length.

        ``numbers`` needs room for one more than all of them.
        """
        cdef Points points = self.tree.points
        cdef const uint8_t *is_shown = <const uint8_t *>address(mask)
        cdef int32_t *rows = <int32_t *>address(numbers)
        cdef void *values = address(out)
        cdef size_t first = filled, position, i
        with nogil:
            for position in range(start, stop):
                rows[filled] = position
                filled += is_shown[points.rows[position]] != 0
            for i in range(first, filled):
                copy_point(&points, rows[i], values, i)
                rows[i] = points.rows[rows[i]]
        return filled

    def copy_points(self, out, size_t first_row, mask, shown, size_t start, size_t stop):
        """Of the points at some positions, write those that are wanted in the order of their rows.

        Those are the rows from ``first_row`` that fit, or the ``shown`` rows of a ``mask``.
        """
        cdef Points points = self.tree.points
        cdef void *values = address(out)
        cdef const uint8_t *is_shown = <const uint8_t *>address(mask)
        cdef const intptr_t *shown_rows = <const intptr_t *>address(shown)
        cdef size_t count = len(out), position, row
        with nogil:
            for position in range(start, stop):
                row = points.rows[position]
                if is_shown and is_shown[row]:
                    copy_point(&points, position, values, rank_among(shown_rows, count, row))
                elif not is_shown and row - first_row < count:
                    copy_point(&points, position, values, row - first_row)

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

    def measure_rows(self, Metric metric not None, query, out, size_t start, size_t stop):
        """Write the distances from a placed float64 query to some positions, by row."""
        cdef const double *point = <const double *>address(query)
        cdef double *distances = <double *>address(out)
        with nogil:
            measure_rows_on(target())(&self.tree, &metric.c, point, distances, start, stop)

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
        cdef const CTree *tree = &self.tree
        cdef CTree impatient
        if mask is not None:
            impatient, tree = self.tree, &impatient
            impatient.patience = patience_for(tree, count, search.request.k)
        cdef Status status
        with nogil:
            status = search_tree_on(target())(tree, &search.request, &batch, &reached, count)
        check(status)
        return search.found if reached == count else None  # long enough to be worth planning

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
