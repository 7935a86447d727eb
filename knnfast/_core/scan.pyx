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
        int top

    size_t query_stride(size_t words)
    int32_t write_query(const CodeTile *, Power, const uint8_t *, size_t, uint8_t *)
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
        MOST_TILE_QUERIES
        STRIPE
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
        const int32_t *slots
        size_t part
        size_t parts
        size_t threads
        Watch watch
        bint unchecked

    ctypedef struct Cell:
        size_t start
        size_t stop
        double error
        double reach
        bint exact

    ctypedef struct BlockExtremes:
        double error
        double reach
        bint exact

    ctypedef struct CCoded "Coded":
        Power power
        const CodeTile *tile
        size_t words
        int32_t *codes
        int32_t *biases

    ctypedef struct CCodes "Codes":
        Source source
        CCoded whole
        CCoded tiled
        const int32_t *order
        size_t cell_count
        Cell *cells
        double *origins
        double *centres
        uint8_t *odd_biases
        const void *prefix
        const void *zones

    flag is_summed_plainly(Power power)
    flag (*fit_frames_on(int))(const CCodes *, size_t, size_t) noexcept
    flag (*encode_blocks_on(int))(const CCodes *, BlockExtremes *, size_t, size_t) noexcept
    flag (*pick_seeds_on(int))(const CCodes *, size_t, int32_t *, double *) noexcept
    flag (*label_rows_on(int))(
        const CCodes *, const int32_t *, size_t, const Source *, uint8_t *, size_t, size_t
    ) noexcept
    Status (*scan_on(int))(const Source *, const CCodes *, const CRequest *, const Share *) noexcept


cdef extern from "scan/zones.h" nogil:
    ctypedef struct Zones:
        size_t count
        CCoded centres
        const size_t *starts
        const size_t *stops
        int32_t *walls

    void (*copy_coded_on(int))(
        const CCoded *, const int32_t *, const CCoded *, size_t, size_t
    ) noexcept
    flag (*label_coded_on(int))(
        const CCoded *, const CCoded *, size_t, int32_t *, size_t, size_t
    ) noexcept
    flag (*move_centres_on(int))(
        const CCoded *, const int32_t *, size_t, const CCoded *, size_t
    ) noexcept
    flag (*measure_walls_on(int))(const CCoded *, const Zones *, size_t, size_t) noexcept


cdef extern from "scan/prefix.h" nogil:
    ctypedef struct Prefix:
        const int32_t *queries
        const double *mean_products
        double mean_offset
        double scale
        double gain
        double usual_rest
        double error

    flag (*make_prefixes_on(int))(
        const Prefix *, const CCoded *, const CCoded *, double *, size_t, size_t
    ) noexcept


cdef extern from "scan/copies.h" nogil:
    ctypedef struct CopySlot:
        pass

    void (*find_originals_on(int))(
        const Points *, const double *, CopySlot *, size_t, int32_t *, size_t, size_t
    ) noexcept


CELL_LIMIT, GROUP_LIMIT = MOST_CELLS, LARGEST_GROUP
POSITIONS_A_STEP, POSITIONS_A_STRIPE = CELL_STEP, STRIPE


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


def find_originals(data, weights, table, originals, size_t start, size_t stop):
    """``table`` is a power of two of int64, and zeros at first."""
    cdef Points points = points_of(data)
    cdef const double *factors = <const double *>address(weights)
    cdef CopySlot *slots = <CopySlot *>address(table)
    cdef int32_t *out = <int32_t *>address(originals)
    cdef size_t size = len(table)
    with nogil:
        find_originals_on(target())(&points, factors, slots, size, out, start, stop)


def count_earlier(originals, mask):
    """For each row, how many earlier rows that the mask shows have the same original."""
    cdef size_t count = len(originals), row
    seen, earlier = np.zeros(count, np.int32), np.empty(count, np.int32)
    cdef const int32_t *original = <const int32_t *>address(originals)
    cdef const uint8_t *shown = <const uint8_t *>address(mask)
    cdef int32_t *so_far = <int32_t *>address(seen)
    cdef int32_t *out = <int32_t *>address(earlier)
    with nogil:
        for row in range(count):
            out[row] = so_far[original[row]]
            so_far[original[row]] += not shown or shown[row] != 0
    return earlier


cdef class Coded:
    """Points as the tile takes them."""

    cdef CCoded c
    cdef object memory
    cdef size_t positions
    cdef readonly size_t axes
    cdef readonly int top

    def blocks(self):
        """The codes, as [block, word, lane]."""
        words = self.memory[4 * self.positions : self.positions * (4 + self.axes)].view(np.int32)
        return words.reshape(-1, self.c.words, BLOCK)

    def room_for(self, size_t count):
        return new_coded(self.c, count, self.c.words)

    def copy_from(self, Coded source not None, order, size_t start, size_t stop):
        cdef const int32_t *positions = <const int32_t *>address(order)
        with nogil:
            copy_coded_on(target())(&source.c, positions, &self.c, start, stop)

    def label(self, Coded centres not None, size_t count, labels, size_t start, size_t stop):
        cdef int32_t *out = <int32_t *>address(labels)
        with nogil:
            check_memory(label_coded_on(target())(&self.c, &centres.c, count, out, start, stop))

    def move_centres(self, Coded centres not None, size_t count, labels):
        cdef const int32_t *given = <const int32_t *>address(labels)
        cdef size_t size = len(labels)
        with nogil:
            check_memory(move_centres_on(target())(&self.c, given, size, &centres.c, count))


