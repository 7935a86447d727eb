# cython: boundscheck=False, wraparound=False
"""Flat hits as Python's lists, sets and dicts, which take longer to make than the hits to find.

Three things make it quicker than a comprehension: a row's int is made once and shared, memory that
will be needed at random is fetched ahead, and the garbage collector does not keep looking through
a result that can hold no cycle.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject, PyObject_Hash
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdlib cimport calloc, free


cdef extern from "Python.h":
    ctypedef struct setentry:
        pass

    ctypedef struct PySetObject:
        Py_ssize_t mask
        setentry *table

    bint PyGC_Disable()
    bint PyGC_Enable()
    void PyObject_GC_UnTrack(void *)


cdef extern from "compiler.h":
    void PREFETCH(const void *address)


cdef enum:
    AHEAD = 16  # items between fetching and using
    BETWEEN_SIGNAL_CHECKS = 1024


@cython.final
cdef class Numbers:
    """The ints for a run of rows. While it is entered, the garbage collector rests."""

    cdef const Py_ssize_t[:] rows
    cdef PyObject **shared  # by row, or NULL if too few would be used twice
    cdef Py_ssize_t count, limit
    cdef bint was_collecting

    def __cinit__(self, const Py_ssize_t[:] rows, Py_ssize_t limit):
        self.rows, self.count, self.limit = rows, rows.shape[0], limit
        if self.count >= limit:
            self.shared = <PyObject **>calloc(limit, sizeof(PyObject *))

    def __dealloc__(self):
        cdef Py_ssize_t row
        for row in range(self.limit if self.shared else 0):
            Py_XDECREF(self.shared[row])
        free(self.shared)

    def __enter__(self):
        self.was_collecting = PyGC_Disable()
        return self

    def __exit__(self, *_):
        if self.was_collecting:
            PyGC_Enable()

    cdef inline object of(self, Py_ssize_t row):
        if not self.shared:
            return row
        if not self.shared[row]:
            number = <object>row
            Py_INCREF(number)
            self.shared[row] = <PyObject *>number
        return <object>self.shared[row]

    cdef inline object at(self, Py_ssize_t place):
        if self.shared and place + 2 * AHEAD < self.count:
            PREFETCH(self.shared + self.rows[place + 2 * AHEAD])
            PREFETCH(self.shared[self.rows[place + AHEAD]])
        return self.of(self.rows[place])

    cdef inline tuple pair(self, Py_ssize_t first, Py_ssize_t place):
        if place % BETWEEN_SIGNAL_CHECKS == 0:
            PyErr_CheckSignals()
        pair = self.of(first), self.at(place)
        PyObject_GC_UnTrack(<void *>pair)
        return pair


def as_lists(const Py_ssize_t[::1] offsets, rows, Py_ssize_t limit):
    """A list for each query of its rows, which are below ``limit``."""
    cdef Numbers numbers
    cdef Py_ssize_t query, place, start, stop
    cdef list lists = []
    with Numbers(rows, limit) as numbers:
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
    return lists


def as_set(const Py_ssize_t[:] firsts, seconds, Py_ssize_t limit):
    """The set of pairs of rows below ``limit``."""
    cdef Numbers numbers
    cdef Py_ssize_t place
    cdef set pairs = set()
    cdef const PySetObject *hashed = <PySetObject *><void *>pairs
    cdef list waiting = []
    with Numbers(seconds, limit) as numbers:
        for place in range(numbers.count):
            pair = numbers.pair(firsts[place], place)
            PREFETCH(hashed.table + (PyObject_Hash(pair) & hashed.mask))
            if place < AHEAD:
                waiting.append(pair)
            else:
                pairs.add(waiting[place % AHEAD])
                waiting[place % AHEAD] = pair
        pairs.update(waiting)
    return pairs


def fill_dict(dict entries not None, const Py_ssize_t[:] firsts, seconds, values, Py_ssize_t limit):
    """Enter each of the values under its pair of rows, which are below ``limit``."""
    cdef Numbers numbers
    cdef Py_ssize_t place = 0
    with Numbers(seconds, limit) as numbers:
        for value in values:
            entries[numbers.pair(firsts[place], place)] = value
            place += 1
