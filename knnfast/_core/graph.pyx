# cython: boundscheck=False, wraparound=False, cdivision=True
"""Bindings of groups, components and the spanning tree. The headers in graph/ explain them."""

from libc.stdint cimport int32_t, int64_t, intptr_t, uint8_t, uint16_t

import numpy as np

from knnfast._core.base cimport CMetric, Metric, Points, Status, address, check, target
from knnfast._core.tree cimport CTree, Tree


cdef extern from "graph/components.h" nogil:
    enum:
        BLOCK
        NO_GROUP

    ctypedef struct CSurvey "Survey":
        const CTree *tree
        CMetric metric
        const int32_t *groups
        const uint16_t *shown
        int32_t *child_groups
        const double *values
        double *child_values

    ctypedef enum Errand:
        LINK
        WEIGH
        BORDER

    ctypedef struct Sweep:
        Errand errand
        double radius
        int level
        int32_t *parents
        double enough
        double *totals
        intptr_t *labels

    int32_t lowest_of(int32_t *, int32_t)
    bint join(int32_t *, int32_t, int32_t)
    size_t room_for_children(const CTree *)
    int height_of(const CTree *)
    void (*survey_groups_on(int))(const CSurvey *) noexcept
    void (*survey_values_on(int))(const CSurvey *, bint) noexcept
    Status (*sweep_blocks_on(int))(const CSurvey *, const Sweep *, size_t *, size_t) noexcept


cdef extern from "graph/forest.h" nogil:
    enum:
        MOST_SEEDS

    ctypedef struct Edge:
        pass

    ctypedef struct CForest "Forest":
        size_t count
        size_t width
        const int32_t *rows
        const int32_t *positions
        const double *cores
        uint16_t *shown
        bint takes_all
        int32_t *groups
        double *seed_lengths
        int32_t *seed_ends
        uint8_t *heads
        double *floor_lengths
        int32_t *floor_rows
        size_t group_count
        int32_t largest
        int32_t *sizes
        int32_t *parents
        Edge *least
        int64_t *limits
        uint16_t *renewed
        size_t taken
        double *lengths
        int64_t *pairs

    ctypedef struct Nearest:
        const double *distances
        const intptr_t *indices
        size_t k
        const intptr_t *rows

    bint is_needy(const CForest *, size_t)
    void start_round(const CForest *)
    void (*hide_copies_on(int))(CForest *, const Points *, const Nearest *) noexcept
    void (*sow_seeds_on(int))(const CForest *, const Nearest *, size_t, size_t) noexcept
    void (*offer_seeds_on(int))(const CForest *, size_t, size_t) noexcept
    Status (*search_for_needy_on(int))(const CForest *, const CSurvey *, size_t *, size_t) noexcept
    void (*take_edges_on(int))(CForest *) noexcept
    Status (*sort_edges_on(int))(const CForest *, intptr_t *) noexcept


cdef class Groups:
    """Rows in groups, each alone at first. With a tree they are held by position.

    Threads may join at once. ``settle`` then brings ``groups`` up to date.
    """

    cdef list arrays
    cdef CSurvey survey
    cdef Tree tree
    cdef Metric metric
    cdef size_t count
    cdef const int32_t *rows
    cdef int32_t *parents
    cdef uint16_t *shown
    cdef readonly object groups
    cdef readonly size_t blocks
    cdef readonly int height

    def __init__(self, size_t count, Metric metric not None, Tree tree=None, mask=None):
        self.arrays, self.count, self.tree, self.metric = [], count, tree, metric
        self.blocks = (count + BLOCK - 1) // BLOCK
        self.parents = <int32_t *>self.keep(np.arange(self.blocks * BLOCK, dtype=np.int32))
        self.groups = np.arange(self.blocks * BLOCK, dtype=np.int32)
        self.groups[count:] = 0
        self.shown = <uint16_t *>self.keep(np.zeros(self.blocks, np.uint16))
        self.survey.groups, self.survey.shown = <int32_t *>address(self.groups), self.shown
        if tree is None:
            self.rows = <int32_t *>self.keep(np.arange(count, dtype=np.int32))
        else:
            self.rows, self.height = tree.tree.points.rows, height_of(&tree.tree)
            self.survey.tree, self.survey.metric = &tree.tree, metric.c
            self.survey.child_groups = <int32_t *>self.by_child(np.int32)
        self.show(<const uint8_t *>address(mask))

    cdef void *keep(self, array) except? NULL:
        self.arrays.append(array)
        return address(array)

    cdef void *by_child(self, dtype) except? NULL:
        return self.keep(np.zeros(room_for_children(self.survey.tree), dtype))

    cdef void show(self, const uint8_t *mask) noexcept:
        cdef size_t block, position
        cdef unsigned lanes
        for block in range(self.blocks):
            lanes = 0
            for position in range(block * BLOCK, min((block + 1) * BLOCK, self.count)):
                lanes |= (mask == NULL or mask[self.rows[position]] != 0) << position % BLOCK
            self.shown[block] = lanes

    cdef int hold_values(self, const double[:] by_row, bint least) except -1:
        cdef double *values = <double *>self.keep(np.zeros(self.blocks * BLOCK))
        cdef size_t position
        for position in range(self.count):
            values[position] = by_row[self.rows[position]]
        self.survey.values = values
        if self.tree is not None:
            self.survey.child_values = <double *>self.by_child(np.float64)
            survey_values_on(target())(&self.survey, least)
        return 0

    cdef void take_survey(self) noexcept nogil:
        if self.survey.tree:
            survey_groups_on(target())(&self.survey)