cdef Coded new_coded(CCoded like, size_t count, size_t words):
    cdef Coded coded = Coded.__new__(Coded)
    cdef size_t positions = (count + CELL_STEP - 1) // CELL_STEP * CELL_STEP
    cdef size_t used = positions * (words + 1), overhang = WORDS_A_STEP * BLOCK
    memory = aligned((used + overhang) * sizeof(int32_t))
    cdef int32_t *biases = <int32_t *>address(memory)
    memset(biases + used, 0, overhang * sizeof(int32_t))
    coded.c = CCoded(like.power, like.tile, words, biases + positions, biases)
    coded.memory, coded.positions = memory, positions
    coded.axes, coded.top = 4 * words, like.tile.top
    return coded


cdef class Codes:
    """The memory for the codes of ``data``: fit the frames, encode the blocks, then finish.
    A prefix may then be added, and after that zones.

    ``labels`` gives each row's cell. A label that no row has gets no cell.
    """

    cdef CCodes codes
    cdef Prefix prefix
    cdef Zones zones
    cdef object data, order, cells, frames, odd_biases, extremes, kept_by_prefix, kept_by_zones
    cdef Coded whole
    cdef readonly Coded tiled
    cdef readonly size_t cell_count, blocks, zone_count
    cdef readonly object rows_by_zone

    def __init__(self, data, Metric metric not None, str tile, labels=None):
        if not is_summed_plainly(metric.c.power):
            raise ValueError("this metric has no codes: scan it directly")
        cdef CCodes *codes = &self.codes
        self.data = data
        codes.source = source_of(data, &metric.c)
        codes.whole.power = metric.c.power
        codes.whole.tile = CODE_TILES[<int>tiles().index(tile)]
        self.lay_out_cells(<const uint8_t *>address(labels))

        cdef size_t dims = codes.source.points.dims
        self.whole = self.tiled = new_coded(codes.whole, self.blocks * BLOCK, (dims + 7) // 8 * 2)
        codes.whole = codes.tiled = self.whole.c
        self.frames = np.empty(2 * self.cell_count * dims)
        codes.origins = <double *>address(self.frames)
        codes.centres = codes.origins + self.cell_count * dims
        self.odd_biases = aligned(self.blocks * BLOCK)
        codes.odd_biases = <uint8_t *>address(self.odd_biases)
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
                cell.exact &= extremes[block].exact
        self.extremes = None

    def begin_prefix(self, points, mean_products, double scale, double gain, double usual_rest):
        """``points`` are the codes that prefix.h lists as its queries. Make, then finish."""
        cdef const CCoded *whole = &self.codes.whole
        cdef size_t stride = query_stride(whole.words), axes = self.whole.axes, point
        cdef size_t size = (len(points) + MOST_TILE_QUERIES) * stride * sizeof(int32_t)
        queries = aligned(size)
        cdef int32_t *words = <int32_t *>address(queries)
        memset(words, 0, size)
        cdef const uint8_t *given = <const uint8_t *>address(points)
        self.prefix = Prefix(words, <double *>address(mean_products), 0, scale, gain, usual_rest, 0)
        for point in range(<size_t>len(points)):
            query = <uint8_t *>(words + point * stride)
            offset = write_query(whole.tile, whole.power, given + point * axes, axes, query)
            if point == 1:
                self.prefix.mean_offset = offset
        self.kept_by_prefix = queries, mean_products
        self.tiled = new_coded(self.codes.whole, len(self.data), (len(points) - 1) // 4)
        self.extremes = np.empty((len(self.data) + STRIPE - 1) // STRIPE)

    def make_prefixes(self, size_t start, size_t stop):
        cdef double *errors = <double *>address(self.extremes)
        with nogil:
            check_memory(
                make_prefixes_on(target())(
                    &self.prefix, &self.whole.c, &self.tiled.c, errors, start, stop
                )
            )

    def finish_prefix(self):
        self.prefix.error, self.extremes = self.extremes.max(), None
        self.codes.prefix, self.codes.tiled = &self.prefix, self.tiled.c

    def set_zones(self, Coded tiled not None, order, rows, Coded centres not None, starts, stops):
        """Take the tiled codes in an order, which is ``rows`` padded. Then measure the walls."""
        self.zone_count, self.rows_by_zone = len(starts), rows
        walls = np.full(self.zone_count**2, 2**31 - 1, np.int32)
        self.kept_by_zones = centres, starts, stops, walls
        self.zones = Zones(
            self.zone_count,
            centres.c,
            <const size_t *>address(starts),
            <const size_t *>address(stops),
            <int32_t *>address(walls),
        )
        if self.whole is self.tiled:
            self.whole, self.codes.whole = tiled, tiled.c
        self.tiled, self.codes.tiled, self.codes.zones = tiled, tiled.c, &self.zones
        self.order, self.codes.order = order, <const int32_t *>address(order)

    def measure_walls(self, size_t start, size_t stop):
        with nogil:
            check_memory(measure_walls_on(target())(&self.codes.tiled, &self.zones, start, stop))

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
    """A scan of ``data``, which threads may share. An error in a signal handler ends it.

    ``slots`` is an order for the queries, by which ``start`` and ``stop`` then go.
    """

    cdef object data, queries, slots, error
    cdef Codes codes
    cdef bint unchecked
    cdef public size_t threads

    def __init__(self, data, Codes codes, queries, bint unchecked, slots=None):
        self.data, self.codes, self.queries, self.unchecked = data, codes, queries, unchecked
        self.slots, self.threads = slots, 1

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
        cdef const int32_t *slots = <const int32_t *>address(self.slots)
        cdef Share share = Share(
            queries, start, stop, slots, part, parts, self.threads, watch, self.unchecked
        )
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
    cdef Share share = Share(source, 0, count, NULL, 0, 1, 1, Watch(NULL, NULL), False)
    run_share(data, codes, &search.request, &share)
    return search.found
