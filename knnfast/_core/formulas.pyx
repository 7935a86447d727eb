"""Bindings of the metrics that have a formula of their own. formulas/ explains each step."""

from libc.stdint cimport int32_t, intptr_t, uint8_t
from libc.string cimport memset

import numpy as np

from knnfast._core.base cimport (
    SUCCESS,
    CMetric,
    CRequest,
    Metric,
    Points,
    Request,
    SmallSearch,
    Status,
    address,
    aligned,
    check,
    numbered,
    points_of,
    small_search,
    target,
)
from knnfast._core.hits cimport HitList
from knnfast._core.pairwise cimport read_plain_matrix


cdef extern from "bytetile/code_tiles.h" nogil:
    ctypedef struct CodeTile:
        pass

    const CodeTile **CODE_TILES
    int usable_tiles(int target)


cdef extern from "formulas/search.h" nogil:
    enum:
        BLOCK
        FACTOR_ROWS_AT_ONCE
        MOST_CODED_DIMS
        MOST_TOGETHER
        PATCH_POINTS
        PATCH_QUERIES
        STRIPE
        WORDS_A_STEP

    const char *KIND_NAMES
    double LARGEST_ADDED
    double LONGEST_CODED
    intptr_t MISSING

    ctypedef bint flag "bool"

    ctypedef enum Kind:
        pass

    ctypedef struct CFormula "Formula":
        Kind kind
        CMetric norm
        size_t axis_count
        const intptr_t *axes
        const double *weights
        const double *scales
        size_t rank
        const double *factor

    ctypedef struct Spread:
        pass

    ctypedef struct CCodes "FormulaCodes":
        Kind kind
        const CodeTile *tile
        Points data
        const double *centre
        double half_width
        const int32_t *order
        Spread *stripes
        size_t words
        int32_t *codes
        int32_t *biases

    ctypedef struct Nominees:
        const intptr_t *slots
        const intptr_t *offsets
        const intptr_t *rows

    size_t words_for(Kind kind, size_t dims)
    Status (*fill_patches_on(int))(
        const CFormula *, const Points *, const Points *, double *, flag, size_t, size_t
    ) noexcept
    void (*centre_rows_on(int))(const Points *, size_t, size_t, double *) noexcept
    void (*survey_rows_on(int))(const Points *, const double *, double *, size_t, size_t) noexcept
    Status (*encode_stripes_on(int))(const CCodes *, size_t, size_t) noexcept
    Status (*search_all_on(int))(
        const CFormula *,
        const Points *,
        const CCodes *,
        const CRequest *,
        const Points *,
        size_t,
        size_t,
    ) noexcept
    Status (*search_nominees_on(int))(
        const CFormula *,
        const Points *,
        const CRequest *,
        const Points *,
        const Nominees *,
        size_t,
        size_t,
    ) noexcept


cdef extern from "formulas/proxies.h" nogil:
    double LEAST_PROXIED_P

    ctypedef struct CPlacing "Placing":
        const CFormula *formula
        size_t dims
        const double *centre
        const double *lengths
        double largest_size

    double reach_for(const CPlacing *, double radius, double size)
    Status (*place_rows_on(int))(
        const CPlacing *, const Points *, double *, double *, size_t, size_t
    ) noexcept


ADDED_LIMIT, PROXIED_P_LIMIT = LARGEST_ADDED, LEAST_PROXIED_P
GROUP_LIMIT, STRIPE_SIZE, CODED_LENGTH_LIMIT = MOST_TOGETHER, STRIPE, LONGEST_CODED
CODED_DIMS_LIMIT = MOST_CODED_DIMS // 4  # an axis may take three bytes
PATCH_SHAPE = PATCH_QUERIES, PATCH_POINTS
cdef dict KINDS = numbered(KIND_NAMES)


cdef enum:
    FEW = 16


