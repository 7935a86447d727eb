# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Adding up the neighbours of queries ``start`` to ``stop``.

learn/_vote.py explains the arguments. Results have a row for each of the ascending ``ks``, and a k
beyond a query's neighbours stands for all of them.
"""

from cython cimport floating

import numpy as np

from knnfast._core.base cimport address


cdef extern from "platform/compiler.h":
    void PREFETCH(const void *address) nogil


cdef enum:
    AHEAD = 32  # neighbours between fetching what is known of one and using it


cdef struct Ballots:
    const Py_ssize_t *offsets
    const Py_ssize_t *rows
    const double *distances  # this and the weights may be NULL
    const double *weights
    const double *row_weights
    Py_ssize_t last  # place


cdef struct Candidate:
    double total
    Py_ssize_t rank  # the lower wins a tie: 1 + the class, or 1 + the place of its nearest member


cdef Ballots open_ballots(given, Py_ssize_t n_rows, Py_ssize_t start, Py_ssize_t stop) except *:
    cdef Ballots ballots = Ballots(
        <const Py_ssize_t *>address(given.offsets),
        <const Py_ssize_t *>address(given.rows),
        <const double *>address(given.distances),
        <const double *>address(given.weights),
        <const double *>address(given.row_weights),
        0,
    )
    cdef Py_ssize_t place
    ballots.last = ballots.offsets[stop] - 1
    for place in range(ballots.offsets[start], ballots.offsets[stop]):
        if <size_t>ballots.rows[place] >= <size_t>n_rows:
            raise IndexError(
                f"a neighbour is row {ballots.rows[place]}, but there are {n_rows} training rows; "
                "search among those, and leave no slot empty"
            )
    return ballots


cdef inline double least_distance(const Ballots *ballots, Py_ssize_t query) noexcept nogil:
    if not ballots.distances:
        return 0
    cdef double least = ballots.distances[ballots.offsets[query]]
    cdef Py_ssize_t place
    for place in range(ballots.offsets[query] + 1, ballots.offsets[query + 1]):
        least = min(least, ballots.distances[place])
    return least


cdef inline double weight_at(const Ballots *ballots, Py_ssize_t place, double least) noexcept nogil:
    """Dividing the least distance, and not 1, cannot overflow, and gives exact matches all."""
    cdef double weight = ballots.weights[place] if ballots.weights else 1
    if ballots.distances and ballots.distances[place] != 0:
        weight *= least / ballots.distances[place]
    return weight * ballots.row_weights[ballots.rows[place]] if ballots.row_weights else weight


cdef inline Py_ssize_t row_ahead(const Ballots *ballots, Py_ssize_t place) noexcept nogil:
    return ballots.rows[min(place + AHEAD, ballots.last)]


cdef inline Py_ssize_t end_of(
    const Ballots *ballots, Py_ssize_t query, Py_ssize_t k
) noexcept nogil:
    cdef Py_ssize_t first = ballots.offsets[query]
    return first + min(k, ballots.offsets[query + 1] - first)


cdef inline Py_ssize_t checked(Py_ssize_t code, Py_ssize_t n_classes) except -1 nogil:
    if <size_t>code >= <size_t>n_classes:
        with gil:
            raise IndexError(f"a row has class {code} of {n_classes}; fit again to change labels")
    return code


cdef inline void challenge(Candidate *leader, const Candidate *rival) noexcept nogil:
    """Without a branch, as none could be predicted."""
    cdef bint is_tied = rival.total == leader.total
    cdef bint wins = (rival.total > leader.total) | (is_tied & (rival.rank < leader.rank))
    leader.total = max(leader.total, rival.total)
    leader.rank += (rival.rank - leader.rank) * wins


def elect(
    given,
    const Py_ssize_t[:] codes,
    Py_ssize_t n_classes,
    bint ties_to_nearest,
    const Py_ssize_t[::1] ks,
    Py_ssize_t[:, ::1] winners,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Each further neighbour raises one class alone, so only that class can take the lead."""
    cdef Ballots ballots = open_ballots(given, codes.shape[0], start, stop)
    zeros = np.zeros(n_classes * sizeof(Candidate), np.uint8)
    cdef Candidate *candidates = <Candidate *>address(zeros)
    cdef Candidate *rival
    cdef Candidate leader
    cdef Py_ssize_t query, first, place, number, begin, end, code
    cdef double least
    with nogil:
        for query in range(start, stop):
            first = end = ballots.offsets[query]
            least = least_distance(&ballots, query)
            leader.total, leader.rank = 0, 1 + (first if ties_to_nearest else 0)
            for number in range(ks.shape[0]):
                begin, end = end, end_of(&ballots, query, ks[number])
                for place in range(begin, end):
                    PREFETCH(&codes[row_ahead(&ballots, place)])
                    code = checked(codes[ballots.rows[place]], n_classes)
                    rival = candidates + code
                    rival.total += weight_at(&ballots, place, least)
                    rival.rank = (rival.rank or 1 + place) if ties_to_nearest else 1 + code
                    challenge(&leader, rival)
                if ballots.weights:  # a negative one may have lowered the leader
                    leader = candidates[codes[ballots.rows[first]]]
                    for place in range(first, end):
                        challenge(&leader, candidates + codes[ballots.rows[place]])
                winners[number, query] = (
                    codes[ballots.rows[leader.rank - 1]] if ties_to_nearest else leader.rank - 1
                )
            for place in range(first, end):
                rival = candidates + codes[ballots.rows[place]]
                rival.total, rival.rank = 0, 0


