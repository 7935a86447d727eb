"""What an engine is asked, and what it offers. Nothing above an engine asks which kind it is."""

import math
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.sparse import SparseRows
from knnfast._core.base import Metric, Request
from knnfast._core.hits import HitTable
from knnfast._core.tree import Tree
from knnfast._results import Neighbors

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Counts = NDArray[np.intp]
Radii = float | Floats
Mask = NDArray[np.bool_] | None
Order = Literal["by_distance", "by_row", "rows_alone"]
Ranking = tuple[Floats, Rows]  # a `Neighbors` that is quicker to make


class Search(NamedTuple):
    """Checked arguments."""

    metric: Metric
    # Not yet placed. Another engine stands for its points. With None, the engine's own points are
    # the queries, and none finds itself.
    queries: "Points | Engine | None"
    radii: Radii = math.inf  # inclusive. A negative one finds nothing, unless the metric is signed
    mask: Mask = None
    workers: int | None = None
    later_rows_only: bool = False  # without queries: whether a row finds only higher rows

    def size(self, engine: "Engine") -> int:
        """The number of queries."""
        return len(engine if self.queries is None else self.queries)

    def query_points(self, engine: "Engine") -> Points:
        queries = engine if self.queries is None else self.queries
        if isinstance(queries, SparseRows):
            return queries.as_points()
        return queries if isinstance(queries, np.ndarray) else queries.points()

    def request(
        self,
        goal: Literal["nearest", "count", "within"],
        indices: Rows | None,
        distances: Floats | None = None,
    ) -> Request:
        """The search as the kernels take it, with the arrays that they are to fill."""
        skip: Literal["skip_nothing", "skip_own_row", "skip_up_to_own_row"] = "skip_nothing"
        if self.queries is None:
            skip = "skip_up_to_own_row" if self.later_rows_only else "skip_own_row"
        return Request(
            goal,
            self.metric,
            radii=self.radii,
            mask=self.mask,
            skip=skip,
            indices=indices,
            distances=distances,
        )


class Chunk(Protocol):
    """All the hits of some queries, in a few megabytes unless one query alone has more."""

    @property
    def nbytes(self) -> int: ...

    def write(self, table: HitTable) -> None:
        """Write each query's hits at its cursor, and move that on."""


class Stream(Protocol):
    """The hits of a search, as chunks that any thread may ask for.

    ``start`` and ``stop`` go by an order of the queries that suits the engine. A call may stop
    early, and tells where. ``counts`` go by the queries' own order.
    """

    workers: int | None
    seconds: float  # a guess, for one query
    step: int  # a run of queries best starts at a multiple of this

    def find(self, counts: Counts | None, start: int, stop: int) -> tuple[Chunk, int]: ...

    def count(self, counts: Counts, start: int, stop: int) -> int: ...


class Engine(Protocol):
    """An immutable set of points that can be searched. It trusts its arguments."""

    algorithm: str
    arranged: Tree | None  # its points in an order that suits a tree's queries, if it has one

    def __len__(self) -> int: ...

    def points(self, rows: slice | NDArray[np.bool_] = ...) -> Points:
        """The points by row, as given but wrapped into any periodic box. Not to be changed."""

    def nearest(self, search: Search, found: Neighbors) -> None:
        """Fill in the nearest rows. Slots beyond the rows that there are stay empty."""

    def count(self, search: Search, counts: Counts) -> None: ...

    def hits(self, search: Search, order: Order) -> Stream: ...

    # These are short ways, which may decline with None. The first two take unchecked arguments.

    def nearest_to_few(
        self, metric: Metric, queries: object, k: object, mask: Mask = None
    ) -> Ranking | None: ...

    def near_one(
        self, metric: Metric, query: object, radius: object, listed: bool
    ) -> list[int] | int | None:
        """The rows near one point, ascending, or their count."""

    def box(self, low: Floats, high: Floats) -> Rows | None:
        """The rows inside a box, ascending."""