cdef class Formula:
    """formula.h explains the fields. ``factor`` has a column for each of ``axes``."""

    cdef CFormula c
    cdef readonly object kind, norm, axes, scales, factor
    cdef object weights, padded

    def __init__(
        self, str kind, Metric norm not None, axes=None, weights=None, scales=None, factor=None
    ):
        self.kind, self.norm, self.axes = kind, norm, axes
        self.weights, self.scales, self.factor = weights, scales, factor
        self.c.kind, self.c.norm = <Kind><int>KINDS[kind], norm.c
        self.c.axis_count = 0 if axes is None else len(axes)
        self.c.axes = <const intptr_t *>address(axes)
        self.c.weights = <const double *>address(weights)
        self.c.scales = <const double *>address(scales)
        if factor is not None:
            self.padded = np.pad(factor, [(0, -len(factor) % FACTOR_ROWS_AT_ONCE), (0, 0)])
            self.c.rank, self.c.factor = len(self.padded), <const double *>address(self.padded)

    def fill(self, a, b, distances, bint turned, size_t start, size_t stop):
        """Fill some patches of the table. It has a row for each of ``a``, or if ``turned`` b."""
        cdef Points queries = points_of(a), data = points_of(b)
        cdef double *out = <double *>address(distances)
        cdef Status status
        with nogil:
            status = fill_patches_on(target())(&self.c, &queries, &data, out, turned, start, stop)
        check(status)

    def small_table(self, a, b):
        """The short way in. It gives None for anything that needs converting or a message."""
        cdef Points queries, data
        if not (read_plain_matrix(a, &queries) and read_plain_matrix(b, &data)):
            return None
        if queries.dims != data.dims or queries.count > PATCH_QUERIES or data.count > PATCH_POINTS:
            return None
        cdef double *out = <double *>address(table := np.empty((queries.count, data.count)))
        cdef Status status
        with nogil:
            status = fill_patches_on(target())(&self.c, &queries, &data, out, False, 0, 1)
        return table if status == SUCCESS else None

    def search(
        self,
        data,
        Codes codes,
        queries,
        Request request not None,
        HitList hits,
        size_t start,
        size_t stop,
    ):
        """Search all the data for at most GROUP_LIMIT queries."""
        assert 0 < stop - start <= MOST_TOGETHER
        cdef Points points = points_of(data), asked = points_of(queries)
        cdef const CCodes *coded = NULL if codes is None else &codes.c
        cdef CRequest own = request.c
        own.list = NULL if hits is None else &hits.hits
        cdef Status status
        with nogil:
            status = search_all_on(target())(&self.c, &points, coded, &own, &asked, start, stop)
        check(status)

    def nearest_to_few(self, data, Codes codes, Metric metric not None, queries, k, mask, most):
        """As the engine's method, for at most ``most`` queries."""
        cdef Points points = points_of(data)
        cdef SmallSearch few = small_search(metric, queries, k, points.count, points.dims, most)
        if few is None or not few.queries.count:
            return None
        few.request.mask = <const uint8_t *>address(mask)
        cdef const CCodes *coded = NULL if codes is None else &codes.c
        cdef Status status
        with nogil:
            status = search_all_on(target())(
                &self.c, &points, coded, &few.request, &few.queries, 0, few.queries.count
            )
        check(status)
        return few.found

    def search_nominees(
        self,
        data,
        nominees,
        queries,
        Request request not None,
        HitList hits,
        size_t start,
        size_t stop,
    ):
        """``nominees`` are the slots, offsets and rows that search.h describes."""
        slots, offsets, rows = nominees
        cdef Nominees listed = Nominees(
            <intptr_t *>address(slots), <intptr_t *>address(offsets), <intptr_t *>address(rows)
        )
        cdef Points points = points_of(data), asked = points_of(queries)
        cdef CRequest own = request.c
        own.list = NULL if hits is None else &hits.hits
        cdef Status status
        with nogil:
            status = search_nominees_on(target())(
                &self.c, &points, &own, &asked, &listed, start, stop
            )
        check(status)


