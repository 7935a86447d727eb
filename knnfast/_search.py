"""One search, from raw arrays to the answer."""

from numpy.typing import ArrayLike

from knnfast._index import Index
from knnfast._results import Neighbors


def knn(
    data: ArrayLike,
    queries: ArrayLike | None = None,
    k: int = 1,
    *,
    metric: str | None = None,
    p: float | None = None,
    algorithm: str = "auto",
    split: str = "spread",
    leaf_size: int | None = None,
    boxsize: ArrayLike | None = None,
    max_distance: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    workers: int | None = None,
) -> Neighbors:
    """Find the k nearest rows of ``data`` to each query.

    The options are those of `Index` and `Index.knn`. To search the same data again, keep an
    `Index`.

    Examples
    --------
    >>> distances, indices = knn([[0, 0], [3, 4], [6, 8]], [[3, 0]], k=2)
    >>> distances.tolist(), indices.tolist()
    ([[3.0, 4.0]], [[0, 1]])
    >>> knn([[0], [1], [5]], k=1).indices.tolist()
    [[1], [0], [1]]
    """
    index = Index(data, metric, p, algorithm, split, leaf_size, boxsize, workers)
    return index.knn(queries, k, max_distance, mask)
