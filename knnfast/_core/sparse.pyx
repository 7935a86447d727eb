"""Bindings of the sparse kernels. sparse/inverted.h explains the index."""

from libc.stdint cimport int32_t

from numpy import empty

from knnfast._core.base cimport (
    CMetric,
    CRequest,
    Dtype,
    Metric,
    OUT_OF_MEMORY,
    Points,
    Request,
    SUCCESS,
    Status,
    address,
    check,
    numbered,
    points_of,
    target,
)
from knnfast._core.hits cimport HitList


cdef extern from "sparse/inverted.h" nogil:
    ctypedef bint flag "bool"

    enum:
        BLOCK
        NO_SCREEN
        RUN
        SPARSE_BAND

    ctypedef struct SparseRows:
        const int32_t *offsets
        const int32_t *columns
        const void *values
        Dtype dtype
        size_t count
        size_t longest

    ctypedef enum Measure:
        pass

    ctypedef struct Common:
        void *values
        float step
        float error
        float largest

    ctypedef struct CInverted "Inverted":
        SparseRows rows
        CMetric metric
        Measure measure
        int screen
        flag is_whole
        flag is_positive
        const int32_t *columns
        const int32_t *directory
        int shift
        const int32_t *starts
        void *postings
        const Common *common
        float *sizes
        float least_size
        float most_size

    const char *MEASURE_NAMES
    flag (*sort_columns_on(int))(const SparseRows *, size_t, size_t, int32_t *) noexcept
    Status (*fill_sparse_table_on(int))(
        const CMetric *,
        Measure,
        const SparseRows *,
        const SparseRows *,
        size_t,
        size_t,
        size_t,
        double *,
    ) noexcept
    void (*choose_screen_on(int))(CInverted *, double) noexcept
    flag (*count_postings_on(int))(const CInverted *, size_t, size_t, int32_t *) noexcept
    flag (*write_postings_on(int))(const CInverted *, size_t, size_t, int32_t *) noexcept
    void (*survey_list_on(int))(const CInverted *, size_t, Common *) noexcept
    void (*hold_whole_on(int))(const CInverted *, size_t, const Common *) noexcept
    Status (*search_sparse_on(int))(
        const CInverted *, const SparseRows *, const CRequest *, size_t, size_t *
    ) noexcept


ROWS_A_RUN = RUN
cdef dict MEASURES = numbered(MEASURE_NAMES)


cdef SparseRows rows_of(rows) except *:
    """Checked sparse rows that the caller keeps alive."""
    cdef Points values = points_of(rows.values.reshape(1, -1))
    return SparseRows(
        <const int32_t *>address(rows.offsets),
        <const int32_t *>address(rows.columns),
        values.values,
        values.dtype,
        len(rows),
        rows.longest,
    )


cdef Measure measure_of(Metric metric) except *:
    return <Measure><int>MEASURES[metric.definition.sparse]


def sort_columns(offsets, columns, size_t longest, sources, size_t start, size_t stop):
    cdef SparseRows rows
    rows.offsets = <const int32_t *>address(offsets)
    rows.columns, rows.longest = <const int32_t *>address(columns), longest
    cdef int32_t *out = <int32_t *>address(sources)
    cdef bint succeeded
    with nogil:
        succeeded = sort_columns_on(target())(&rows, start, stop, out)
    check(SUCCESS if succeeded else OUT_OF_MEMORY)


def place_by_row(rows, cursors, sources, size_t start, size_t stop):
    """Write the number of each of some entries at the cursor of its row, and move that on."""
    cdef const int32_t *row = <const int32_t *>address(rows)
    cdef int32_t *cursor = <int32_t *>address(cursors)
    cdef int32_t *out = <int32_t *>address(sources)
    cdef size_t entry
    with nogil:
        for entry in range(start, stop):
            out[cursor[row[entry]]] = <int32_t>entry
            cursor[row[entry]] += 1


