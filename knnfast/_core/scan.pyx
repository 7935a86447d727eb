"""Bindings of the scan. codes.h explains its layout and each step."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

import numpy as np

from knnfast._core.base cimport (
    OUT_OF_MEMORY,
    Metric,
    CMetric,
    Points,
    Power,
    CRequest,
    Request,
    SmallSearch,
    Status,
    address,
    aligned,
    check,
    next_zero_row_on,
    points_of,
    small_search,
    target,
)
from knnfast._core.hits cimport HitList


cdef extern from "bytetile/code_tiles.h" nogil:
    ctypedef struct CodeTile:
        const char *name

    const CodeTile **CODE_TILES
    int usable_tiles(int target)


cdef extern from "scan/scan.h" nogil:
    ctypedef bint flag "bool"

    enum:
        BLOCK
        CELL_STEP
        LARGEST_GROUP
        MOST_CELLS
        MOST_CODED_DIMS
        WORDS_A_STEP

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
        bint unchecked

    ctypedef struct Cell:
        size_t start
        size_t stop
        double error
        double reach

    ctypedef struct BlockExtremes:
        double error
        double reach

    ctypedef struct CCodes "Codes":
        Source source
        Power power
        const CodeTile *tile
        size_t words
        int32_t *codes
        int32_t *biases
        const int32_t *order
        size_t cell_count
        Cell *cells
        double *origins
        double *centres

    flag is_summed_plainly(Power power)
    flag (*fit_frames_on(int))(const CCodes *, size_t, size_t) noexcept
    flag (*encode_blocks_on(int))(const CCodes *, BlockExtremes *, size_t, size_t) noexcept
    flag (*pick_seeds_on(int))(const CCodes *, size_t, int32_t *, double *) noexcept
    flag (*label_rows_on(int))(
        const CCodes *, const int32_t *, size_t, const Source *, uint8_t *, size_t, size_t
    ) noexcept
    Status (*scan_on(int))(const Source *, const CCodes *, const CRequest *, const Share *) noexcept


CELL_LIMIT, GROUP_LIMIT = MOST_CELLS, LARGEST_GROUP


def tiles():
    """The names of the code tiles that the current target allows, slowest first."""
    return [CODE_TILES[i].name.decode() for i in range(usable_tiles(target()))]


def can_be_coded(Metric metric not None):
    summed = is_summed_plainly(metric.c.power)
    return summed and not metric.c.periods and metric.dims <= MOST_CODED_DIMS


cdef Source source_of(points, const CMetric *metric) except *:
    return Source(points_of(points), metric.directions)


cdef int check_memory(bint succeeded) except -1 nogil:
    if not succeeded:
        with gil:
            check(OUT_OF_MEMORY)
    return 0


cdef class Codes:
    """The memory for the codes of ``data``: fit the frames, encode the blocks, then finish.

    ``labels`` gives each row's cell. A label that no row has gets no cell.
    """

    cdef CCodes codes
    cdef object data, order, cells, memory, extremes
    cdef readonly size_t cell_count, blocks

    def __init__(self, data, Metric metric not None, str tile, labels=None):
        if not is_summed_plainly(metric.c.power):
            raise ValueError("this metric has no codes: scan it directly")
        cdef CCodes *codes = &self.codes
        self.data = data
        codes.source = source_of(data, &metric.c)
        codes.power = metric.c.power
        codes.tile = CODE_TILES[<int>tiles().index(tile)]
        self.lay_out_cells(<const uint8_t *>address(labels))

        cdef size_t dims = codes.source.points.dims, positions = self.blocks * BLOCK
        codes.words = (dims + 7) // 8 * 2
        cdef size_t words = positions * (codes.words + 1) + WORDS_A_STEP * BLOCK
        self.memory = aligned(words * sizeof(int32_t) + 2 * self.cell_count * dims * sizeof(double))
        codes.biases = <int32_t *>address(self.memory)
        codes.codes = codes.biases + positions
        codes.origins = <double *>(codes.biases + words)
        codes.centres = codes.origins + self.cell_count * dims
        self.extremes = np.empty(self.blocks * sizeof(BlockExtremes), np.uint8)

    cdef int lay_out_cells(self, const uint8_t *labels) except -1:
        cdef size_t count = self.codes.source.points.count, row, label, start = 0
        cdef size_t sizes[MOST_CELLS]
        cdef size_t places[MOST_CELLS]
        memset(sizes, 0, sizeof(sizes))
        if not labels:
            sizes[0] = count
        for row in range(count if labels else 0):
            sizes[labels[row]] += 1

        self.cells = np.zeros((MOST_CELLS if labels else 1) * sizeof(Cell), np.uint8)
        cdef Cell *cells = <Cell *>address(self.cells)
        for label in range(<size_t>MOST_CELLS):
            if sizes[label]:
                cells[self.cell_count].start = places[label] = start
                cells[self.cell_count].stop = start + sizes[label]
                start += (sizes[label] + CELL_STEP - 1) // CELL_STEP * CELL_STEP
                self.cell_count += 1
        self.codes.cells, self.codes.cell_count = cells, self.cell_count
        self.blocks = start // BLOCK

        self.order = np.zeros(start, np.int32) if labels else None
        cdef int32_t *order = <int32_t *>address(self.order)
        for row in range(count if labels else 0):
            order[places[labels[row]]] = <int32_t>row
            places[labels[row]] += 1
        self.codes.order = order
        return 0

    def fit_frames(self, size_t start, size_t stop):
        with nogil:
            check_memory(fit_frames_on(target())(&self.codes, start, stop))

    def encode(self, size_t start, size_t stop):
        cdef BlockExtremes *extremes = <BlockExtremes *>address(self.extremes)
        with nogil:
            check_memory(encode_blocks_on(target())(&self.codes, extremes, start, stop))

    def finish(self):
        cdef const BlockExtremes *extremes = <BlockExtremes *>address(self.extremes)
        cdef Cell *cell
        cdef size_t number, block
        for number in range(self.cell_count):
            cell = &self.codes.cells[number]
            for block in range(cell.start // BLOCK, (cell.stop + BLOCK - 1) // BLOCK):
                cell.error = max(cell.error, extremes[block].error)
                cell.reach = max(cell.reach, extremes[block].reach)
        self.extremes = None

    def pick_seeds(self, size_t count):
        """Rows that are spread over this sample, and the spread that is left after each."""
        seeds, spreads = np.empty(count, np.int32), np.empty(count)
        cdef int32_t *rows = <int32_t *>address(seeds)
        cdef double *left = <double *>address(spreads)
        with nogil:
            check_memory(pick_seeds_on(target())(&self.codes, count, rows, left))
        return seeds, spreads

    def label(self, seeds, data, labels, size_t start, size_t stop):
        """Label some rows of ``data`` with the nearest of this sample's ``seeds``."""
        cdef Source source = Source(points_of(data), self.codes.source.directions)
        cdef const int32_t *rows = <const int32_t *>address(seeds)
        cdef uint8_t *out = <uint8_t *>address(labels)
        cdef size_t count = len(seeds)
        with nogil:
            check_memory(
                label_rows_on(target())(&self.codes, rows, count, &source, out, start, stop)
            )


