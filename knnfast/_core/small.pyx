"""The steps of calls that take microseconds, where Python's own time would be most of them."""

from cpython.buffer cimport (
    PyBUF_FORMAT,
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.math cimport INFINITY
from libc.stdint cimport intptr_t

from numpy import dtype, empty, intp, ndarray

from knnfast._core import scan
from knnfast._core.base import Request, as_few_floats, zero_rows
from knnfast._core.tree import BLOCK_SIZE, Batch, Tree

from knnfast._core.base cimport Metric, Points, address, all_finite_on, read_dtype, target
from knnfast._core.hits cimport HitTable


cdef enum:
    MOST_VALUES = 1 << 13
    MOST_TREE_DIMS = 8
    MOST_UNCHECKED_QUERIES = 64  # that a tree's short way always takes
    # A tree takes as long to build as a scan of one query for each so many rows, up to the most.
    ROWS_A_SCANNED_QUERY = 32
    MOST_SCANNED_QUERIES = 12
    MOST_UNSCREENED_VALUES = 1 << 19  # times the queries

cdef object INTP = dtype(intp), F64 = dtype("float64"), F32 = dtype("float32")


def are_few_points(values):
    """Whether this is a small matrix of floats that would pass `as_points` unchanged."""
    if type(values) is not ndarray:
        return False
    kind = values.dtype
    if kind is not F64 and kind is not F32:
        return False
    cdef Py_buffer view
    cdef Points points
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES | PyBUF_FORMAT)
    cdef bint fine = (
        view.ndim == 2
        and 0 < view.len <= MOST_VALUES * view.itemsize
        and PyBuffer_IsContiguous(&view, b"C")
        and read_dtype(&view, &points.dtype)
    )
    if fine:
        points.values, points.rows = view.buf, NULL
        points.count, points.dims = view.shape[0], view.shape[1]
        fine = all_finite_on(target())(&points, 0, points.count)
    PyBuffer_Release(&view)
    return fine


def as_few_points(values):
    """What `as_points` gives for a small matrix of floats or of long integers, or else None."""
    if type(values) is ndarray and values.dtype.kind in "iu" and values.itemsize >= 4:
        values = as_few_floats(values, 0)
    return values if are_few_points(values) else None


def knn_of_few(data, queries, k, Metric metric not None):
    """A whole search of few points. It gives None for whatever needs converting or an error."""
    definition = metric.definition
    if not metric.scan_takes_raw_points or definition.engine or len(definition.engines) == 1:
        return None
    cdef size_t rows = len(data), count = 1, most = MOST_UNSCREENED_VALUES // (rows * metric.dims)
    if not metric.tree_takes_raw_points:  # directions, which a zero row lacks
        is_plain = zero_rows(data) is None
        return scan.nearest_to_few(data, None, metric, queries, k, None, most) if is_plain else None
    if queries is None:
        return in_one_batch(data, None, k, metric) if metric.dims <= MOST_TREE_DIMS else None
    if type(queries) is ndarray and queries.ndim == 2:
        count = len(queries)
    if metric.dims > MOST_TREE_DIMS or (
        count <= MOST_SCANNED_QUERIES and count * ROWS_A_SCANNED_QUERY < rows + ROWS_A_SCANNED_QUERY
    ):
        return scan.nearest_to_few(data, None, metric, queries, k, None, most)
    if count <= MOST_UNCHECKED_QUERIES:
        return tree_of(data).nearest_to_few(metric, queries, k, None)
    queries = as_few_points(queries)
    if queries is None or queries.shape[1] != metric.dims:
        return None
    return in_one_batch(data, queries, k, metric)


cdef object tree_of(data):
    tree = Tree(data, BLOCK_SIZE)
    tree.build_at_once(data, "spread")
    return tree


cdef object in_one_batch(data, queries, k, Metric metric):
    """For checked queries, or for the data's own rows."""
    own = queries is None
    count = len(data if own else queries)
    if type(k) is not int or not 0 < k <= len(data) - own or count * k > MOST_VALUES:
        return None
    tree, distances, indices = tree_of(data), empty((count, k)), empty((count, k), INTP)
    request = Request(
        "nearest",
        metric,
        radii=INFINITY,
        mask=None,
        skip="skip_own_row" if own else "skip_nothing",
        indices=indices,
        distances=distances,
    )
    reached = tree.search(request, Batch(tree if own else queries), None, 0, count)
    return (distances, indices) if reached == count else None


def cut_off(found, double radius, intptr_t missing):
    """Empty the slots of an answer that lie beyond a radius."""
    cdef double *distances = <double *>address(found[0])
    cdef intptr_t *indices = <intptr_t *>address(found[1])
    cdef size_t slot
    for slot in range(<size_t>found[0].size):
        if distances[slot] > radius:
            distances[slot], indices[slot] = INFINITY, missing


def offsets_of_one(intptr_t hits):
    offsets = empty(2, INTP)
    cdef intptr_t *ends = <intptr_t *>address(offsets)
    ends[0], ends[1] = 0, hits
    return offsets


def hits_at_once(stream, size_t queries, bint measured, bint as_pairs):
    """The offsets, rows and distances of a stream, or None unless one chunk holds them all."""
    offsets = empty(queries + 1, INTP)
    cursors = offsets[1:]
    chunk, stop = stream.find(cursors, 0, queries)
    if stop < queries:
        return None
    cdef intptr_t *places = <intptr_t *>address(offsets)
    cdef intptr_t hits = 0
    cdef size_t query
    places[0] = 0
    for query in range(1, queries + 1):  # each count becomes the cursor that ends up past it
        places[query], hits = hits, hits + places[query]
    indices = empty((hits, 2), INTP) if as_pairs else empty(hits, INTP)
    distances = empty(hits if measured else 0)
    chunk.write(HitTable(cursors, indices, distances if measured else None))
    return offsets, indices, distances
