"""The one vote and the one average, over neighbours from a search by k or by radius.

Weights add up in the neighbours' order, so a prediction does not depend on the batch it is in, or
on whether one k or many are scored. ``codes`` holds the number of each training row's class.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from knnfast._base.memory import require_memory
from knnfast._base.threads import run_chunks
from knnfast._core import vote
from knnfast.learn._types import Floats, Integers, Neighbors

ALL_NEIGHBORS = np.array([np.iinfo(np.intp).max])
SECONDS_A_NEIGHBOR = 2e-9


class Ballots(NamedTuple):
    """The neighbours of many queries, in flat, contiguous arrays: at least one each.

    Query ``i`` owns the places from ``offsets[i]`` to ``offsets[i + 1]``. A neighbour's weight is
    the product of those of its three factors that are given.
    """

    offsets: Integers
    rows: Integers
    distances: Floats | None = None  # weighs by 1 / distance, and exact matches take all
    weights: Floats | None = None  # by place
    row_weights: Floats | None = None  # by training row
    workers: int | None = None

    @classmethod
    def from_table(
        cls, neighbors: Neighbors, by_distance: bool, weights: Floats | None, workers: int | None
    ) -> Self:
        """Take what a search by k returns, and any weights of the same shape."""
        distances, rows = neighbors
        if distances.shape != rows.shape:
            raise ValueError(f"distances has shape {distances.shape}, but indices {rows.shape}")
        return cls(
            np.arange(0, rows.size + 1, rows.shape[-1], dtype=np.intp),
            rows.astype(np.intp, casting="same_kind", copy=False).ravel(),
            np.asarray(distances, np.float64).ravel() if by_distance else None,
            None if weights is None else weights.ravel(),
            None,
            workers,
        )

    @property
    def n_queries(self) -> int:
        return len(self.offsets) - 1

    def run(self, kernel: Callable[..., None], *arguments: object, columns: int = 1) -> None:
        seconds = SECONDS_A_NEIGHBOR * columns * len(self.rows) / max(self.n_queries, 1)
        run_chunks(partial(kernel, self, *arguments), self.n_queries, self.workers, seconds)


def elect(
    ballots: Ballots,
    codes: Integers,
    n_classes: int,
    ties: str = "first",
    ks: Integers = ALL_NEIGHBORS,
) -> Integers:
    """The class that weighs most among each query's first k: a row for each of the sorted ks."""
    winners = np.empty((len(ks), ballots.n_queries), np.intp)
    ballots.run(vote.elect, codes, n_classes, ties == "nearest", ks, winners)
    return winners


def share_out(ballots: Ballots, codes: Integers, n_classes: int) -> Floats:
    """Each class's share of each query's vote, as a queries x classes table."""
    size = 8 * ballots.n_queries * n_classes
    require_memory(size, "the probabilities", "ask for fewer queries at a time")
    shares = np.zeros((ballots.n_queries, n_classes))
    ballots.run(vote.share_out, codes, shares)
    return shares


def share_of(ballots: Ballots, codes: Integers, winners: Integers) -> Floats:
    """One class's share of each query's vote."""
    shares = np.empty(ballots.n_queries)
    ballots.run(vote.share_of, codes, winners, shares)
    return shares


def average(ballots: Ballots, targets: NDArray[Any], ks: Integers = ALL_NEIGHBORS) -> Floats:
    """The weighted mean of the float targets of each query's first k, for each of the sorted ks."""
    columns = targets.reshape(len(targets), -1)
    means = np.empty((len(ks), ballots.n_queries, columns.shape[1]))
    ballots.run(vote.average, columns, ks, means, columns=columns.shape[1])
    return means.reshape(*means.shape[:2], *targets.shape[1:])
