"""Exact search over data that is too large for one machine, as a Dask graph.

Each chunk of the data's rows is a *shard*, indexed by one task. A query goes to the shards within
its bound, or else to them all, and partial answers merge in a tree. Dask does all scheduling and
recovery.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike, NDArray

try:
    import dask.array as da
    from dask import config
    from dask.base import is_dask_collection, tokenize
    from dask.highlevelgraph import HighLevelGraph
    from dask.utils import parse_bytes
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'knnfast.dask needs Dask: pip install "knnfast[dask]"', name=error.name
    ) from error

from knnfast._base.checks import as_k, as_mask, as_matrix, as_queries, as_radii
from knnfast._base.metrics import Params
from knnfast._base.names import column_names, matched
from knnfast._base.sparse import SparseRows
from knnfast._base.sparse_input import as_data, as_sparse
from knnfast._engines import costs
from knnfast._engines.settings import Settings
from knnfast._parts import errands
from knnfast._parts import shards as tasks

__all__ = ["LazyNeighbors", "knn"]

# Partial answers that one task merges, and so that one worker must hold together.
FAN_IN = 4
MOST_ROUTED_DIMS = 32  # with more columns, a gap in one of them seldom rules a shard out

Graph = dict[Hashable, Any]


class LazyNeighbors(NamedTuple):
    """`knnfast.Neighbors` as Dask arrays. Compute both in one call, so that they share the work."""

    distances: da.Array
    indices: da.Array


def knn(
    data: ArrayLike,
    queries: ArrayLike | None = None,
    k: int = 1,
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params | None = None,
    algorithm: str = "auto",
    split: str = "spread",
    leaf_size: int | None = None,
    boxsize: ArrayLike | None = None,
    max_distance: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    workers: int | None = None,
) -> LazyNeighbors:
    """Describe the search that `knnfast.knn` does. Computing it gives the same bits.

    Parameters
    ----------
    data : Dask or NumPy array or sparse matrix, shape (n, dims)
        Each chunk of rows is indexed separately, and must fit in a worker. An ``np.memmap`` is
        not copied, here or in another argument: each task reads its own part.
    queries : Dask or NumPy array or sparse matrix, shape (m, dims) or (dims,), optional
        Without them, each row is a query and is left out of its own answer.
    k, metric, p, metric_params, algorithm, split, leaf_size, boxsize, max_distance, mask
        As in `knnfast.knn`. ``max_distance`` and ``mask`` may be Dask arrays too.
    workers : int, optional
        Threads within each task. The default is 1, as Dask runs a task on each of its threads.

    Returns
    -------
    LazyNeighbors
        ``distances`` and ``indices``, with their rows chunked as the queries' are. Faults in the
        points' values are raised when they are computed.

    Examples
    --------
    >>> import dask, dask.array as da
    >>> data = da.from_array([[0, 0], [3, 4], [6, 8]], chunks=2)
    >>> distances, indices = dask.compute(*knn(data, [[6, 4]], k=2))
    >>> distances.tolist(), indices.tolist()
    ([[3.0, 4.0]], [[1, 2]])
    """
    shards, names = _in_whole_rows(data, "data"), column_names(data)
    queries = matched(queries, names)
    rows, dims = shards.shape
    threads = 1 if workers is None else workers
    settings = Settings(
        dims, metric, p, algorithm, split, leaf_size, boxsize, threads, names, metric_params
    )
    k = as_k(k, rows, queries is None)
    blocks, single = (shards, False) if queries is None else _query_blocks(queries, settings, k)
    radii = math.inf if max_distance is None else _radii(max_distance, settings, blocks)
    shown = None if mask is None else _mask(mask, shards)

    token = tokenize(shards, blocks, queries is None, k, settings, radii, shown, _chunk_bytes())
    plan = _Plan(token, settings, k, shards, None if queries is None else blocks, radii)
    answers = plan.add_search(shown)

    inputs = [each for each in (shards, blocks, radii, shown) if isinstance(each, da.Array)]
    shared = HighLevelGraph.from_collections(f"knn-{token}", plan.graph, inputs)
    found = _as_arrays(shared, token, answers, (blocks.chunks[0], (k,)))
    return LazyNeighbors(*(each[0] if single else each for each in found))


class _Plan:
    """The tasks of one search. Each method that adds some returns the keys of their results."""

    def __init__(
        self,
        token: str,
        settings: Settings,
        k: int,
        shards: da.Array,
        queries: da.Array | None,
        radii: float | da.Array,
    ) -> None:
        self.graph: Graph = {}
        self._token, self._settings, self._k, self._radii = token, settings, k, radii
        self._shards, self._blocks = shards, shards if queries is None else queries
        self._is_own, self._name = queries is None, "data" if queries is None else "queries"
        self._spans = _spans(self._blocks)

    def add_search(self, mask: da.Array | None) -> list[Hashable]:
        """The answer to each block."""
        is_routed = self._is_routed()
        is_once = len(self._spans) == 1 and not is_routed
        only_search = (len(self._blocks), self._k) if is_once else None
        index = partial(tasks.index_shard, settings=self._settings, only_search=only_search)
        indexes: list[Any] = [
            (
                partial(index, first_row=rows.start),
                (self._shards.name, shard, 0),
                None if mask is None else (mask.name, shard),
            )
            for shard, rows in enumerate(_spans(self._shards))
        ]
        if not is_once:  # an index that is used once need never leave its task
            indexes = [self._add("index", *task) for task in indexes]
        if not is_routed:
            return [self._ask_every_shard(block, indexes) for block in range(len(self._spans))]
        outline = partial(errands.outline, settings=self._settings)
        outlines = [
            self._add("outline", partial(outline, first_row=rows.start), (self._shards.name, n, 0))
            for n, rows in enumerate(_spans(self._shards))
        ]
        boxes = self._add("boxes", np.stack, outlines)
        return [key for party in self._parties() for key in self._route(party, indexes, boxes)]

    def _is_routed(self) -> bool:
        metric, shards = self._settings.metric, self._shards.numblocks[0]
        if shards == 1 or not errands.can_be_routed(metric):
            return False
        if len(self._spans) > 1:
            return metric.dims <= MOST_ROUTED_DIMS
        return costs.worth_keeping_shards(len(self._shards) // shards, metric, len(self._blocks))

    def _add(self, name: str, call: Callable[..., Any], *inputs: Any, **fixed: Any) -> Hashable:
        key = f"knn_{name}-{self._token}", len(self.graph)
        self.graph[key] = (partial(call, **fixed) if fixed else call, *inputs)
        return key

    def _add_merges(self, merge: Callable[..., Any], parts: list[Hashable]) -> Hashable:
        while len(parts) > 1:
            fans = [parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN)]
            parts = [self._add("merge", merge, fan) if len(fan) > 1 else fan[0] for fan in fans]
        return parts[0]

    def _radius(self, block: int) -> Any:
        return self._radii if isinstance(self._radii, float) else (self._radii.name, block)

    def _ask_every_shard(self, block: int, indexes: list[Any]) -> Hashable:
        first = self._spans[block].start
        search = partial(tasks.Shard.nearest, k=self._k, name=self._name, first_query=first)
        parts = []
        for shard, index in enumerate(indexes):
            points = None if self._is_own and shard == block else (self._blocks.name, block, 0)
            parts.append(self._add("search", search, index, points, self._radius(block)))
        return self._add_merges(partial(tasks.merge, workers=self._settings.workers), parts)

    def _parties(self) -> Iterator[range]:
        """Runs of blocks that travel together, since a task for a small one costs more than it."""
        row_bytes, first = 16 * (self._k + self._settings.dims), 0
        most = _chunk_bytes() // row_bytes
        for block, span in enumerate(self._spans):
            if block > first and span.stop - self._spans[first].start > most:
                yield range(first, block)
                first = block
        yield range(first, len(self._spans))

    def _route(self, party: range, indexes: list[Hashable], boxes: Hashable) -> list[Hashable]:
        settings, k, spans = self._settings, self._k, self._spans
        onward = partial(errands.onward, settings=settings)
        starts = [
            (
                partial(
                    errands.start, settings=settings, name=self._name, first_query=spans[n].start
                ),
                (self._blocks.name, n, 0),
                self._radius(n),
                n if self._is_own else boxes,
            )
            for n in party
        ]
        if self._is_own:
            at_home = partial(errands.at_home, k=k)
            homes = [
                self._add("search", at_home, indexes[n], self._radius(n), first_row=spans[n].start)
                for n in party
            ]
            going = [
                self._add("search_onward", onward, start, home, boxes)
                for start, home in zip(starts, homes, strict=True)
            ]
            errand = self._add("errand", errands.joined, going)
        else:
            everyone = self._add("errand", errands.joined, starts)
            homes = [self._visit(party, indexes, everyone, None)] * len(party)
            errand = self._add("search_onward", onward, everyone, homes[0], boxes)
        away = self._visit(party, indexes, errand, boxes)
        merged = partial(errands.merged, workers=settings.workers, k=k)
        return [
            self._add("merge", merged, [home, away], span=spans[n])
            for n, home in zip(party, homes, strict=True)
        ]

    def _visit(
        self, party: range, indexes: list[Hashable], errand: Hashable, boxes: Hashable
    ) -> Hashable:
        span = range(self._spans[party[0]].start, self._spans[party[-1]].stop)
        visits = [
            self._add("search", errands.visit, index, errand, boxes, number=shard, k=self._k)
            for shard, index in enumerate(indexes)
        ]
        gather = partial(errands.gathered, workers=self._settings.workers, span=span, k=self._k)
        return self._add_merges(gather, visits)


def _as_arrays(
    shared: HighLevelGraph, token: str, answers: list[Hashable], chunks: tuple[Any, ...]
) -> Iterator[da.Array]:
    for field, dtype in enumerate([np.float64, np.intp]):
        name = f"knn_{LazyNeighbors._fields[field]}-{token}"
        layer = {(name, n, 0): (tasks.field_of, key, field) for n, key in enumerate(answers)}
        needs = {**shared.dependencies, name: {f"knn-{token}"}}
        graph = HighLevelGraph({**shared.layers, name: layer}, needs)
        yield da.Array(graph, name, chunks, meta=np.empty((0, 0), dtype))


def _spans(array: da.Array) -> list[range]:
    """The rows of each chunk."""
    return [range(*ends) for ends in pairwise(accumulate(array.chunks[0], initial=0))]


def _is_lazy(values: Any) -> bool:
    """Whether the values are to be left unread until the search is computed."""
    return is_dask_collection(values) or (isinstance(values, np.memmap) and values.ndim > 0)


def _lazy(values: Any, name: str, row_bytes: int = 0) -> da.Array:
    if isinstance(values, np.memmap):
        return _in_views(np.asarray(values), row_bytes)
    array = da.asarray(values)
    if math.isnan(array.size):
        raise ValueError(f"{name} has chunks of unknown size; call .compute_chunk_sizes() on it")
    return _with_sizes_checked(array, name)


def _in_views(array: NDArray[Any], row_bytes: int) -> da.Array:
    """As ``da.from_array``, which would first copy the whole array."""
    name, step = f"knn_views-{uuid4().hex}", _rows_a_chunk(array, row_bytes)
    views = [array[start : start + step] for start in range(0, max(len(array), 1), step)]
    graph = {(name, n, *[0] * (array.ndim - 1)): view for n, view in enumerate(views)}
    chunks = tuple(map(len, views)), *((size,) for size in array.shape[1:])
    return da.Array(graph, name, chunks, array.dtype)


def _with_sizes_checked(array: da.Array, name: str) -> da.Array:
    """Rows are numbered, and chunks are recut, by sizes that Dask takes on trust."""
    checked = f"knn_checked-{tokenize(array, name)}"
    shapes = dict(zip(np.ndindex(array.numblocks), product(*array.chunks), strict=True))
    graph: Graph = {}
    for place, shape in shapes.items():
        check = partial(tasks.as_declared, shape=shape, name=name, place=place)
        graph[(checked, *place)] = (check, (array.name, *place))
    # Recutting passes over chunks that are declared empty, so the first with values waits for them.
    if filled := [(checked, *place) for place, shape in shapes.items() if all(shape)]:
        graph[filled[0]] += tuple((checked, *at) for at, shape in shapes.items() if not all(shape))
    layers = HighLevelGraph.from_collections(checked, graph, [array])
    return da.Array(layers, checked, array.chunks, meta=array)


def _chunk_bytes() -> int:
    return int(parse_bytes(config.get("array.chunk-size")))


def _rows_a_chunk(array: NDArray[Any], row_bytes: int) -> int:
    stored = 8 * math.prod(array.shape[1:])
    if isinstance(array, SparseRows):
        stored = array.nbytes // (len(array) + 1)
    return max(_chunk_bytes() // max(stored, row_bytes, 1), 1)


def _outline(array: da.Array) -> NDArray[Any]:
    """An array of the same dtype and shape that takes no memory, for the checks of NumPy input."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def _in_whole_rows(values: ArrayLike, name: str, row_bytes: int = 0) -> da.Array:
    """A Dask array keeps its chunks of rows. NumPy's get Dask's ``array.chunk-size``."""
    if _is_lazy(values):
        return _joined_columns(_lazy(values, name), name)
    matrix = as_data(values, name)
    if isinstance(matrix, SparseRows):
        return _in_views(matrix, row_bytes)
    return da.from_array(matrix, (_rows_a_chunk(matrix, row_bytes), -1), name=False)