cdef class Scan:
    """A scan of ``data``, which threads may share. An error in a signal handler ends it."""

    cdef object data, queries, error
    cdef Codes codes
    cdef bint unchecked

    def __init__(self, data, Codes codes, queries, bint unchecked):
        self.data, self.codes, self.queries, self.unchecked = data, codes, queries, unchecked

    def run(
        self,
        Request request not None,
        size_t start,
        size_t stop,
        *,
        HitList hits=None,
        size_t part=0,
        size_t parts=1,
    ):
        """Search queries [start, stop) in one of several parts of the data."""
        cdef CRequest own = request.c
        cdef Source queries = source_of(self.queries, &own.metric)
        cdef Watch watch = Watch(interrupted, <void *>self)
        cdef Share share = Share(queries, start, stop, part, parts, watch, self.unchecked)
        own.list = NULL if hits is None else &hits.hits
        try:
            run_share(self.data, self.codes, &own, &share)
        finally:
            if self.error is not None:
                raise self.error


cdef flag interrupted(void *context) noexcept with gil:
    cdef Scan scan = <Scan>context
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        scan.error = error
    return scan.error is not None


cdef int run_share(data, Codes codes, const CRequest *request, const Share *share) except -1:
    cdef Source source = source_of(data, &request.metric)
    cdef const CCodes *coded = NULL if codes is None else &codes.codes
    cdef Status status
    with nogil:
        status = scan_on(target())(&source, coded, request, share)
    return check(status)


def nearest_to_few(data, Codes codes, Metric metric not None, queries, k, mask, double most):
    """As the engine's method, for at most ``most`` queries."""
    if not metric.scan_takes_raw_points:
        return None
    cdef Points points = points_of(data)
    cdef SmallSearch search = small_search(metric, queries, k, points.count, points.dims)
    if search is None or not 0 < search.queries.count <= most:
        return None
    cdef Source source = Source(search.queries, metric.c.directions)
    cdef size_t count = search.queries.count
    if source.directions and next_zero_row_on(target())(&search.queries, 0, count) < count:
        return None
    search.request.mask = <const uint8_t *>address(mask)
    cdef Share share = Share(source, 0, count, 0, 1, Watch(NULL, NULL), False)
    run_share(data, codes, &search.request, &share)
    return search.found
