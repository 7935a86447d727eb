"""Merging the nearest rows found in parts of the data. _merge.py explains the arguments."""

from libc.math cimport INFINITY
from libc.stdint cimport intptr_t

from knnfast._core.base cimport address


cdef struct Ranking:
    double *distances
    intptr_t *indices
    size_t k


cdef struct Numbering:
    const intptr_t *rows  # NULL if the rows are consecutive
    intptr_t first_row


cdef Ranking ranking_of(found) except *:
    distances, indices = found
    return Ranking(
        <double *>address(distances), <intptr_t *>address(indices), distances.shape[-1]
    )


cdef Numbering numbering_of(rows) except *:
    if isinstance(rows, int):
        return Numbering(NULL, rows)
    return Numbering(<const intptr_t *>address(rows), 0)


cdef inline Ranking from_slot(Ranking ranking, size_t slot) noexcept nogil:
    return Ranking(ranking.distances + slot, ranking.indices + slot, ranking.k)


cdef inline intptr_t row_at(Ranking part, size_t slot, Numbering numbering) noexcept nogil:
    cdef intptr_t index = part.indices[slot]
    if part.distances[slot] == INFINITY:  # the index is a marker, not a row
        return index
    return numbering.rows[index] if numbering.rows else numbering.first_row + index


cdef inline bint beats(
    Ranking part, size_t slot, Numbering numbering, Ranking best, size_t rival
) noexcept nogil:
    if part.distances[slot] != best.distances[rival]:
        return part.distances[slot] < best.distances[rival]
    return row_at(part, slot, numbering) < best.indices[rival]


cdef inline void interleave(
    Ranking best, size_t kept, Ranking part, size_t taken, Numbering numbering
) noexcept nogil:
    """Merge the first `taken` of `part` with the first `kept` of `best`, from the back."""
    while taken:
        if kept and beats(part, taken - 1, numbering, best, kept - 1):
            kept -= 1
            best.distances[kept + taken] = best.distances[kept]
            best.indices[kept + taken] = best.indices[kept]
        else:
            taken -= 1
            best.distances[kept + taken] = part.distances[taken]
            best.indices[kept + taken] = row_at(part, taken, numbering)


cdef inline void merge_one(Ranking best, Ranking part, Numbering numbering) noexcept nogil:
    cdef size_t taken = 0, most = min(best.k, part.k)
    while taken < most and beats(part, taken, numbering, best, best.k - 1 - taken):
        taken += 1  # each newcomer displaces the last that is left
    interleave(best, best.k - taken, part, taken, numbering)


def merge(best, part, rows, size_t start, size_t stop):
    cdef Ranking into = ranking_of(best), other = ranking_of(part)
    cdef Numbering numbering = numbering_of(rows)
    cdef size_t query
    with nogil:
        for query in range(start, stop):
            merge_one(from_slot(into, query * into.k), from_slot(other, query * other.k), numbering)


def renumber(found, rows, size_t start, size_t stop):
    cdef Ranking ranking = ranking_of(found)
    cdef Numbering numbering = numbering_of(rows)
    cdef size_t slot
    with nogil:
        for slot in range(start * ranking.k, stop * ranking.k):
            ranking.indices[slot] = row_at(ranking, slot, numbering)


def merge_hits(hits, filled, part, rows, bint by_row, size_t start, size_t stop):
    """Add a part's hits to the `filled` hits that each query has so far."""
    cdef Ranking into = ranking_of((hits.distances, hits.indices))
    cdef Ranking other = ranking_of((part.distances, part.indices))
    cdef const intptr_t *offsets = <const intptr_t *>address(hits.offsets)
    cdef const intptr_t *sources = <const intptr_t *>address(part.offsets)
    cdef intptr_t *counts = <intptr_t *>address(filled)
    cdef Numbering numbering = numbering_of(rows)
    cdef size_t query, settled, taken
    with nogil:
        for query in range(start, stop):
            settled = counts[query] if by_row else 0
            taken = sources[query + 1] - sources[query]
            interleave(
                from_slot(into, offsets[query] + settled),
                counts[query] - settled,
                from_slot(other, sources[query]),
                taken,
                numbering,
            )
            counts[query] += taken
