# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""A tree over rows of category codes and numbers, in which a different code is a gap of 1.

The codes come first, and each column's are numbered from its commonest. Rows that share a rare
code are too few to deserve branches, and yet are nearer to each other than any box could show. A
query measures them from a list, and may then tell the boxes that its code matches nothing.

Terms are added from the first axis to the last, for boxes as for rows. Rounding is monotonic, so
a box's sum never exceeds that of a row in it. The caller rules out overflow and underflow.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdlib cimport free, malloc

import numpy as np


cdef enum:
    STRIP = 8  # rows that are measured side by side
    LEAF = 24
    SAMPLE = 32
    LONGEST_LIST = 48  # of neighbours that are quicker to keep sorted than in a heap
    DEEPEST_CHOICE = 100  # below it nodes are halved, so that no data can make the tree deep

cdef double MARGIN = 2.0 ** -50  # sums further apart than this have different roots


cdef struct Node:
    Py_ssize_t start, stop, lowest_row
    Py_ssize_t right  # 0 for a leaf. The left child is the next node
    Py_ssize_t axis
    double threshold  # values below it go left


cdef struct Query:
    const double *point
    double *for_boxes  # the same, with -1 for each rare code
    Py_ssize_t own_row, k, work
    double *distances  # with rows, the k best: sorted if they are few, else a heap
    Py_ssize_t *rows
    Py_ssize_t worst, n_kept  # the place of the worst of them; how many were ever kept
    double bound, tie  # no sum above the first is wanted, and none below the second can tie


cdef inline double term(double gap, double cap, bint squares) noexcept nogil:
    gap = gap if gap < cap else cap
    return gap * gap if squares else gap


cdef inline double gap_to(double value, const double *ends) noexcept nogil:
    """How far a value lies outside a range. At most one excess is not 0, and neither is rounded."""
    cdef double below = ends[0] - value, above = value - ends[1]
    return 0.5 * ((below + fabs(below)) + (above + fabs(above)))


cdef inline bint ranks_after(double a, Py_ssize_t row, double b, Py_ssize_t other) noexcept nogil:
    return (a > b) | ((a == b) & (row > other))


cdef inline bint improves(const Query *query, double distance, Py_ssize_t row) noexcept nogil:
    return ranks_after(query.distances[query.worst], query.rows[query.worst], distance, row)


