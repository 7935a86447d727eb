"""All contact with the private side of scikit-learn's estimators.

Their ``fit`` methods call ``_fit``, which would build a tree. Ours builds an `Index`, and leaves
the state that theirs leaves after a brute-force fit, so that their search can always take over.
"""

from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import neighbors
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.neighbors._base import NeighborsBase
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from knnfast._base.checks import is_pandas, numeric_pandas
from knnfast._base.lenient import (
    TimeUnits,
    count_times,
    refuse_masked,
    refuse_merged,
    round_integers,
)
from knnfast._base.metrics import DEFINITIONS
from knnfast._index import Index
from knnfast.learn._inputs import encode_labels
from knnfast.neighbors._conventions import index_options, is_unknown_to_sklearn, takes_sparse
from knnfast.neighbors._trees import Tree

FITTED_ALREADY = (neighbors.KDTree, neighbors.BallTree, NeighborsBase)
scores_new_points = neighbors.LocalOutlierFactor._check_novelty_score_samples


class IndexedFit(NeighborsBase):
    """Fits an `Index` where knnfast has the metric for input of this form."""

    _index: Index | None = None
    _time_units: TimeUnits | None = None
    _fit_dtype: type[np.floating]  # LocalOutlierFactor scores in this precision
    _y: NDArray[Any]
    classes_: Any

    @property
    def backend_(self) -> str:
        """Who searches, as the fit decided: "knnfast" or "sklearn"."""
        if "n_samples_fit_" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} has no backend_ until it is fitted")
        return "sklearn" if self._index is None else "knnfast"

    @cached_property
    def _fit_X(self) -> Any:
        """Few calls need the points, so they are copied out of the index on first use."""
        if self._index is None:
            raise AttributeError("_fit_X")
        return self._index.data.astype(self._fit_dtype, copy=False)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self._index is not None:
            state.pop("_fit_X", None)
        return state

    def _validate_params(self) -> None:
        """scikit-learn checks the other parameters as if the metric were one of its own."""
        checked = self
        if is_unknown_to_sklearn(self.metric):
            checked = copy(self)
            checked.metric = "euclidean"
            if DEFINITIONS[self.metric].is_signed:
                if getattr(self, "weights", None) == "distance" or hasattr(self, "novelty"):
                    raise ValueError(
                        f"metric={self.metric!r} has negative distances, which give neither "
                        "weights='distance' nor a local density"
                    )
                checked.radius = abs(self.radius) if isinstance(self.radius, Real) else self.radius
        super(IndexedFit, checked)._validate_params()

    def _workers(self) -> int | None:
        n_jobs: int | None = self.n_jobs
        return n_jobs if n_jobs in (None, -1) else int(effective_n_jobs(n_jobs))

    def _finiteness(self) -> bool | str:
        return "allow-nan" if get_tags(self).input_tags.allow_nan else True

    def _as_numbers(self, X: Any) -> Any:
        """Queries that scikit-learn cannot misread: it drops masks, and the units of times."""
        refuse_masked(X, "X")
        return count_times(X, "X", self._time_units)[0]

    def _training_targets(self) -> NDArray[Any]:
        """A regressor's targets, or the place of each of a classifier's labels in its classes."""
        return self._y

    def _fit(self, X: Any, y: Any = None) -> Self:
        refuse_masked(X, "X")
        is_supervised = get_tags(self).target_tags.required
        if is_supervised:
            refuse_masked(y, "y")
        plain = plain_table(X)  # which spares most input the slower looks at its dtypes
        numbers, units = count_times(X, "X") if plain is None else (X, {})
        self._time_units = X._time_units if isinstance(X, (Tree, IndexedFit)) else units
        return self._fit_numbers(numbers, plain, y, is_supervised)

    def _fit_numbers(self, X: Any, plain: NDArray[Any] | None, y: Any, is_supervised: bool) -> Self:
        params = {"p": self.p} if self.metric == "minkowski" else {}
        options = index_options(self.metric, params | (self.metric_params or {}))
        if isinstance(X, Tree):
            if X._index is None:
                return self._fit_in_parent(X._fallback, y)
            self._fit_numbers(X.data, plain_table(X.data), y, is_supervised)
            self._index = X._index  # a tree brings its own metric
            return self
        if isinstance(X, IndexedFit) and X._index is not None:
            X = X._fit_X
        is_sparse = plain is None and _is_sparse(X)
        is_for_parent = isinstance(X, FITTED_ALREADY) or (is_sparse and not takes_sparse(options))
        if options is None or is_for_parent or issparse(y):
            return self._fit_in_parent(X, y)

        points, targets = self._checked(X, plain, y, is_supervised)
        if options["metric"] == "haversine" and points.shape[1] != 2:
            return self._fit_in_parent(X, y)
        if options.get("p", 1) < 1:
            self._fit_in_parent(X, y)  # which builds no tree here, but warns or refuses
        elif not is_unknown_to_sklearn(self.metric):
            self._check_algorithm_metric()
        if self.algorithm == "kd_tree" and "w" in options.get("metric_params", ()):
            raise ValueError("as in scikit-learn, algorithm='kd_tree' is not valid with weights w")
        if points.dtype.kind in "mM":  # of a frame that only scikit-learn could read
            points, self._time_units = count_times(points, "X")
            X = points
        if not is_sparse:
            points = round_integers(points)
            refuse_merged(X, points, "X")
        try:
            index = Index(points, **options, workers=self._workers())
        except ValueError:
            # It has its own words for NaN and infinity.
            validate_data(self, X, accept_sparse=True, ensure_all_finite=self._finiteness())
            raise
        if is_supervised:
            self._fit_targets(targets)
        self._fit_dtype = np.float32 if points.dtype == np.float32 else np.float64
        self._adopt(index, options)
        return self

    def _checked(
        self, X: Any, points: NDArray[Any] | None, y: Any, is_supervised: bool
    ) -> tuple[NDArray[Any], Any]:
        """X and y as arrays. The index looks for NaN in X, and plain input needs no other check."""
        targets = _plain_targets(y, len(points)) if points is not None and is_supervised else None
        if points is not None and (targets is not None or not is_supervised):
            validate_data(self, X, skip_check_array=True)  # notes the columns' number and names
            return points, targets
        lenient = {"accept_sparse": True, "ensure_all_finite": False}
        if not is_supervised:
            return validate_data(self, X, **lenient), None
        checked, targets = validate_data(self, X, y, multi_output=True, **lenient)
        return checked, targets

    def _fit_in_parent(self, X: Any, y: Any) -> Self:
        self._index = None
        super()._fit(X, y)
        return self

    def _adopt(self, index: Index, options: dict[str, Any]) -> None:
        with suppress(AttributeError):
            del self._fit_X
        self._index, self._tree, self._fit_method = index, None, "brute"
        self.n_samples_fit_ = len(index)
        self.effective_metric_ = self.metric
        self.effective_metric_params_ = dict(self.metric_params or {})
        if self.metric == "minkowski":
            self.effective_metric_ = options["metric"]
            self.effective_metric_params_ = (
                {"p": options["p"], "w": None, **options.get("metric_params", {})}
                if "p" in options
                else {}
            )

    def _fit_targets(self, y: NDArray[Any]) -> None:
        if not is_classifier(self):
            self._y = np.array(y, np.float32 if y.dtype == np.float32 else np.float64)
            return
        columns = y.reshape(len(y), -1).T
        if y.ndim == 2 and len(columns) == 1:
            column_or_1d(y, warn=True)
        if y.dtype.kind not in "biuUS" and not isinstance(y.flat[0], str):
            check_classification_targets(y)  # slow, and the other types always pass
        classes, codes = zip(*map(encode_labels, columns), strict=True)
        if y.dtype == object and not all(isinstance(label, str) for label in chain(*classes)):
            raise TypeError("y mixes text with other values, such as None; mend those rows")
        if len(classes[0]) > len(y) / 2:
            check_classification_targets(columns.T)  # which may warn that y looks continuous
        self.outputs_2d_ = len(columns) > 1
        self.classes_ = list(classes) if self.outputs_2d_ else classes[0]
        self._y = np.column_stack(codes) if self.outputs_2d_ else codes[0]


