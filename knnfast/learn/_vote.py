"""The one vote and the one average, over neighbours from a search by k or by radius.

Weights are always added nearest first, as ``np.bincount`` adds them, so a prediction does not
depend on the batch it is in, or on whether one k or many are scored.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from knnfast.learn._types import Floats, Integers

# Queries counted at a time: enough to hide NumPy's overhead, few enough to stay in cache.
BLOCK_QUERIES = 4096
# A queries x classes table is used only while it has at most this many cells for each neighbour.
# Past that, sorting the neighbours is as quick and needs no memory for absent classes.
CELLS_PER_NEIGHBOR = 32


class Ballots:
    """The neighbours of many queries, flat: at least one each, nearest first.

    Query ``i`` owns ``rows[offsets[i]:offsets[i + 1]]``. ``weights`` of None are all 1.
    """

    def __init__(self, offsets: Integers, rows: Integers, weights: Floats | None = None) -> None:
        self.offsets, self.rows, self.weights = offsets, rows, weights
        self.starts = offsets[:-1]

    @classmethod
    def from_table(cls, rows: Integers) -> "Ballots":
        """Take the (queries, k) rows that a search by k returns."""
        return cls(np.arange(0, rows.size + 1, rows.shape[1]), rows.ravel())

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def owners(self) -> Integers:
        """The query that each neighbour belongs to."""
        return np.arange(len(self)).repeat(self.offsets[1:] - self.starts)

    def weighted(self, weights: Floats) -> "Ballots":
        """Multiply each neighbour's weight by one more."""
        combined = weights if self.weights is None else self.weights * weights
        return Ballots(self.offsets, self.rows, combined)

    def weighted_by_distance(self, distances: Floats) -> "Ballots":
        """Weigh in proportion to 1 / distance, and give exact matches all the weight.

        Dividing the nearest distance, and not 1, cannot overflow.
        """
        nearest = np.minimum.reduceat(distances, self.starts)[self.owners]
        weights = np.ones(len(distances))
        return self.weighted(np.divide(nearest, distances, out=weights, where=distances != 0))

    def total_weights(self) -> Floats:
        if self.weights is None:
            return (self.offsets[1:] - self.starts).astype(np.float64)
        return add_by(self.owners, self.weights, len(self))

    def blocks(self) -> Iterator[tuple[slice, "Ballots"]]:
        """Cut into runs of queries, and say where each belongs."""
        if 0 < len(self) <= BLOCK_QUERIES:
            yield slice(None), self
            return
        for first in range(0, len(self), BLOCK_QUERIES):
            offsets = self.offsets[first : first + BLOCK_QUERIES + 1]
            span = slice(offsets[0], offsets[-1])
            weights = None if self.weights is None else self.weights[span]
            block = Ballots(offsets - offsets[0], self.rows[span], weights)
            yield slice(first, first + BLOCK_QUERIES), block


def add_by(groups: Integers, weights: Floats | None, n_groups: int) -> Floats:
    """The total weight of each group."""
    return np.bincount(groups, weights, n_groups)  # type: ignore[return-value]


def _fits_table(ballots: Ballots, n_classes: int) -> bool:
    return len(ballots) * n_classes <= CELLS_PER_NEIGHBOR * len(ballots.rows)


def _table(ballots: Ballots, votes: Integers, n_classes: int) -> Floats:
    cells = ballots.owners * n_classes + votes
    return add_by(cells, ballots.weights, len(ballots) * n_classes).reshape(-1, n_classes)


def _cells(ballots: Ballots, votes: Integers, n_classes: int) -> tuple[Integers, int]:
    """Number the pairs of query and class; return each neighbour's number, and how many exist."""
    cells = ballots.owners * n_classes + votes
    if _fits_table(ballots, n_classes):
        return cells, len(ballots) * n_classes
    used, renumbered = np.unique(cells, return_inverse=True)
    return renumbered, len(used)