def patches_of(a, b):
    """The number of patches in the table of distances. Each is a band of a and a block of b."""
    return -(-len(a) // SPARSE_BAND) * -(-len(b) // BLOCK)


def fill_table(Metric metric not None, a, b, table, size_t start, size_t stop):
    """Fill patches from ``start`` up to the end of their band at most, and return that place."""
    if start == stop:
        return stop
    cdef SparseRows of_a = rows_of(a), of_b = rows_of(b)
    cdef Measure measure = measure_of(metric)
    cdef CMetric own = metric.c
    own.dims = a.shape[1]
    cdef size_t blocks = (of_b.count + BLOCK - 1) // BLOCK
    cdef size_t band = start // blocks, first = start % blocks
    cdef size_t end = min(stop - band * blocks, blocks)
    cdef double *out = <double *>address(table)
    cdef Status status
    with nogil:
        status = fill_sparse_table_on(target())(&own, measure, &of_a, &of_b, band, first, end, out)
    check(status)
    return band * blocks + end


cdef class Inverted:
    """If it screens, it is built by its methods in their order. It keeps the arrays alive."""

    cdef CInverted index
    cdef list arrays
    cdef tuple lists

    def __init__(self, rows, Metric metric not None, double least, double most):
        self.arrays = [rows]
        self.index.rows, self.index.metric = rows_of(rows), metric.c
        self.index.measure = measure_of(metric)
        self.index.is_whole, self.index.is_positive = True, least >= 0
        choose_screen_on(target())(&self.index, max(most, -least))

    @property
    def screens(self):
        return self.index.screen != NO_SCREEN

    def number_lists(self, columns, directory, int shift):
        self.arrays += columns, directory
        self.index.columns = <const int32_t *>address(columns)
        self.index.directory, self.index.shift = <const int32_t *>address(directory), shift

    def count(self, counts, size_t start, size_t stop):
        cdef int32_t *out = <int32_t *>address(counts)
        cdef bint is_whole
        with nogil:
            is_whole = count_postings_on(target())(&self.index, start, stop, out)
        if not is_whole:
            self.index.is_whole = False

    def lay_out(self, starts, postings, sizes):
        self.lists = starts, postings, sizes
        self.index.starts = <const int32_t *>address(starts)
        self.index.postings, self.index.sizes = address(postings), <float *>address(sizes)

    def write(self, cursors, size_t start, size_t stop):
        cdef int32_t *places = <int32_t *>address(cursors)
        cdef bint succeeded
        with nogil:
            succeeded = write_postings_on(target())(&self.index, start, stop, places)
        check(SUCCESS if succeeded else OUT_OF_MEMORY)

    def survey(self, size_t number):
        """The step, error and largest value of a list as a column of bytes."""
        cdef Common column
        with nogil:
            survey_list_on(target())(&self.index, number, &column)
        return column.step, column.error, column.largest

    def hold_whole(self, lists, surveys, columns):
        """Fill the columns, of floats or bytes, from their lists."""
        memory = empty(len(lists) * sizeof(Common), "u1")
        self.arrays += memory, columns
        cdef Common *common = <Common *>address(memory)
        cdef size_t number
        self.index.common = common
        for number, (step, error, largest), values in zip(lists, surveys, columns):
            if values.itemsize > 1:
                step = error = 0
            common[0] = Common(address(values), step, error, largest)
            with nogil:
                hold_whole_on(target())(&self.index, number, common)
            common += 1

    def finish(self, float least_size, float most_size):
        self.index.least_size, self.index.most_size = least_size, most_size

    def search(
        self, queries, Request request not None, HitList hits, size_t start, size_t stop
    ):
        """Search one group of queries from ``start``, and return where that ends."""
        if start == stop:
            return stop
        cdef SparseRows rows = rows_of(queries)
        cdef CRequest own = request.c
        own.list = NULL if hits is None else &hits.hits
        cdef Status status
        with nogil:
            status = search_sparse_on(target())(&self.index, &rows, &own, start, &stop)
        check(status)
        return stop
