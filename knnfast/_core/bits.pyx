"""Bindings of the rows that are held as bits. bits/ explains each step."""

from libc.stdint cimport int32_t

import numpy as np

from knnfast._core.base cimport (
    UINT8,
    CRequest,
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


cdef extern from "bits/tiles.h" nogil:
    enum:
        MOST_BIT_QUERIES
        MOST_COLUMNS
        PANEL
        PANELS_A_PATCH
        QUERIES_A_PATCH
        WORD_BITS

    const char *COEFFICIENT_NAMES
    const char *READING_NAMES

    ctypedef enum Coefficient:
        pass

    ctypedef enum Reading:
        PACKED

    ctypedef struct CBits "Bits":
        Coefficient coefficient
        Reading reading
        size_t count
        size_t columns
        size_t words
        size_t planes
        int32_t *panels

    ctypedef struct BitTile:
        pass

    BitTile *bit_tile(int target, bint extended)
    size_t panel_count(const CBits *)
    size_t words_a_panel(const CBits *)
    int32_t (*pack_panels_on(int))(const CBits *, const Points *, size_t, size_t) noexcept
    Status (*search_bits_on(int))(
        const CBits *, BitTile *, const CRequest *, const Points *, size_t, size_t
    ) noexcept
    Status (*fill_bit_patches_on(int))(
        const CBits *, BitTile *, const Points *, double *, size_t, size_t
    ) noexcept


GROUP_LIMIT, PANEL_SIZE = MOST_BIT_QUERIES, PANEL
PATCH_SHAPE = QUERIES_A_PATCH, PANELS_A_PATCH * PANEL
cdef dict COEFFICIENTS = numbered(COEFFICIENT_NAMES), READINGS = numbered(READING_NAMES)
cdef bint uses_extensions = True


def use_extensions(bint allowed):
    """Whether the tile may use instructions beyond the target's. Tests reach both tiles by it."""
    global uses_extensions
    uses_extensions = allowed


cdef class Bits:
    """The memory for ``rows`` rows of ``dims`` values, which `pack` fills."""

    cdef CBits c
    cdef object memory
    cdef readonly size_t dims, panels, words, planes

    def __init__(self, str coefficient, str reading, size_t rows, size_t dims, size_t planes):
        self.c.coefficient = <Coefficient><int>COEFFICIENTS[coefficient]
        self.c.reading = <Reading><int>READINGS[reading]
        self.c.count, self.dims = rows, dims
        self.c.columns = 8 * dims if self.c.reading == PACKED else dims
        if self.c.columns > MOST_COLUMNS:
            raise ValueError(f"a row has {self.c.columns:,} bits, but the limit is {MOST_COLUMNS:,}")
        self.words = self.c.words = (self.c.columns + WORD_BITS - 1) // WORD_BITS
        self.planes = self.c.planes = planes
        self.panels = panel_count(&self.c)
        self.memory = aligned(self.panels * words_a_panel(&self.c) * sizeof(int32_t))
        self.c.panels = <int32_t *>address(self.memory)

    cdef Points readable(self, array) except *:
        cdef Points points = points_of(array)
        assert points.dims == self.dims and (self.c.reading != PACKED or points.dtype == UINT8)
        return points

    def by_panel(self):
        """A view of the words, as [panel][word and plane][lane]."""
        shape = self.panels, self.words * self.planes, PANEL
        return np.ndarray(shape, np.uint32, self.memory)

    def pack(self, data, size_t start, size_t stop):
        """Fill some panels, and return the union of the values' bits, as bits.h describes it."""
        cdef Points points = self.readable(data)
        cdef int32_t seen
        with nogil:
            seen = pack_panels_on(target())(&self.c, &points, start, stop)
        return seen

    def search(self, queries, Request request not None, HitList hits, size_t start, size_t stop):
        """Search for at most GROUP_LIMIT queries. With None, they are the rows themselves."""
        assert 0 < stop - start <= MOST_BIT_QUERIES
        cdef Points points
        cdef const Points *asked = NULL
        if queries is not None:
            points, asked = self.readable(queries), &points
        cdef CRequest own = request.c
        own.list = NULL if hits is None else &hits.hits
        cdef BitTile *tile = bit_tile(target(), uses_extensions)
        cdef Status status
        with nogil:
            status = search_bits_on(target())(&self.c, tile, &own, asked, start, stop)
        check(status)

    def fill(self, queries, distances, size_t start, size_t stop):
        """Fill some patches of the table, which has a row for each query."""
        cdef Points points = self.readable(queries)
        cdef double *out = <double *>address(distances)
        cdef BitTile *tile = bit_tile(target(), uses_extensions)
        cdef Status status
        with nogil:
            status = fill_bit_patches_on(target())(&self.c, tile, &points, out, start, stop)
        check(status)
