"""All contact with the private side of scikit-learn's estimators.

Their ``fit`` methods call ``_fit``, which would build a tree. Ours builds an `Index`, and leaves
the state that theirs leaves after a brute-force fit, so that their search can always take over.
"""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import neighbors
from sklearn.base import is_classifier
from sklearn.neighbors._base import NeighborsBase
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from knnfast._index import Index
from knnfast.learn._inputs import encode_labels
from knnfast.neighbors._conventions import index_options
from knnfast.neighbors._trees import Tree

FITTED_ALREADY = (neighbors.KDTree, neighbors.BallTree, NeighborsBase)


class IndexedFit(NeighborsBase):
    """Fits an `Index` where knnfast has the metric and the input is dense."""

    _index: Index | None = None
    _y: NDArray[Any]

    @cached_property
    def _fit_X(self) -> Any:
        """Few calls need the points, so they are copied out of the index on first use."""
        if self._index is None:
            raise AttributeError("_fit_X")
        return self._index.data

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self._index is not None:
            state.pop("_fit_X", None)
        return state

    def _training_points(self) -> Any:
        return self._fit_X

    def _training_targets(self) -> NDArray[Any]:
        """A regressor's targets, or the place of each of a classifier's labels in its classes."""
        return self._y

    def _fit(self, X: Any, y: Any = None) -> Self:
        params = {"p": self.p} if self.metric == "minkowski" else {}
        options = index_options(self.metric, params | (self.metric_params or {}))
        if isinstance(X, Tree):
            if X._index is None:
                return self._fit_in_parent(X._fallback, y)
            self._fit(X.data, y)
            self._index = X._index  # a tree brings its own metric
            return self
        if isinstance(X, IndexedFit) and X._index is not None:
            X = X._fit_X
        if options is None or issparse(X) or issparse(y) or isinstance(X, FITTED_ALREADY):
            return self._fit_in_parent(X, y)

        if is_supervised := get_tags(self).target_tags.required:
            points, targets = validate_data(self, X, y, multi_output=True)
        else:
            points = validate_data(self, X)
        if not _is_measurable(points, options["metric"]):
            return self._fit_in_parent(X, y)
        if options.get("p", 1) < 1:
            self._fit_in_parent(X, y)  # which builds no tree here, but warns or refuses
        else:
            self._check_algorithm_metric()
        index = Index(points, **options)
        if is_supervised:
            self._fit_targets(targets)
        self._adopt(index, options)
        return self

    def _fit_in_parent(self, X: Any, y: Any) -> Self:
        self._index = None
        super()._fit(X, y)
        return self

    def _adopt(self, index: Index, options: dict[str, Any]) -> None:
        vars(self).pop("_fit_X", None)
        self._index, self._tree, self._fit_method = index, None, "brute"
        self.n_samples_fit_ = len(index)
        self.effective_metric_ = self.metric
        self.effective_metric_params_ = dict(self.metric_params or {})
        if self.metric == "minkowski":
            self.effective_metric_ = options["metric"]
            self.effective_metric_params_ = {"p": options["p"], "w": None} if "p" in options else {}

    def _fit_targets(self, y: NDArray[Any]) -> None:
        if not is_classifier(self):
            self._y = np.array(y, np.float64 if y.dtype == object else None)
            return
        columns = y.reshape(len(y), -1).T
        if y.ndim == 2 and len(columns) == 1:
            column_or_1d(y, warn=True)
        if y.dtype.kind not in "biuU" and not isinstance(y.flat[0], str):
            check_classification_targets(y)  # slow, and the other types always pass
        classes, codes = zip(*map(encode_labels, columns), strict=True)
        if len(classes[0]) > len(y) / 2:
            check_classification_targets(y)  # which may warn that y looks continuous
        self.outputs_2d_ = len(columns) > 1
        self.classes_ = list(classes) if self.outputs_2d_ else classes[0]
        self._y = np.column_stack(codes) if self.outputs_2d_ else codes[0]


def _is_measurable(points: NDArray[Any], metric: str) -> bool:
    if metric == "haversine":
        return bool(points.shape[1] == 2)
    return metric != "cosine" or not has_zero_vector(points)


def has_zero_vector(points: NDArray[Any]) -> bool:
    """Such a point has no direction, so only scikit-learn gives it a cosine distance, of 1."""
    return not points.any(axis=1).all()