def _elect_block(ballots: Ballots, votes: Integers, n_classes: int, ties: str) -> Integers:
    if len(votes) == len(ballots):
        return votes
    if ties == "first" and _fits_table(ballots, n_classes):
        winners: Integers = _table(ballots, votes, n_classes).argmax(axis=1)
        return winners
    cells, n_cells = _cells(ballots, votes, n_classes)
    support = add_by(cells, ballots.weights, n_cells)[cells]
    is_behind = support < np.maximum.reduceat(support, ballots.starts)[ballots.owners]
    if ties == "first":
        return np.minimum.reduceat(np.where(is_behind, n_classes, votes), ballots.starts)
    places = np.where(is_behind, len(votes), np.arange(len(votes)))
    return votes[np.minimum.reduceat(places, ballots.starts)]


def elect(ballots: Ballots, codes: Integers, n_classes: int, ties: str = "first") -> Integers:
    """The class that weighs most for each query, where ``codes`` holds each row's class."""
    winners = np.empty(len(ballots), np.intp)
    for queries, block in ballots.blocks():
        winners[queries] = _elect_block(block, codes[block.rows], n_classes, ties)
    return winners


def elect_each_k(ballots: Ballots, codes: Integers, n_classes: int, ks: Sequence[int]) -> Integers:
    """What `elect` gives for the first k of ``max(ks)`` neighbours, one row for each k.

    Each further neighbour raises one class alone, so only that class can take the lead.
    """
    winners = np.empty((max(ks), len(ballots)), np.intp)
    for queries, block in ballots.blocks():
        votes = codes[block.rows]
        cells, n_cells = _cells(block, votes, n_classes)
        weights = np.ones(len(votes)) if block.weights is None else block.weights
        by_place = (flat.reshape(len(block), -1).T.copy() for flat in (cells, votes, weights))
        totals, lead, leader = np.zeros(n_cells), np.zeros(len(block)), n_classes
        for place, (cell, vote, weight) in enumerate(zip(*by_place, strict=True)):
            totals[cell] = total = totals[cell] + weight
            overtakes = (total > lead) | ((total == lead) & (vote < leader))
            winners[place, queries] = np.where(overtakes, vote, leader)
            leader = winners[place, queries]
            np.maximum(lead, total, out=lead)
    return winners[np.subtract(ks, 1)]


def share_out(ballots: Ballots, codes: Integers, n_classes: int) -> Floats:
    """Each class's share of each query's vote, as a queries x classes table."""
    shares = np.empty((len(ballots), n_classes))
    for queries, block in ballots.blocks():
        table = _table(block, codes[block.rows], n_classes)
        np.divide(table, block.total_weights()[:, None], out=shares[queries])
    return shares


def average(ballots: Ballots, values: Floats) -> Floats:
    """The weighted mean for each query of ``values``, which has one entry for each neighbour."""
    terms = values if ballots.weights is None else values * ballots.weights
    return add_by(ballots.owners, terms, len(ballots)) / ballots.total_weights()


def average_each_k(ballots: Ballots, values: Floats, ks: Sequence[int]) -> Floats:
    """What `average` gives for the first k of ``max(ks)`` neighbours, one row for each k."""
    weights = np.ones(len(values)) if ballots.weights is None else ballots.weights
    sums, totals = (
        flat.reshape(-1, max(ks)).cumsum(axis=1)[:, np.subtract(ks, 1)]
        for flat in (values * weights, weights)
    )
    means: Floats = sums / totals
    return means.T


def average_targets(ballots: Ballots, targets: Floats) -> Floats:
    """The weighted mean for each query of one or several columns of its neighbours' targets."""
    columns = targets.reshape(len(targets), -1).T
    means = np.empty((len(ballots), len(columns)))
    for queries, block in ballots.blocks():
        for number, column in enumerate(columns):
            means[queries, number] = average(block, column[block.rows])
    return means.reshape(len(ballots), *targets.shape[1:])
