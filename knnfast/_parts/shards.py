"""What the tasks of a distributed search do. No task changes its arguments, as it may run again."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from knnfast._base.checks import Points, as_mask
from knnfast._base.sparse import SparseRows
from knnfast._engines.costs import USUAL_K
from knnfast._engines.protocol import Engine, Mask, Search
from knnfast._engines.settings import Settings
from knnfast._parts.nearest import fill_and_mark, finished, merge_into, renumber, room_for_neighbors
from knnfast._parts.part import Part
from knnfast._results import Neighbors


class Shard:
    """Consecutive rows of the data. Sent or spilled, it goes as points and is indexed on use."""

    def __init__(self, settings: Settings, first_row: int, points: Points, mask: Mask) -> None:
        self.settings, self._first_row, self._mask = settings, first_row, mask
        self._held: Points | Engine = points
        self._lock = threading.Lock()
        self._size = max(points.nbytes, 5 * points.size) + 16 * len(points)

    def __reduce__(self) -> tuple[Any, ...]:
        held = self._held
        points = held if isinstance(held, np.ndarray | SparseRows) else held.points()
        return Shard, (self.settings, self._first_row, points, self._mask)

    def __sizeof__(self) -> int:
        """About what the engine takes. Dask weighs moving and spilling by it."""
        return self._size

    def engine(self, only_search: tuple[int, int] | None = None) -> Engine:
        """``only_search`` is the number of queries and k, if the shard will meet no others."""
        with self._lock:
            held = self._held
            if isinstance(held, np.ndarray | SparseRows):
                points = aligned(held) if isinstance(held, np.ndarray) else held.as_points()
                queries, k = only_search or (math.inf, USUAL_K)
                self._held = held = self.settings.build(points, queries=queries, k=k)
            return held

    def nearest(
        self, block: ArrayLike | None, max_distance: ArrayLike, k: int, name: str, first_query: int
    ) -> Neighbors:
        """This shard's part of the answer to a block of queries, or to its own rows."""
        engine, settings = self.engine(), self.settings
        queries = None if block is None else settings.block_of_queries(block, name, first_query)
        count = len(engine if queries is None else queries)
        radii = settings.radii(max_distance, "max_distance", count)
        search = Search(settings.metric, queries, radii, workers=settings.workers)
        found = room_for_neighbors(count, k)
        fill_and_mark(found, [Part(engine, live=self._mask)], search)
        renumber(found, self._first_row, settings.workers)
        return found


def as_declared(
    chunk: Any, *awaited: object, shape: tuple[int, ...], name: str, place: tuple[int, ...]
) -> Any:
    if np.shape(chunk) != shape:
        raise ValueError(
            f"chunk {place} of {name} has shape {np.shape(chunk)}, but its Dask array declares "
            f"{shape}; give it the true chunks, or call .compute_chunk_sizes() on it"
        )
    return chunk


def index_shard(
    block: ArrayLike,
    mask: ArrayLike | None,
    settings: Settings,
    first_row: int,
    only_search: tuple[int, int] | None = None,
) -> Shard:
    points = settings.points(block, "data", first_row)
    shard = Shard(settings, first_row, points, None if mask is None else as_mask(mask, len(points)))
    shard.engine(only_search)
    return shard


def merge(parts: list[Neighbors], workers: int | None) -> Neighbors:
    best = Neighbors(parts[0].distances.copy(), parts[0].indices.copy())
    for part in parts[1:]:
        merge_into(best, Neighbors(*map(aligned, part)), 0, workers)
    return best


def field_of(best: Neighbors, field: int) -> Points:
    return finished(best)[field]


def aligned(array: Points) -> Points:
    """An array that came over the network may start at any address."""
    return np.require(array, requirements=["C", "A"])
