"""Choosing HDBSCAN's clusters from the hierarchy that scikit-learn has condensed.

scikit-learn's own choice takes time as the square of the number of clusters.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster._hdbscan._tree import _condense_tree, tree_to_labels

from knnfast._engines.protocol import Floats, Rows

NOISE = -1


def labels_and_probabilities(
    hierarchy: NDArray[Any],
    min_cluster_size: int,
    method: str,
    allow_single_cluster: bool,
    epsilon: float,
    max_cluster_size: int | None,
) -> Any:
    """What `tree_to_labels` gives, bit for bit."""
    if allow_single_cluster or epsilon:
        options = method, allow_single_cluster, epsilon, max_cluster_size
        return tree_to_labels(hierarchy, min_cluster_size, *options)
    # Each record is a point or a cluster that leaves its parent, at a density of 1 / distance.
    # Cluster 0 is the root, and the others are numbered in the order of their records.
    records, count = _condense_tree(hierarchy, min_cluster_size), len(hierarchy) + 1
    parents, densities, sizes = records["parent"] - count, records["value"], records["cluster_size"]
    is_point = records["child"] < count
    above = parents[~is_point]
    if method == "leaf":
        is_fit = np.bincount(above, minlength=len(above) + 1) == 0
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            lives = densities - np.append(0.0, densities[~is_point])[parents]
            stabilities = np.bincount(parents, lives * sizes).astype(np.float64)
        is_fit = _outlast_their_parts(
            stabilities, above, sizes[~is_point] > (max_cluster_size or count)
        )
    chosen, label_of_cluster = _topmost(is_fit, above)

    deaths = np.zeros(len(is_fit))
    np.maximum.at(deaths, parents, densities)
    labels, density = np.empty(count, np.intp), np.empty(count)
    labels[records["child"][is_point]] = label_of_cluster[parents[is_point]]
    density[records["child"][is_point]] = densities[is_point]
    death = np.append(deaths[chosen], 0.0)[labels]
    is_partial = (death > 0) & (density < death)
    return labels, np.divide(density, death, out=1.0 * (labels != NOISE), where=is_partial)


def _outlast_their_parts(
    stabilities: Floats, above: Rows, is_too_large: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Excess of mass: whether each cluster is as stable as the best choice among those under it."""
    own, parts, is_fit = stabilities.tolist(), [0.0] * len(stabilities), [False] * len(stabilities)
    clusters = enumerate(zip(above.tolist(), is_too_large.tolist(), strict=True), 1)
    for cluster, (parent, too_large) in reversed(list(clusters)):
        is_fit[cluster] = not (parts[cluster] > own[cluster] or too_large)
        parts[parent] += own[cluster] if is_fit[cluster] else parts[cluster]
    return np.array(is_fit)


def _topmost(is_fit: NDArray[np.bool_], above: Rows) -> tuple[list[int], Rows]:
    """The fit clusters that are under no other, bar the root, and the label of every cluster."""
    chosen: list[int] = []
    labels = [NOISE]
    for cluster, parent in enumerate(above.tolist(), 1):
        if labels[parent] == NOISE and is_fit[cluster]:
            labels.append(len(chosen))
            chosen.append(cluster)
        else:
            labels.append(labels[parent])
    return chosen, np.array(labels, np.intp)
