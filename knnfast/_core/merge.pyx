"""Merging the nearest rows found in parts of the data. _parts/ explains the arguments."""

from libc.math cimport INFINITY
from libc.stdint cimport intptr_t
from libc.stdlib cimport free, realloc

from knnfast._core.base cimport OUT_OF_MEMORY, address, check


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


cdef inline intptr_t row_of(intptr_t index, Numbering numbering) noexcept nogil:
    return numbering.rows[index] if numbering.rows else numbering.first_row + index


cdef inline intptr_t row_at(Ranking part, size_t slot, Numbering numbering) noexcept nogil:
    cdef intptr_t index = part.indices[slot]
    if part.distances[slot] == INFINITY:  # the index is a marker, not a row
        return index
    return row_of(index, numbering)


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


def renumber_flat(indices, rows, size_t start, size_t stop):
    cdef intptr_t *values = <intptr_t *>address(indices)
    cdef Numbering numbering = numbering_of(rows)
    cdef size_t i
    with nogil:
        for i in range(start, stop):
            values[i] = row_of(values[i], numbering)


def join_hits(
    indices, distances, starts, middles, stops, rows, size_t first_query, size_t last_query
):
    """Renumber each query's hits from its middle on, and merge them by distance with those before.

    Without ``distances``, they stay where they are.
    """
    cdef Ranking hits = Ranking(<double *>address(distances), <intptr_t *>address(indices), 0)
    cdef const intptr_t *start = <const intptr_t *>address(starts)
    cdef const intptr_t *middle = <const intptr_t *>address(middles)
    cdef const intptr_t *stop = <const intptr_t *>address(stops)
    cdef Numbering numbering = numbering_of(rows), as_they_are = Numbering(NULL, 0)
    cdef Ranking later = Ranking(NULL, NULL, 0)  # a copy, with room for k
    cdef size_t query, i, count
    cdef void *room
    try:
        with nogil:
            for query in range(first_query, last_query):
                count = max(stop[query] - middle[query], 0)
                for i in range(middle[query], middle[query] + count):
                    hits.indices[i] = row_of(hits.indices[i], numbering)
                if not hits.distances or not count or middle[query] <= start[query]:
                    continue
                if count > later.k:
                    room = realloc(later.distances, count * (sizeof(double) + sizeof(intptr_t)))
                    if not room:
                        with gil:
                            check(OUT_OF_MEMORY)
                    later = Ranking(<double *>room, <intptr_t *>(<double *>room + count), count)
                for i in range(count):
                    later.distances[i] = hits.distances[middle[query] + i]
                    later.indices[i] = hits.indices[middle[query] + i]
                interleave(
                    from_slot(hits, start[query]),
                    middle[query] - start[query],
                    later,
                    count,
                    as_they_are,
                )
    finally:
        free(later.distances)