cdef class Components(Groups):
    """The groups that links within a radius make."""

    cdef Sweep sweep

    def __init__(self, count, metric, tree, mask, double radius):
        super().__init__(count, metric, tree, mask)
        self.sweep.radius, self.sweep.parents = radius, self.parents

    def join(self, const intptr_t[:] some, const intptr_t[:] others):
        """Join rows pair by pair. Only without a tree."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(some.shape[0]):
                join(self.parents, <int32_t>some[i], <int32_t>others[i])

    def settle(self):
        cdef int32_t *groups = <int32_t *>self.survey.groups
        cdef int32_t *parents = self.parents
        cdef size_t position
        with nogil:
            for position in range(self.count):
                parents[position] = groups[position] = parents[parents[position]]
            self.take_survey()

    def labels(self):
        """Number the settled groups by their lowest rows. A hidden row has -1."""
        labels = np.empty(self.count, np.intp)
        cdef intptr_t *by_row = <intptr_t *>self.keep(labels)
        cdef int32_t *groups = <int32_t *>self.survey.groups
        cdef int32_t *numbers = self.parents
        cdef int32_t count = 0
        cdef size_t i
        with nogil:
            for i in range(self.count):
                by_row[self.rows[i]] = groups[i] if self.shown[i // BLOCK] >> i % BLOCK & 1 else -1
                numbers[i] = NO_GROUP
            for i in range(self.count):
                if by_row[i] >= 0:
                    if numbers[by_row[i]] == NO_GROUP:
                        numbers[by_row[i]] = count
                        count += 1
                    by_row[i] = numbers[by_row[i]]
            for i in range(self.count):
                groups[i] = numbers[groups[i]]
            self.take_survey()
        self.sweep.labels = by_row
        return labels

    # Each of these sets what `run` does.

    def aim_to_link(self, int level):
        self.sweep.errand, self.sweep.level = LINK, level

    def aim_to_weigh(self, weights, double enough, totals):
        if weights is not None:
            self.hold_values(weights, False)
        self.take_survey()
        self.sweep.errand, self.sweep.enough = WEIGH, enough
        self.sweep.totals = <double *>self.keep(totals)

    def aim_at_borders(self):
        """They are written to the last `labels`."""
        self.sweep.errand = BORDER

    def run(self, size_t start, size_t stop):
        cdef Status status
        with nogil:
            status = sweep_blocks_on(target())(&self.survey, &self.sweep, &start, stop)
        check(status)
        return start


cdef Nearest nearest_of(found, rows) except *:
    distances, indices = found
    return Nearest(
        <const double *>address(distances),
        <const intptr_t *>address(indices),
        distances.shape[1],
        <const intptr_t *>address(rows),
    )


cdef class Forest(Groups):
    """A spanning tree in the making, with ``width`` seeds for each row."""

    cdef CForest forest
    cdef object lengths
    cdef readonly object sizes

    def __init__(self, size_t count, metric, tree, cores, size_t width):
        super().__init__(count, metric, tree)
        assert 0 < width <= MOST_SEEDS
        cdef CForest *forest = &self.forest
        cdef size_t room = count + BLOCK, position
        if cores is not None:
            self.hold_values(cores, True)
        cdef int32_t *positions = <int32_t *>self.keep(np.empty(count, np.int32))
        for position in range(count):
            positions[self.rows[position]] = <int32_t>position
        self.sizes, self.lengths = np.ones(count, np.int32), np.zeros(room)
        forest.count, forest.group_count, forest.width = count, count, width
        forest.rows, forest.positions, forest.cores = self.rows, positions, self.survey.values
        forest.shown, forest.groups = self.shown, <int32_t *>self.survey.groups
        forest.seed_lengths = <double *>self.keep(np.empty((count, width)))
        forest.seed_ends = <int32_t *>self.keep(np.empty((count, width), np.int32))
        forest.heads = <uint8_t *>self.keep(np.full(room, width, np.uint8))
        forest.floor_lengths = <double *>self.keep(np.zeros(room))
        forest.floor_rows = <int32_t *>self.keep(np.empty(count, np.int32))
        forest.takes_all = True
        forest.largest = NO_GROUP  # a copy must take its edge
        forest.sizes, forest.parents = <int32_t *>address(self.sizes), self.parents
        forest.least = <Edge *>self.keep(np.empty(count * sizeof(Edge), np.uint8))
        forest.limits = <int64_t *>self.keep(np.empty(count, np.int64))
        forest.renewed = <uint16_t *>self.keep(np.zeros(self.blocks, np.uint16))
        forest.lengths = <double *>address(self.lengths)
        forest.pairs = <int64_t *>self.keep(np.empty(count, np.int64))
        start_round(forest)

    @property
    def taken(self):
        return self.forest.taken

    def hide_copies(self, found):
        cdef Nearest nearest = nearest_of(found, None)
        with nogil:
            hide_copies_on(target())(&self.forest, &self.survey.tree.points, &nearest)
            self.take_survey()

    def sow(self, found, rows, size_t start, size_t stop):
        cdef Nearest nearest = nearest_of(found, rows)
        with nogil:
            sow_seeds_on(target())(&self.forest, &nearest, start, stop)

    def offer(self, size_t start, size_t stop):
        with nogil:
            offer_seeds_on(target())(&self.forest, start, stop)

    def needy(self):
        """A mask, by position."""
        needy = np.empty(self.count, np.bool_)
        cdef uint8_t *flags = <uint8_t *>address(needy)
        cdef size_t position
        for position in range(self.count):
            flags[position] = is_needy(&self.forest, position)
        return needy

    def search(self, size_t start, size_t stop):
        cdef Status status
        with nogil:
            status = search_for_needy_on(target())(&self.forest, &self.survey, &start, stop)
        check(status)
        return start

    def take_edges(self):
        with nogil:
            take_edges_on(target())(&self.forest)
            self.take_survey()

    def edges(self):
        """The pairs and their lengths, in order."""
        pairs = np.empty((self.forest.taken, 2), np.intp)
        cdef intptr_t *rows = <intptr_t *>address(pairs)
        cdef Status status
        with nogil:
            status = sort_edges_on(target())(&self.forest, rows)
        check(status)
        return pairs, self.lengths[:self.forest.taken]


cdef int32_t[::1] steps_to_first_row(const intptr_t[:, ::1] pairs):
    """Each row's neighbour on the way to row 0. Peeling off leaves finds them without a graph."""
    cdef Py_ssize_t edges = len(pairs), i, row
    cdef int32_t[::1] degrees = np.zeros(edges + 1, np.int32)
    cdef int32_t[::1] steps = np.zeros(edges + 1, np.int32)  # the xor of the neighbours left
    with nogil:
        for i in range(2 * edges):
            degrees[pairs[i // 2, i % 2]] += 1
            steps[pairs[i // 2, i % 2]] ^= <int32_t>pairs[i // 2, 1 - i % 2]
        for i in range(1, edges + 1):
            row = i
            while row and degrees[row] == 1:
                degrees[row] = 0
                degrees[steps[row]] -= 1
                steps[steps[row]] ^= <int32_t>row
                row = steps[row]
    return steps


def fill_linkage(
    const intptr_t[:, ::1] pairs, intptr_t[:] lefts, intptr_t[:] rights, intptr_t[:] sizes
):
    """Edge i makes node ``rows + i`` of two lower ones. The left is on the side of row 0."""
    cdef Py_ssize_t rows = len(pairs) + 1, i
    cdef int32_t[::1] steps = steps_to_first_row(pairs)
    cdef int32_t[::1] parents = np.arange(rows, dtype=np.int32)
    cdef intptr_t[::1] nodes = np.arange(rows)  # of each group, at its lowest row
    cdef int32_t[::1] counts = np.ones(rows, np.int32)
    cdef int32_t left, right, lowest
    cdef bint turned
    with nogil:
        for i in range(rows - 1):
            turned = steps[pairs[i, 0]] == pairs[i, 1]
            left = lowest_of(&parents[0], <int32_t>pairs[i, <int>turned])
            right = lowest_of(&parents[0], <int32_t>pairs[i, 1 - turned])
            lefts[i], rights[i], sizes[i] = nodes[left], nodes[right], counts[left] + counts[right]
            lowest = parents[max(left, right)] = min(left, right)
            nodes[lowest], counts[lowest] = rows + i, <int32_t>sizes[i]