def _joined_columns(array: da.Array, name: str) -> da.Array:
    as_matrix(_outline(array[:0] if array.ndim == 2 else array), name)  # any number of rows
    return array.rechunk({1: -1})


def _query_blocks(values: ArrayLike, settings: Settings, k: int) -> tuple[da.Array, bool]:
    """The queries, and whether they were one point given as a 1-D array."""
    dims = settings.dims
    if _is_lazy(values):
        array = _lazy(values, "queries", 16 * k)
        single = as_queries(_outline(array[:0] if array.ndim == 2 else array), dims)[1]
        return _joined_columns(array[None] if single else array, "queries"), single
    if (rows := as_sparse(values, "queries", dims)) is not None:
        return _in_views(rows.as_points(), 16 * k), np.ndim(values) == 1
    points, single = as_queries(values, dims, takes_nan=settings.takes_nan)
    return _in_whole_rows(points, "queries", 16 * k), single


def _radii(values: ArrayLike, settings: Settings, blocks: da.Array) -> float | da.Array:
    """One radius for all the queries, or one each in the queries' chunks."""
    if not _is_lazy(values):
        radii = settings.radii(values, "max_distance", len(blocks))
        return radii if isinstance(radii, float) else da.from_array(radii, blocks.chunks[:1], False)
    array = _lazy(values, "max_distance")
    if array.shape not in ((), (len(blocks),)):
        as_radii(_outline(array), "max_distance", len(blocks))  # raises the usual error
    return da.broadcast_to(array, blocks.shape[:1]).rechunk(blocks.chunks[:1])


def _mask(values: ArrayLike, shards: da.Array) -> da.Array:
    if not _is_lazy(values):
        return da.from_array(as_mask(values, len(shards)), shards.chunks[:1], name=False)
    array = _lazy(values, "mask")
    if array.shape != (len(shards),) or array.dtype != np.bool_:
        as_mask(_outline(array), len(shards))  # raises the usual error
    return array.rechunk(shards.chunks[:1])
