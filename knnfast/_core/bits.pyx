"""Bindings of the rows that are held as bits. bits/ explains each step."""

from libc.stdint cimport int32_t, intptr_t
from libc.string cimport memset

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


cdef extern from "bits/bits.h" nogil:
    enum:
        BIT_STRIPE
        MOST_BIT_QUERIES
        MOST_COLUMNS
        QUERIES_A_PATCH
        STRIPES_A_PATCH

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
        size_t planes
        size_t words
        int32_t *stripes

    void lay_out_bits(CBits *)
    size_t stripe_count(const CBits *)
    size_t words_a_stripe(const CBits *)
    size_t words_in_all(const CBits *)
    size_t queries_together(const CBits *, size_t)
    Status (*pack_stripes_on(int))(
        const CBits *, const Points *, size_t, size_t, int32_t *
    ) noexcept
    void (*unpack_rows_on(int))(const CBits *, const intptr_t *, size_t, int32_t *, size_t) noexcept
    Status (*search_bits_on(int))(
        const CBits *, const CRequest *, const Points *, size_t, size_t
    ) noexcept
    Status (*fill_bit_patches_on(int))(
        const CBits *, const Points *, double *, size_t, size_t
    ) noexcept


STRIPE_SIZE = BIT_STRIPE
cdef dict COEFFICIENTS = numbered(COEFFICIENT_NAMES), READINGS = numbered(READING_NAMES)


cdef class Bits:
    """The memory for ``rows`` rows of ``dims`` values, which `pack` fills."""

    cdef CBits c
    cdef object memory
    cdef readonly size_t dims, slices, stripes, group_limit
    cdef readonly tuple patch_shape

    def __init__(self, str coefficient, str reading, size_t rows, size_t dims, size_t planes):
        cdef CBits *bits = &self.c
        bits.coefficient = <Coefficient><int>COEFFICIENTS[coefficient]
        bits.reading = <Reading><int>READINGS[reading]
        bits.count, bits.planes = rows, planes
        bits.columns = 8 * dims if bits.reading == PACKED else dims
        if bits.columns > MOST_COLUMNS:
            raise ValueError(f"a row has {bits.columns:,} bits, but the limit is {MOST_COLUMNS:,}")
        lay_out_bits(bits)
        self.dims, self.slices, self.stripes = dims, bits.columns * planes, stripe_count(bits)
        self.group_limit = queries_together(bits, MOST_BIT_QUERIES)
        self.patch_shape = queries_together(bits, QUERIES_A_PATCH), STRIPES_A_PATCH * BIT_STRIPE
        self.memory = aligned(words_in_all(bits) * sizeof(int32_t))
        bits.stripes = <int32_t *>address(self.memory)
        # Searches read past the last stripe, where `pack` does not write.
        cdef size_t packed = self.stripes * words_a_stripe(bits)
        memset(bits.stripes + packed, 0, (words_in_all(bits) - packed) * sizeof(int32_t))

    cdef Points readable(self, array) except *:
        cdef Points points = points_of(array)
        assert points.dims == self.dims and (self.c.reading != PACKED or points.dtype == UINT8)
        return points

    def pack(self, data, size_t start, size_t stop):
        """Fill some stripes, and return what bits.h calls ``seen``."""
        cdef Points points = self.readable(data)
        cdef int32_t seen
        cdef Status status
        with nogil:
            status = pack_stripes_on(target())(&self.c, &points, start, stop, &seen)
        check(status)
        return seen

    def words_of(self, rows):
        """The words of ascending rows."""
        cdef size_t count = len(rows), stride = self.c.planes * self.c.words
        words = np.empty((count, stride), np.uint32)
        cdef const intptr_t *chosen = <const intptr_t *>address(rows)
        cdef int32_t *out = <int32_t *>address(words)
        with nogil:
            unpack_rows_on(target())(&self.c, chosen, count, out, stride)
        return words

    def search(self, queries, Request request not None, HitList hits, size_t start, size_t stop):
        """Search for at most ``group_limit`` queries. With None, they are the rows themselves."""
        assert 0 < stop - start <= self.group_limit
        cdef Points points
        cdef const Points *asked = NULL
        if queries is not None:
            points, asked = self.readable(queries), &points
        cdef CRequest own = request.c
        own.list = NULL if hits is None else &hits.hits
        cdef Status status
        with nogil:
            status = search_bits_on(target())(&self.c, &own, asked, start, stop)
        check(status)

    def fill(self, queries, distances, size_t start, size_t stop):
        """Fill some patches of the table, which has a row for each query."""
        cdef Points points = self.readable(queries)
        cdef double *out = <double *>address(distances)
        cdef Status status
        with nogil:
            status = fill_bit_patches_on(target())(&self.c, &points, out, start, stop)
        check(status)
