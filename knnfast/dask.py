"""Exact search over data that is too large for one machine, as a Dask graph.

Each chunk of the data's rows is a *shard*, indexed by one task. Each shard answers each block of
queries, and a block's partial answers merge in a tree. Dask does all scheduling and recovery.
"""

import math
from collections.abc import Hashable, Iterator
from functools import partial
from itertools import accumulate, count, product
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
from knnfast._engines.settings import Settings
from knnfast._parts import shards as tasks

__all__ = ["LazyNeighbors", "knn"]

# Partial answers that one task merges, and so that one worker must hold together.
FAN_IN = 4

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
    data : Dask or NumPy array, shape (n, dims)
        Each chunk of rows is indexed separately, and must fit in a worker. An ``np.memmap`` is
        not copied, here or in another argument: each task reads its own part.
    queries : Dask or NumPy array, shape (m, dims) or (dims,), optional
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

    token = tokenize(shards, blocks, queries is None, k, settings, radii, shown)
    graph: Graph = {}
    only_search = (len(blocks), k) if blocks.numblocks[0] == 1 else None
    index_shard = partial(tasks.index_shard, settings=settings, only_search=only_search)
    indexes = _index_tasks(index_shard, shards, shown)
    if only_search is None:  # an index that is used once need never leave its task
        graph = {(f"knn_index-{token}", shard): task for shard, task in enumerate(indexes)}
        indexes = list(graph)
    answers, name = [], "data" if queries is None else "queries"
    for block, first_query in enumerate(_first_rows(blocks)):
        search = partial(tasks.Shard.nearest, k=k, name=name, first_query=first_query)
        radius = radii if isinstance(radii, float) else (radii.name, block)
        parts: list[Hashable] = []
        for shard, index in enumerate(indexes):
            points = None if queries is None and shard == block else (blocks.name, block, 0)
            parts.append((f"knn_search-{token}", block, shard))
            graph[parts[-1]] = (search, index, points, radius)
        answers.append(_add_merges(graph, parts, (f"knn_merge-{token}", block), threads))

    inputs = [each for each in (shards, blocks, radii, shown) if isinstance(each, da.Array)]
    shared = HighLevelGraph.from_collections(f"knn-{token}", graph, inputs)
    found = _as_arrays(shared, token, answers, (blocks.chunks[0], (k,)))
    return LazyNeighbors(*(each[0] if single else each for each in found))


def _index_tasks(index_shard: partial[Any], shards: da.Array, mask: da.Array | None) -> list[Any]:
    return [
        (
            partial(index_shard, first_row=first_row),
            (shards.name, shard, 0),
            None if mask is None else (mask.name, shard),
        )
        for shard, first_row in enumerate(_first_rows(shards))
    ]


def _add_merges(
    graph: Graph, parts: list[Hashable], prefix: tuple[str, int], workers: int
) -> Hashable:
    """Add a tree of merges over the parts, and return the key of its root."""
    numbers = count()
    while len(parts) > 1:
        groups = [parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN)]
        parts = [(*prefix, next(numbers)) if len(group) > 1 else group[0] for group in groups]
        for key, group in zip(parts, groups, strict=True):
            if len(group) > 1:
                graph[key] = (tasks.merge, group, workers)
    return parts[0]


def _as_arrays(
    shared: HighLevelGraph, token: str, answers: list[Hashable], chunks: tuple[Any, ...]
) -> Iterator[da.Array]:
    for field, dtype in enumerate([np.float64, np.intp]):
        name = f"knn_{LazyNeighbors._fields[field]}-{token}"
        layer = {(name, n, 0): (tasks.field_of, key, field) for n, key in enumerate(answers)}
        needs = {**shared.dependencies, name: {f"knn-{token}"}}
        graph = HighLevelGraph({**shared.layers, name: layer}, needs)
        yield da.Array(graph, name, chunks, meta=np.empty((0, 0), dtype))


def _first_rows(array: da.Array) -> Iterator[int]:
    return accumulate(array.chunks[0][:-1], initial=0)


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
    name, step = f"knn_memmap-{uuid4().hex}", _rows_a_chunk(array, row_bytes)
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


def _rows_a_chunk(array: NDArray[Any], row_bytes: int) -> int:
    chunk_bytes: int = parse_bytes(config.get("array.chunk-size"))
    return max(chunk_bytes // max(8 * math.prod(array.shape[1:]), row_bytes, 1), 1)


def _outline(array: da.Array) -> NDArray[Any]:
    """An array of the same dtype and shape that takes no memory, for the checks of NumPy input."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def _in_whole_rows(values: ArrayLike, name: str, row_bytes: int = 0) -> da.Array:
    """A Dask array keeps its chunks of rows. NumPy's get Dask's ``array.chunk-size``."""
    if _is_lazy(values):
        return _joined_columns(_lazy(values, name), name)
    matrix = as_matrix(values, name)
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
