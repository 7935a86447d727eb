"""Bindings of the scan. scan.h explains each step."""

from cpython.exc cimport PyErr_CheckSignals

from knnfast._core.base cimport (
    HALVED,
    Points,
    Request,
    Search,
    Status,
    check,
    points_of,
    target,
)


cdef extern from "scan.h" nogil:
    ctypedef bint flag "bool"

    ctypedef struct Source:
        Points points
        bint directions

    ctypedef struct Watch:
        flag (*interrupted)(void *) noexcept
        void *context

    ctypedef struct Share:
        Source queries
        size_t start
        size_t stop
        size_t part
        size_t parts
        Watch watch

    Status (*scan_on(int))(const Source *, const Request *, const Share *) noexcept


cdef class Scan:
    """One search of ``data``, which threads may share. An error in a signal handler ends it."""

    cdef object data, queries, error
    cdef Search search

    def __init__(self, data, Search search not None, queries):
        self.data, self.search, self.queries = data, search, queries

    def run(self, size_t start, size_t stop):
        cdef bint directions = self.search.request.metric.root == HALVED
        cdef Source data = Source(points_of(self.data), directions)
        cdef Share share = Share(
            Source(points_of(self.queries), directions),
            start,
            stop,
            0,
            1,
            Watch(interrupted, <void *>self),
        )
        cdef Status status
        with nogil:
            status = scan_on(target())(&data, &self.search.request, &share)
        if self.error is not None:
            raise self.error
        check(status)


cdef flag interrupted(void *context) noexcept with gil:
    cdef Scan scan = <Scan>context
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        scan.error = error
    return scan.error is not None