def share_out(
    given, const Py_ssize_t[:] codes, double[:, ::1] shares, Py_ssize_t start, Py_ssize_t stop
):
    """``shares`` comes filled with zeros."""
    cdef Ballots ballots = open_ballots(given, codes.shape[0], start, stop)
    cdef Py_ssize_t query, place, code
    cdef double least, weight, total
    with nogil:
        for query in range(start, stop):
            least, total = least_distance(&ballots, query), 0
            for place in range(ballots.offsets[query], ballots.offsets[query + 1]):
                PREFETCH(&codes[row_ahead(&ballots, place)])
                weight = weight_at(&ballots, place, least)
                shares[query, checked(codes[ballots.rows[place]], shares.shape[1])] += weight
                total += weight
            for code in range(shares.shape[1]):
                shares[query, code] /= total


def share_of(
    given,
    const Py_ssize_t[:] codes,
    const Py_ssize_t[::1] winners,
    double[::1] shares,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    cdef Ballots ballots = open_ballots(given, codes.shape[0], start, stop)
    cdef Py_ssize_t query, place
    cdef double least, weight, total, won
    with nogil:
        for query in range(start, stop):
            least, total, won = least_distance(&ballots, query), 0, 0
            for place in range(ballots.offsets[query], ballots.offsets[query + 1]):
                weight = weight_at(&ballots, place, least)
                won += weight * (codes[ballots.rows[place]] == winners[query])
                total += weight
            shares[query] = won / total


def average(
    given,
    const floating[:, :] targets,
    const Py_ssize_t[::1] ks,
    double[:, :, ::1] means,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    cdef Ballots ballots = open_ballots(given, targets.shape[0], start, stop)
    cdef Py_ssize_t query, place, number, begin, end, column
    cdef double least, weight, total, weighted_sum
    with nogil:
        for query in range(start, stop):
            least = least_distance(&ballots, query)
            for column in range(targets.shape[1]):
                end, total, weighted_sum = ballots.offsets[query], 0, 0
                for number in range(ks.shape[0]):
                    begin, end = end, end_of(&ballots, query, ks[number])
                    for place in range(begin, end):
                        PREFETCH(&targets[row_ahead(&ballots, place), column])
                        weight = weight_at(&ballots, place, least)
                        weighted_sum += weight * targets[ballots.rows[place], column]
                        total += weight
                    means[number, query, column] = weighted_sum / total
