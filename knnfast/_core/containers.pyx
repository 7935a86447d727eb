# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Flat hits as Python's lists, sets and dicts, which take longer to make than the hits to find.

Three things make it quicker than a comprehension: a row that comes up often has one int, memory
that will be needed at random is fetched ahead, and the garbage collector does not keep looking
through a result that can hold no cycle.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF


cdef extern from "Python.h":
    bint PyGC_Disable()
    bint PyGC_Enable()
    void PyObject_GC_UnTrack(void *)
    PyObject **PySequence_Fast_ITEMS(object)


cdef extern from "platform/compiler.h":
    void PREFETCH(const void *address)


cdef enum:
    AHEAD = 16  # items between fetching and using
    BETWEEN_SIGNAL_CHECKS = 1024
    USES_WORTH_SHARING = 2  # of each row, on average


@cython.final
cdef class Numbers:
    """The ints for a run of rows that are below ``limit``."""

    cdef const Py_ssize_t[:] rows
    cdef Py_ssize_t count
    cdef tuple every_row
    cdef void **shared  # its items, or NULL
    cdef object first  # of the latest pair
    cdef Py_ssize_t first_row

    def __cinit__(self, const Py_ssize_t[:] rows, Py_ssize_t limit):
        self.rows, self.count, self.first_row = rows, rows.shape[0], -1
        if self.count >= USES_WORTH_SHARING * limit:
            self.every_row = tuple(range(limit))
            self.shared = <void **>PySequence_Fast_ITEMS(self.every_row)
            PyObject_GC_UnTrack(<void *>self.every_row)

    cdef inline object of(self, Py_ssize_t row):
        if self.shared:
            return <object>self.shared[row]
        return row

    cdef inline object at(self, Py_ssize_t place):
        if self.shared and place + 2 * AHEAD < self.count:
            PREFETCH(self.shared + self.rows[place + 2 * AHEAD])
            PREFETCH(self.shared[self.rows[place + AHEAD]])
            PREFETCH(<PyObject *>self.shared[self.rows[place + AHEAD]] + 1)  # the int's digits
        return self.of(self.rows[place])

    cdef inline tuple pair(self, Py_ssize_t first_row, Py_ssize_t place):
        if place % BETWEEN_SIGNAL_CHECKS == 0:
            PyErr_CheckSignals()
        if first_row != self.first_row:
            self.first, self.first_row = self.of(first_row), first_row
        pair = self.first, self.at(place)
        PyObject_GC_UnTrack(<void *>pair)
        return pair


def as_lists(const Py_ssize_t[::1] offsets, rows, Py_ssize_t limit):
    """A list for each query of its rows, which are below ``limit``."""
    cdef Numbers numbers = Numbers(rows, limit)
    cdef Py_ssize_t query, place, start, stop
    cdef list lists = []
    cdef bint was_collecting = PyGC_Disable()
    try:
        for query in range(offsets.shape[0] - 1):
            start, stop = offsets[query], offsets[query + 1]
            if query % BETWEEN_SIGNAL_CHECKS == 0 or stop - start > BETWEEN_SIGNAL_CHECKS:
                PyErr_CheckSignals()
            hits = PyList_New(stop - start)
            for place in range(start, stop):
                number = numbers.at(place)
                Py_INCREF(number)
                PyList_SET_ITEM(hits, place - start, number)
            lists.append(hits)
    finally:
        if was_collecting:
            PyGC_Enable()
    return lists


def as_set(const Py_ssize_t[:] firsts, seconds, Py_ssize_t limit):
    """The set of pairs of rows below ``limit``."""
    cdef Numbers numbers = Numbers(seconds, limit)
    cdef Py_ssize_t place
    return {numbers.pair(firsts[place], place) for place in range(numbers.count)}


def fill_dict(dict entries not None, const Py_ssize_t[:] firsts, seconds, values, Py_ssize_t limit):
    """Enter each of the values under its pair of rows, which are below ``limit``."""
    cdef Numbers numbers = Numbers(seconds, limit)
    cdef Py_ssize_t place = 0
    for value in values:
        entries[numbers.pair(firsts[place], place)] = value
        place += 1
