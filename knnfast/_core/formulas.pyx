"""Bindings of the metrics that have a formula of their own. formulas/ explains each step."""

from libc.stdint cimport int32_t, intptr_t
from libc.string cimport memset

import numpy as np

from knnfast._core.base cimport (
    CMetric,
    CRequest,
    Metric,
    Points,
    Request,
    Status,
    address,
    aligned,
    check,
    numbered,
    points_of,
    target,
)
from knnfast._core.hits cimport HitList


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
    double LONGEST_CODED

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
        const CFormula *, const Points *, const Points *, double *, size_t, size_t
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


GROUP_LIMIT, STRIPE_SIZE, CODED_LENGTH_LIMIT = MOST_TOGETHER, STRIPE, LONGEST_CODED
CODED_DIMS_LIMIT = MOST_CODED_DIMS // 4  # an axis may take three bytes
PATCH_SHAPE = PATCH_QUERIES, PATCH_POINTS
cdef dict KINDS = numbered(KIND_NAMES)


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

    def fill(self, a, b, distances, size_t start, size_t stop):
        """Fill some patches of the table, which has a row for each of ``a``."""
        cdef Points queries = points_of(a), data = points_of(b)
        cdef double *out = <double *>address(distances)
        cdef Status status
        with nogil:
            status = fill_patches_on(target())(&self.c, &queries, &data, out, start, stop)
        check(status)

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