cdef inline void replace_top(
    double *distances, Py_ssize_t *rows, Py_ssize_t size, double distance, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t place = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += ranks_after(
                distances[child + 1], rows[child + 1], distances[child], rows[child]
            )
        if not ranks_after(distances[child], rows[child], distance, row):
            break
        distances[place], rows[place] = distances[child], rows[child]
        place, child = child, 2 * child + 1
    distances[place], rows[place] = distance, row


cdef inline void replace_last(
    double *distances, Py_ssize_t *rows, Py_ssize_t size, double distance, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t place = size - 1
    while place and distances[place - 1] >= distance:
        if distances[place - 1] == distance and rows[place - 1] < row:
            break
        distances[place], rows[place] = distances[place - 1], rows[place - 1]
        place -= 1
    distances[place], rows[place] = distance, row


cdef class MixedTree:
    """``n_common`` has, for each column of codes, how many of them are not rare.

    The rows with code c in column a are ``members[a, offsets[a, c]:offsets[a, c + 1]]``.
    """

    cdef const double[:, ::1] points
    cdef const Py_ssize_t[::1] n_common
    cdef const Py_ssize_t[:, ::1] members, offsets
    cdef Py_ssize_t[::1] rows
    cdef double[::1] caps, leaves  # a leaf's values are stored axis after axis
    cdef double[:, :, ::1] boxes  # by node, axis, and low or high
    cdef Node *nodes
    cdef Py_ssize_t n_nodes, dims, n_coded
    cdef bint squares, takes_root

    def __init__(self, points, n_common, members, offsets, bint squares, bint takes_root):
        self.points, self.n_common, self.members, self.offsets = points, n_common, members, offsets
        self.squares, self.takes_root = squares, takes_root
        self.dims, self.n_coded = points.shape[1], len(n_common)
        self.caps = np.where(np.arange(self.dims) < self.n_coded, 1.0, np.inf)
        self.rows = np.arange(len(points), dtype=np.intp)
        self.nodes = <Node *>malloc(2 * self.rows.shape[0] * sizeof(Node))
        if self.nodes == NULL:
            raise MemoryError
        self.grow(0, len(points), 0)
        self.leaves = np.zeros(points.size + STRIP)
        self.boxes = np.empty((self.n_nodes, self.dims, 2))
        for node in range(self.n_nodes - 1, -1, -1):
            PyErr_CheckSignals()
            self.fill(node)

    def __dealloc__(self):
        free(self.nodes)

    cdef inline double key(self, Py_ssize_t place, Py_ssize_t axis) noexcept:
        """A value as the splits see it, to which all rare codes are one."""
        cdef double value = self.points[self.rows[place], axis]
        return min(value, <double>self.n_common[axis]) if axis < self.n_coded else value

    cdef int grow(self, Py_ssize_t start, Py_ssize_t stop, int depth) except -1:
        cdef Node *node = &self.nodes[self.n_nodes]
        cdef Py_ssize_t middle = (start + stop) // 2
        self.n_nodes += 1
        node[0] = Node(start, stop, 0, 0, 0, INFINITY)
        if stop - start <= LEAF:
            return 0
        PyErr_CheckSignals()
        if depth < DEEPEST_CHOICE:
            if self.split_by_sample(node) or self.split_anywhere(node):
                middle = self.partition(node)
            else:  # equal rows, of which a search wants the lowest
                np.asarray(self.rows)[start:stop].sort()
                depth = DEEPEST_CHOICE
        self.grow(start, middle, depth + 1)
        node.right = self.n_nodes
        return self.grow(middle, stop, depth + 1)

    cdef bint split_by_sample(self, Node *node) noexcept:
        """Choose the axis that adds most to the distances, and the gap nearest its median."""
        cdef double values[SAMPLE]
        cdef double chosen[SAMPLE]
        cdef double score, best = 0
        cdef Py_ssize_t axis, i, j, cut = 0, count = node.stop - node.start
        for axis in range(self.dims):
            score = 0
            for i in range(SAMPLE):
                values[i] = self.key(node.start + i * count // SAMPLE, axis)
            for i in range(SAMPLE):
                j = (i + SAMPLE // 2 - 1) % SAMPLE  # an odd step, which links all of the sample
                score += term(fabs(values[i] - values[j]), self.caps[axis], self.squares)
            if score > best:
                best, node.axis, chosen = score, axis, values
        if best == 0:
            return False
        for i in range(1, SAMPLE):
            while i and chosen[i - 1] > chosen[i]:
                chosen[i - 1], chosen[i] = chosen[i], chosen[i - 1]
                i -= 1
        for i in range(1, SAMPLE):
            if chosen[i - 1] < chosen[i] and abs(2 * i - SAMPLE) < abs(2 * cut - SAMPLE):
                cut = i
        node.threshold = chosen[cut]
        return True

    cdef bint split_anywhere(self, Node *node) noexcept:
        cdef Py_ssize_t axis, place
        for place in range(node.start + 1, node.stop):
            for axis in range(self.dims):
                if self.key(place, axis) != self.key(node.start, axis):
                    node.axis = axis
                    node.threshold = max(self.key(place, axis), self.key(node.start, axis))
                    return True
        return False

    cdef Py_ssize_t partition(self, const Node *node) noexcept:
        cdef Py_ssize_t place, middle = node.start
        cdef bint goes_left
        for place in range(node.start, node.stop):
            goes_left = self.key(place, node.axis) < node.threshold
            self.rows[place], self.rows[middle] = self.rows[middle], self.rows[place]
            middle += goes_left
        return middle

    cdef void fill(self, Py_ssize_t number) noexcept:
        """Find a node's box and lowest row, once its children have theirs."""
        cdef Node *node = &self.nodes[number]
        cdef Py_ssize_t axis, i, count = node.stop - node.start
        cdef double low, high, value
        for axis in range(self.dims):
            low, high = INFINITY, -INFINITY
            if node.right:
                low = min(self.boxes[number + 1, axis, 0], self.boxes[node.right, axis, 0])
                high = max(self.boxes[number + 1, axis, 1], self.boxes[node.right, axis, 1])
            else:
                for i in range(count):
                    value = self.points[self.rows[node.start + i], axis]
                    self.leaves[node.start * self.dims + axis * count + i] = value
                    low, high = min(low, value), max(high, value)
            self.boxes[number, axis, 0], self.boxes[number, axis, 1] = low, high
        if node.right:
            node.lowest_row = min(node[1].lowest_row, self.nodes[node.right].lowest_row)
        else:
            node.lowest_row = self.rows[node.start]
            for i in range(node.start, node.stop):
                node.lowest_row = min(node.lowest_row, self.rows[i])

    def homes(self, const double[:, ::1] queries):
        """The leaf that each query falls in. Queries in that order share what is in cache."""
        cdef Py_ssize_t query, node
        cdef Py_ssize_t[::1] homes = np.empty(len(queries), np.intp)
        for query in range(queries.shape[0]):
            node = 0
            while self.nodes[node].right:
                if queries[query, self.nodes[node].axis] < self.nodes[node].threshold:
                    node += 1
                else:
                    node = self.nodes[node].right
            homes[query] = node
        return np.asarray(homes)

    def search(
        self,
        const double[:, ::1] queries,
        const Py_ssize_t[::1] own_rows,
        const Py_ssize_t[::1] order,
        double[:, ::1] distances,
        Py_ssize_t[:, ::1] rows,
        Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """Answer the queries ``order[start:stop]``. Returns how many rows and boxes that took."""
        cdef double[::1] for_boxes = np.empty(self.dims)
        cdef Query query
        cdef Py_ssize_t place, slot
        query.for_boxes, query.k, query.work = &for_boxes[0], rows.shape[1], 0
        query.worst = query.k - 1 if query.k <= LONGEST_LIST else 0
        with nogil:
            for place in range(start, stop):
                slot = order[place]
                query.point, query.own_row = &queries[slot, 0], own_rows[slot]
                query.distances, query.rows = &distances[slot, 0], &rows[slot, 0]
                self.answer(&query)
        return query.work

    cdef void answer(self, Query *query) noexcept nogil:
        cdef Py_ssize_t axis, place, row
        cdef double distance
        query.bound, query.tie, query.n_kept = INFINITY, INFINITY, 0
        for place in range(query.k):
            query.distances[place], query.rows[place] = INFINITY, -1
        for axis in range(self.dims):
            query.for_boxes[axis] = query.point[axis]
        for axis in range(self.n_coded):
            if query.point[axis] >= self.n_common[axis]:
                query.for_boxes[axis] = -1
                self.measure_members(query, axis)
        self.visit(query, 0)
        for place in range(query.k - 1 if query.k > LONGEST_LIST else 0, 0, -1):
            distance, row = query.distances[place], query.rows[place]
            query.distances[place], query.rows[place] = query.distances[0], query.rows[0]
            replace_top(query.distances, query.rows, place, distance, row)

    cdef void measure_members(self, Query *query, Py_ssize_t coded) noexcept nogil:
        cdef Py_ssize_t axis, place, row, code = <Py_ssize_t>query.point[coded]
        cdef double total, gap
        for place in range(self.offsets[coded, code], self.offsets[coded, code + 1]):
            row, total = self.members[coded, place], 0
            for axis in range(self.dims):
                gap = fabs(query.point[axis] - self.points[row, axis])
                total += term(gap, self.caps[axis], self.squares)
            query.work += 1
            if total <= query.bound:
                self.offer(query, total, row, coded)

    cdef inline void offer(
        self, Query *query, double total, Py_ssize_t row, Py_ssize_t n_listed
    ) noexcept nogil:
        """Keep a row if it is among the best, unless the lists of the first columns held it."""
        cdef double distance = sqrt(total) if self.takes_root else total
        cdef Py_ssize_t axis
        if row == query.own_row or not improves(query, distance, row):
            return
        for axis in range(n_listed):
            if query.for_boxes[axis] < 0 and query.point[axis] == self.points[row, axis]:
                return
        query.n_kept += 1
        if query.k <= LONGEST_LIST:
            replace_last(query.distances, query.rows, min(query.n_kept, query.k), distance, row)
        else:
            replace_top(query.distances, query.rows, query.k, distance, row)
        distance = query.distances[query.worst]
        total = distance * distance if self.takes_root else distance
        query.bound, query.tie = total * (1 + MARGIN), total * (1 - MARGIN)

    cdef void visit(self, Query *query, Py_ssize_t number) noexcept nogil:
        cdef Py_ssize_t axis, near = number + 1, far = self.nodes[number].right
        cdef int misses_left = 0, misses_right = 0
        cdef double value, gap_left, gap_right, to_near, to_far
        if not far:
            self.measure_leaf(query, &self.nodes[number])
            return
        cdef const double *left = &self.boxes[near, 0, 0]
        cdef const double *right = &self.boxes[far, 0, 0]
        for axis in range(self.n_coded):
            value = query.for_boxes[axis]
            misses_left += (value < left[2 * axis]) | (value > left[2 * axis + 1])
            misses_right += (value < right[2 * axis]) | (value > right[2 * axis + 1])
        to_near, to_far = misses_left, misses_right
        for axis in range(self.n_coded, self.dims):
            value = query.point[axis]
            gap_left, gap_right = gap_to(value, &left[2 * axis]), gap_to(value, &right[2 * axis])
            to_near += gap_left * gap_left if self.squares else gap_left
            to_far += gap_right * gap_right if self.squares else gap_right
        query.work += 2
        if ranks_after(to_near, self.nodes[near].lowest_row, to_far, self.nodes[far].lowest_row):
            near, far, to_near, to_far = far, near, to_far, to_near
        if self.may_improve(query, to_near, near):
            self.visit(query, near)
        if self.may_improve(query, to_far, far):
            self.visit(query, far)

    cdef inline bint may_improve(self, Query *query, double total, Py_ssize_t node) noexcept nogil:
        if total < query.tie or total > query.bound:
            return total < query.tie
        total = sqrt(total) if self.takes_root else total
        return improves(query, total, self.nodes[node].lowest_row)

    cdef void measure_leaf(self, Query *query, const Node *leaf) noexcept nogil:
        cdef Py_ssize_t lane, first = 0, count = leaf.stop - leaf.start
        cdef double totals[STRIP]
        cdef const double *values
        query.work += count
        while first < count:  # lanes past the end read other values, and are ignored
            values = &self.leaves[leaf.start * self.dims + first]
            if self.squares:
                add_strip(totals, query.point, values, count, self.n_coded, self.dims, True)
            else:
                add_strip(totals, query.point, values, count, self.n_coded, self.dims, False)
            for lane in range(min(<Py_ssize_t>STRIP, count - first)):
                if totals[lane] <= query.bound:
                    self.offer(
                        query, totals[lane], self.rows[leaf.start + first + lane], self.n_coded
                    )
            first += STRIP


cdef inline void add_strip(
    double *totals,
    const double *point,
    const double *values,
    Py_ssize_t stride,
    Py_ssize_t n_coded,
    Py_ssize_t dims,
    bint squares,
) noexcept nogil:
    cdef Py_ssize_t axis, lane
    cdef double gap
    for lane in range(STRIP):
        totals[lane] = 0
    for axis in range(n_coded):
        for lane in range(STRIP):
            totals[lane] += 1.0 if values[axis * stride + lane] != point[axis] else 0.0
    for axis in range(n_coded, dims):
        for lane in range(STRIP):
            gap = values[axis * stride + lane] - point[axis]
            totals[lane] += gap * gap if squares else fabs(gap)