def _as_array(values: Any) -> NDArray[Any] | None:
    """An array, a list, or a pandas object with NumPy's numeric dtypes, as an array."""
    if type(values) in (np.ndarray, list):
        with suppress(ValueError):
            return np.asarray(values)
    elif is_pandas(values):
        return numeric_pandas(values)
    return None


def plain_table(X: Any) -> NDArray[Any] | None:
    """X as an array, if it is a table of numbers that scikit-learn would take as it is."""
    array = _as_array(X)
    is_plain = array is not None and array.ndim == 2 and array.size and array.dtype.kind in "fiub"
    return array if is_plain else None


def _plain_targets(y: Any, n_rows: int) -> NDArray[Any] | None:
    array = _as_array(y)
    if array is None or array.ndim not in (1, 2) or len(array) != n_rows or not array.size:
        return None
    kind = array.dtype.kind
    return array if kind in "biuU" or (kind == "f" and np.isfinite(array).all()) else None


def _is_sparse(X: Any) -> bool:
    """Whether X is a sparse matrix, or a frame of only sparse columns, which becomes one."""
    if is_pandas(X) and hasattr(X, "sparse"):  # which may also be the name of a column
        return X.ndim == 2 and all(hasattr(dtype, "fill_value") for dtype in X.dtypes)
    return bool(issparse(X))
