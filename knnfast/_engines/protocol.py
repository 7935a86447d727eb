"""What an engine offers, and choosing one."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._core.base import Measure, Search
from knnfast._engines.choose import tree_is_faster
from knnfast._engines.scan import ScanEngine
from knnfast._engines.tree import TreeEngine
from knnfast._engines.zero_vectors import ZeroVectors

ALGORITHMS = ("auto", "kd_tree", "brute")
USUAL_K = 10


class Engine(Protocol):
    """An immutable set of points that can be searched. It trusts its arguments."""

    algorithm: str

    def __len__(self) -> int: ...

    def points(self) -> Points:
        """The points by row, as given but wrapped into any periodic box. Not to be changed."""

    def box(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> NDArray[np.intp] | None:
        """The rows inside a box, ascending, or None if that takes a look at every point."""

    def nearest_to_few(
        self, measure: Measure, queries: object, k: object, mask: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]] | None:
        """A short way to the distances and indices for unchecked arguments, or None to decline."""

    def run(self, search: Search, queries: Points | None, workers: int | None) -> None:
        """Fill in the search's results. Without ``queries``, the engine's points are the queries.

        The queries are checked, but not yet placed for the metric.
        """


def build_engine(
    points: Points,
    measure: Measure,
    algorithm: str = "auto",
    split: str = "spread",
    leaf_size: int | None = None,
    workers: int | None = None,
    queries: float = math.inf,
    k: int = USUAL_K,
) -> Engine:
    """An engine with its own copy of the points.

    Given a number of ``queries``, it is for that one search, and may borrow the points.
    """
    if algorithm == "kd_tree" or (
        algorithm == "auto" and tree_is_faster(points, measure, queries, k)
    ):
        engine: TreeEngine | ScanEngine = TreeEngine(points, measure, split, leaf_size, workers)
    else:
        engine = ScanEngine(points, measure, workers, queries)
    return ZeroVectors(engine, points) if measure.name == "cosine" else engine