cdef class Placing:
    """proxies.h explains the fields. Set the largest size once the data is placed."""

    cdef CPlacing c
    cdef Formula formula
    cdef tuple arrays

    def __init__(self, Formula formula not None, size_t dims, centre=None, lengths=None):
        self.formula, self.arrays = formula, (centre, lengths)
        self.c.formula, self.c.dims = &formula.c, dims
        self.c.centre, self.c.lengths = <double *>address(centre), <double *>address(lengths)

    def set_largest_size(self, double size):
        self.c.largest_size = size

    def place(self, array, proxies, sizes, size_t start, size_t stop):
        cdef Points points = points_of(array)
        cdef double *placed = <double *>address(proxies)
        cdef double *size = <double *>address(sizes)
        cdef Status status
        with nogil:
            status = place_rows_on(target())(&self.c, &points, placed, size, start, stop)
        check(status)

    def reaches(self, Request request not None, size_t first_slot, sizes):
        """For the radii of the queries from ``first_slot``, which have these sizes."""
        cdef const double *size = <double *>address(sizes)
        cdef double *reach = <double *>address(reaches := np.empty_like(sizes))
        cdef size_t i, step = request.c.radius_step
        for i in range(<size_t>len(sizes)):
            reach[i] = reach_for(&self.c, request.c.radii[(first_slot + i) * step], size[i])
        return reaches

    def open_reaches(self, Request request not None, size_t first_slot, sizes, near):
        """The same for their k-th distances, but -1 where ``near`` holds all that could tie."""
        cdef double *reach = <double *>address(reaches := sizes.copy())
        self.find_open(&request.c, first_slot, len(sizes), reach, near)
        return reaches

    cdef int find_open(
        self, const CRequest *request, size_t first_slot, size_t count, double *sizes, near
    ) except -1:
        """Replace the sizes with the open reaches, and return whether there are any."""
        cdef const double *distances = <double *>address(near[0])
        cdef const intptr_t *rows = <intptr_t *>address(near[1])
        cdef size_t i, slot, last, width = near[0].shape[1]
        cdef double radius
        cdef bint any_open = False
        for i in range(count):
            slot, last = first_slot + i, (i + 1) * width - 1
            radius = request.radii[slot * request.radius_step]
            radius = min(radius, request.distances[(slot + 1) * request.k - 1])
            sizes[i] = reach_for(&self.c, radius, sizes[i])
            if rows[last] == MISSING or distances[last] > sizes[i]:
                sizes[i] = -1
            any_open |= sizes[i] >= 0
        return any_open

    def nearest_to_few(self, data, nominate, Metric metric not None, queries, k, mask):
        """As the engine's method. ``nominate`` is that of the proxies' engine, with its metric."""
        cdef Points points = points_of(data)
        cdef SmallSearch few = small_search(metric, queries, k, points.count, points.dims, FEW)
        if few is None or not few.queries.count:
            return None
        cdef size_t i, count = few.queries.count, width = k + 1
        cdef double sizes[FEW]
        cdef double *placed = <double *>address(proxies := np.empty((count, self.c.dims)))
        check(place_rows_on(target())(&self.c, &few.queries, placed, sizes, 0, count))
        if (near := nominate(proxies, width, mask)) is None:
            return None
        cdef intptr_t slots[FEW + 1]
        cdef intptr_t offsets[FEW + 1]
        for i in range(count + 1):
            slots[i], offsets[i] = i, i * width
        cdef Nominees listed = Nominees(&slots[0], &offsets[0], <intptr_t *>address(near[1]))
        check(
            search_nominees_on(target())(
                self.c.formula, &points, &few.request, &few.queries, &listed, 0, count
            )
        )
        return None if self.find_open(&few.request, 0, count, sizes, near) else few.found


cdef class Codes:
    """The memory for the codes of ``data``. ``stripes`` has the fields of a Spread as columns."""

    cdef CCodes c
    cdef tuple arrays

    def __init__(self, Formula formula, data, centre, half_width=0, order=None, stripes=None):
        self.c.kind, self.c.tile = formula.c.kind, CODE_TILES[usable_tiles(target()) - 1]
        self.c.data, self.c.half_width = points_of(data), half_width
        self.c.words = words_for(self.c.kind, self.c.data.dims)
        cdef size_t positions = len(data) + -len(data) % (2 * BLOCK)
        cdef size_t size = (positions * (self.c.words + 1) + WORDS_A_STEP * BLOCK) * sizeof(int32_t)
        memory = aligned(size)
        memset(address(memory), 0, size)  # the tile reads the padding too
        if order is not None:
            order = np.concatenate([order, np.zeros(BLOCK, order.dtype)], dtype=np.int32)
        self.arrays = data, centre, order, stripes, memory
        self.c.centre = <const double *>address(centre)
        self.c.order, self.c.stripes = <const int32_t *>address(order), <Spread *>address(stripes)
        self.c.biases = <int32_t *>address(memory)
        self.c.codes = self.c.biases + positions

    def encode(self, size_t start, size_t stop):
        cdef Status status
        with nogil:
            status = encode_stripes_on(target())(&self.c, start, stop)
        check(status)


def survey_rows(data, centre, spreads, size_t start, size_t stop):
    cdef Points points = points_of(data)
    cdef const double *middle = <const double *>address(centre)
    cdef double *out = <double *>address(spreads)
    with nogil:
        survey_rows_on(target())(&points, middle, out, start, stop)


def centre_rows(data, centred, size_t start, size_t stop):
    cdef Points points = points_of(data)
    cdef double *out = <double *>address(centred)
    with nogil:
        centre_rows_on(target())(&points, start, stop, out)
