"""Merging the nearest rows found in parts of the data. _merge.py explains the arguments."""

from libc.math cimport INFINITY
from libc.stdint cimport intptr_t

from knnfast._core.base cimport address, points_of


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
        <double *>address(distances), <intptr_t *>address(indices), points_of(distances).dims
    )


cdef Numbering numbering_of(rows) except *:
    if isinstance(rows, int):
        return Numbering(NULL, rows)
    return Numbering(<const intptr_t *>address(rows), 0)


cdef inline Ranking of_query(Ranking ranking, size_t query) noexcept nogil:
    ranking.distances += query * ranking.k
    ranking.indices += query * ranking.k
    return ranking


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


cdef inline void merge_one(Ranking best, Ranking part, Numbering numbering) noexcept nogil:
    # Each newcomer displaces the last that is left. Filling from the back needs no spare room.
    cdef size_t taken = 0, kept = best.k
    while taken < part.k and kept and beats(part, taken, numbering, best, kept - 1):
        taken += 1
        kept -= 1
    while taken:
        if kept and beats(part, taken - 1, numbering, best, kept - 1):
            kept -= 1
            best.distances[kept + taken] = best.distances[kept]
            best.indices[kept + taken] = best.indices[kept]
        else:
            taken -= 1
            best.distances[kept + taken] = part.distances[taken]
            best.indices[kept + taken] = row_at(part, taken, numbering)


def merge(best, part, rows, size_t start, size_t stop):
    cdef Ranking into = ranking_of(best), other = ranking_of(part)
    cdef Numbering numbering = numbering_of(rows)
    cdef size_t query
    with nogil:
        for query in range(start, stop):
            merge_one(of_query(into, query), of_query(other, query), numbering)


def renumber(found, rows, size_t start, size_t stop):
    cdef Ranking ranking = ranking_of(found)
    cdef Numbering numbering = numbering_of(rows)
    cdef size_t slot
    with nogil:
        for slot in range(start * ranking.k, stop * ranking.k):
            ranking.indices[slot] = row_at(ranking, slot, numbering)
