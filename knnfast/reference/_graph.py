"""Groups, clusters and spanning trees, from the distance between every two rows."""

import math
from collections.abc import Sequence
from typing import Any

from knnfast.reference._distance import OneOrMany, Params, PointLike, PointsLike, Space, reportable
from knnfast.reference._search import Mask, hits_within, pairs, ranked_hits


def components(
    data: Sequence[PointLike], r: float, *, mask: Mask = None, **space: Any
) -> list[int]:
    """Label the groups that links of at most ``r`` make, in the order of their lowest rows.

    A hidden row has -1. The other options are those of `pairs`.

    Examples
    --------
    >>> components([[0], [9], [1], [2]], 1)
    [0, 1, 0, 0]
    """
    lowest = list(range(len(data)))
    for i, j in pairs(data, r, mask=mask, **space):
        merge(lowest, i, j)
    shown = [mask is None or mask[row] for row in range(len(data))]
    groups = sorted({group for row, group in enumerate(lowest) if shown[row]})
    return [groups.index(group) if shown[row] else -1 for row, group in enumerate(lowest)]


def merge(lowest: list[int], i: int, j: int) -> bool:
    """Give the groups of two rows one lowest row, and tell whether they were apart."""
    kept, lost = sorted([lowest[i], lowest[j]])
    if kept != lost:
        lowest[:] = [kept if group == lost else group for group in lowest]
    return kept != lost


def dbscan(
    data: PointsLike,
    eps: float,
    min_samples: int = 5,
    sample_weight: Sequence[float] | None = None,
    *,
    metric: str | None = None,
    p: float | None = None,
    boxsize: OneOrMany | None = None,
    metric_params: Params = None,
) -> tuple[list[int], list[int]]:
    """Find the core rows, and each row's cluster or -1, as Ester and others (1996) do.

    Examples
    --------
    >>> dbscan([[0], [1], [2], [9]], 1, min_samples=3)
    ([1], [0, 0, 0, -1])
    """
    rankings = ranked_hits(Space(metric, p, boxsize, metric_params), data, None, None)
    around = [[row for _, row in hits] for hits in hits_within(rankings, eps)]
    weights = [1.0] * len(rankings) if sample_weight is None else sample_weight
    is_core = [
        math.fsum(weights[row] for row in [own, *rows]) >= min_samples
        for own, rows in enumerate(around)
    ]
    cores, labels = [row for row in range(len(rankings)) if is_core[row]], [-1] * len(rankings)
    for first in cores:
        cluster, waiting = max(labels) + 1, [first]
        while waiting:
            if labels[row := waiting.pop()] == -1:
                labels[row] = cluster
                waiting += around[row] if is_core[row] else []
    return cores, labels


def spanning_tree(
    data: PointsLike,
    *,
    min_samples: int = 1,
    metric: str | None = None,
    p: float | None = None,
    boxsize: OneOrMany | None = None,
    metric_params: Params = None,
    mask: Mask = None,
) -> tuple[list[list[int]], list[float]]:
    """Find the pairs and lengths of the minimum spanning tree, as Kruskal (1956) does.

    With ``min_samples``, no edge is shorter than the radius that holds that many rows around
    either of its ends. That is HDBSCAN's mutual reachability.

    Examples
    --------
    >>> spanning_tree([[0], [5], [1]])
    ([[0, 2], [1, 2]], [1.0, 4.0])
    """
    rankings = ranked_hits(Space(metric, p, boxsize, metric_params), data, None, mask)
    cores = [hits[min_samples - 2][0] if min_samples > 1 else -math.inf for hits in rankings]
    edges = [
        (max(distance, cores[i], cores[j]), i, j)
        for i, hits in enumerate(rankings)
        for distance, j in hits
        if i < j and (mask is None or mask[i])
    ]
    lowest = list(range(len(rankings)))
    taken = [(length, i, j) for length, i, j in sorted(edges) if merge(lowest, i, j)]
    return [[i, j] for _, i, j in taken], reportable([length for length, _, _ in taken])
