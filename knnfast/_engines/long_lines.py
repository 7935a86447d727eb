"""Selecting in a line of values that is too long for one uninterruptible call on one thread.

Each segment of the line yields its own candidates, and these are sorted in runs and merged.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.memory import require_memory
from knnfast._base.threads import run_chunks
from knnfast._core.selection import Lines, candidate_limit, merge_runs, sort_runs

Pairs = tuple[NDArray[np.int64], NDArray[np.int32]]  # keys, and their indices
Bound = tuple[int, int]  # the last key that is wanted, and the last index with that key

LONGEST_WHOLE_LINE = 2**20
SEGMENT = 2**20
RUN = 2**19
# One value in this many is sampled. A k below it leaves too few candidates to need a bound.
SAMPLED_EVERY = 1024
# How far past its expected rank a sampled bound is taken, in standard deviations.
MARGIN = 4
NO_BOUND = 2**63 - 1, 2**31


def select_in_long_line(
    line: NDArray[Any],
    largest: bool,
    values: NDArray[Any],
    indices: NDArray[np.intp],
    workers: int | None,
) -> None:
    k = len(values)
    require_memory(k * (32 + line.itemsize), "the selection", "ask for a smaller k")
    pairs = _candidates(line, k, largest, _sampled_bound(line, k, largest), SEGMENT, workers)
    # Segments this long yield at most half of their values. So however far off the bound was, the
    # rounds together take linear time, and the pairs left to sort are in proportion to k.
    segment = max(SEGMENT, 2 * candidate_limit(k))
    if len(pairs[0]) < k:
        pairs = _candidates(line, k, largest, NO_BOUND, segment, workers)
    while len(pairs[0]) > candidate_limit(k):
        keys, kept = _candidates(pairs[0], k, False, NO_BOUND, segment, workers)
        pairs = keys, pairs[1][kept]
    chosen = _sorted(pairs, workers)[1]
    run_chunks(partial(Lines(line, largest).report, chosen, values, indices), k, workers, 2e-9)


def _sampled_bound(line: NDArray[Any], k: int, largest: bool) -> Bound:
    """A bound that a few more than k values meet, but for a chance of about 1 in 30,000.

    The sample is random, so that no input is always unlucky. The answer does not depend on it.
    """
    size, expected = len(line) // SAMPLED_EVERY, k / SAMPLED_EVERY
    rank = int(expected + MARGIN * (math.sqrt(expected) + 1))
    if k < SAMPLED_EVERY or rank >= size:
        return NO_BOUND
    places = np.arange(size) * SAMPLED_EVERY
    places += np.random.default_rng().integers(SAMPLED_EVERY, size=size)
    keys, sampled = _sorted(Lines(line[places], largest).candidates(rank + 1, NO_BOUND[0]), 1)
    return int(keys[rank]), int(places[sampled[rank]])


def _candidates(
    line: NDArray[Any], k: int, largest: bool, bound: Bound, segment: int, workers: int | None
) -> Pairs:
    """Pairs, in the order of their indices, that include the k first of those within the bound."""
    found: dict[int, Pairs] = {}
    last_key, last_index = bound

    def search(start: int, stop: int) -> None:
        for first in range(start, stop, segment):
            values = line[first : first + segment]
            if (key := last_key - (first > last_index)) >= -(2**63):
                found[first] = Lines(values, largest).candidates(min(k, len(values)), key)

    run_chunks(search, len(line), workers, 2e-11 * line.itemsize + 2e-9 * k / len(line), segment)
    keys, indices = _empty_pairs(sum(len(pairs[0]) for pairs in found.values()))
    start = 0
    for first in sorted(found):
        some_keys, some_indices = found.pop(first)
        span = slice(start, start := start + len(some_keys))
        keys[span] = some_keys
        np.add(some_indices, first, out=indices[span])
    return keys, indices


def _empty_pairs(count: int) -> Pairs:
    return np.empty(count, np.int64), np.empty(count, np.int32)


def _sorted(pairs: Pairs, workers: int | None) -> Pairs:
    count = run = len(pairs[0])
    while run > RUN:
        run = (run + 1) // 2
    run_chunks(partial(sort_runs, pairs, run), count, workers, 6e-9, run)
    spare = _empty_pairs(count if count > run else 0)
    while run < count:
        run_chunks(partial(merge_runs, pairs, spare, run), count, workers, 2e-9)
        pairs, spare, run = spare, pairs, 2 * run
    return pairs
