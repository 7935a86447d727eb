"""The boxes around shards, and which of them queries can reach.

Points are float64. ``boxes`` is [shard][low, high][axis], and an empty box has low above high. An
axis with a period above 0 wraps, and its coordinates lie from 0 to the period.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t

import numpy as np

from knnfast._core.base cimport Points, address, points_of


cdef extern from "metric/points.h" nogil:
    double coordinate(const Points *, size_t, size_t)


cdef enum:
    RUN = 256  # queries that are tried together first, since those in a row often lie close


cdef inline double gap_between(
    const double *low, const double *high, const double *box, const double *periods, size_t dims
) noexcept nogil:
    """The largest gap on an axis between two boxes. No Lp distance across it is smaller."""
    cdef double largest = 0, gap, around
    cdef size_t axis
    for axis in range(dims):
        gap = max(box[axis] - high[axis], low[axis] - box[dims + axis])
        if periods != NULL and periods[axis] > 0 and gap < INFINITY:
            around = max(box[dims + axis] - low[axis], high[axis] - box[axis])
            gap = min(gap, periods[axis] - around)
        largest = max(largest, gap)
    return largest


cdef void enclose(const Points *points, size_t start, size_t stop, double *box) noexcept nogil:
    cdef size_t row, axis
    cdef double low, high, value
    for axis in range(points.dims):
        low, high = INFINITY, -INFINITY
        for row in range(start, stop):
            value = coordinate(points, row, axis)
            low, high = min(low, value), max(high, value)
        box[axis], box[points.dims + axis] = low, high


def box_around(array):
    """These points may have any of the kernels' dtypes."""
    cdef Points points = points_of(array)
    box = np.empty((2, points.dims))
    cdef double *corners = <double *>address(box)
    with nogil:
        enclose(&points, 0, points.count, corners)
    return box


def nearest_boxes(queries, boxes, periods):
    """The box with the least gap to each query. Runs of queries take turns among equals."""
    cdef Points points = points_of(queries)
    homes = np.zeros(points.count, np.int32)
    cdef int32_t *home = <int32_t *>address(homes)
    cdef const double *corners = <const double *>address(boxes)
    cdef const double *wraps = <const double *>address(periods)
    cdef const double *query
    cdef size_t dims = points.dims, count = len(boxes), row, _turn, box = 0
    cdef double least, gap
    with nogil:
        for row in range(points.count):
            query, least = <const double *>points.values + row * dims, INFINITY
            box = home[row - 1] if row % RUN else row // RUN % count
            for _turn in range(count):
                gap = gap_between(query, query, corners + 2 * dims * box, wraps, dims)
                if gap < least:
                    least, home[row] = gap, <int32_t>box
                if gap == 0:
                    break
                box = box + 1 if box + 1 < count else 0
    return homes


def routes(queries, reaches, homes, boxes, periods):
    """For each query, bit ``n % 64`` for each box n that it reaches, other than its home."""
    cdef Points points = points_of(queries)
    bits, scratch = np.zeros(points.count, np.uint64), np.empty(2 * points.dims)
    near_boxes = np.empty(len(boxes), np.int32)
    cdef uint64_t *out = <uint64_t *>address(bits)
    cdef double *run = <double *>address(scratch)
    cdef int32_t *near = <int32_t *>address(near_boxes)
    cdef const double *reach = <const double *>address(reaches)
    cdef const int32_t *home = <const int32_t *>address(homes)
    cdef const double *corners = <const double *>address(boxes)
    cdef const double *wraps = <const double *>address(periods)
    cdef const double *query
    cdef size_t dims = points.dims, count = len(boxes), start = 0, stop, row, box, nears
    cdef double longest, gap
    with nogil:
        while start < points.count:
            stop, longest, nears = min(start + RUN, points.count), -INFINITY, 0
            enclose(&points, start, stop, run)
            for row in range(start, stop):
                longest = max(longest, reach[row])
            for box in range(count):
                near[nears] = <int32_t>box
                nears += longest >= gap_between(
                    run, run + dims, corners + 2 * dims * box, wraps, dims
                )
            for row in range(start, stop if nears else start):
                query = <const double *>points.values + row * dims
                for box in range(nears):
                    if near[box] != home[row]:
                        gap = gap_between(query, query, corners + 2 * dims * near[box], wraps, dims)
                        out[row] |= <uint64_t>(gap <= reach[row]) << near[box] % 64
            start = stop
    return bits
