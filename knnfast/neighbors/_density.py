"""scikit-learn's estimator of density, on knnfast's trees."""

from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.validation import _check_sample_weight, validate_data

from knnfast._base.lenient import refuse_masked
from knnfast.neighbors._trees import BallTree, KDTree


class KernelDensity(neighbors.KernelDensity):
    """`sklearn.neighbors.KernelDensity`, summing with knnfast.

    With no tolerance the result is right to rounding, far into the tails too.

    Examples
    --------
    >>> import numpy as np
    >>> model = KernelDensity(kernel="tophat", bandwidth=1).fit([[0], [0.5], [9], [9]])
    >>> np.exp(model.score_samples([[0], [5]])).round(9).tolist()
    [0.25, 0.0]
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Keep the points, and their weights if any are given."""
        self._validate_params()
        algorithm = self._choose_algorithm(self.algorithm, self.metric)
        refuse_masked(X, "X")
        points = validate_data(self, X, order="C", dtype=np.float64)
        if sample_weight is not None:
            refuse_masked(sample_weight, "sample_weight")
            sample_weight = _check_sample_weight(
                sample_weight, points, dtype=np.float64, ensure_non_negative=True
            )
        rows, dims = points.shape
        rules = {"scott": rows, "silverman": rows * (dims + 2) / 4}
        is_rule = isinstance(self.bandwidth, str)
        self.bandwidth_ = rules[self.bandwidth] ** (-1 / (dims + 4)) if is_rule else self.bandwidth
        tree = KDTree if algorithm == "kd_tree" else BallTree
        options = self.metric_params or {}
        self.tree_ = tree(points, self.leaf_size, self.metric, sample_weight, **options)
        self.backend_ = "sklearn" if self.tree_._index is None else "knnfast"
        return self

    def score_samples(self, X: Any) -> Any:
        """Give the logarithm of the density at each point."""
        refuse_masked(X, "X")
        return super().score_samples(X)
