"""scikit-learn's `KNNImputer`, on knnfast's search."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

try:
    from sklearn import impute
    from sklearn.neighbors._base import _get_weights
    from sklearn.utils._mask import _get_mask
    from sklearn.utils._missing import is_scalar_nan
    from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'knnfast.impute needs scikit-learn: pip install "knnfast[sklearn]"', name=error.name
    ) from error

from knnfast._index import Index
from knnfast._results import MISSING, Neighbors

__all__ = ["KNNImputer"]

Flags = NDArray[np.bool_]

VALUES_AT_ONCE = 2**20
# One search for more neighbours serves all of a row's gaps. That pays if rows have this many...
GAPS_WORTH_SHARING = 1.2
LEAST_SHARE_KNOWN = 0.3  # ...in columns that so many of the training rows have


class KNNImputer(impute.KNNImputer):
    """`sklearn.impute.KNNImputer`, with the same parameters.

    Distances come from direct differences, and equal ones go to the lower row. A gap gets the mean
    of its column if no donor has a column in common with its row, or none has any weight.

    Examples
    --------
    >>> import numpy as np
    >>> KNNImputer(n_neighbors=2).fit_transform([[1, 2], [2, 4], [9, 9], [0, np.nan]])[-1]
    array([0., 3.])
    """

    @property
    def backend_(self) -> str:
        """Who searches: "knnfast", or "sklearn" for a callable metric."""
        check_is_fitted(self)
        return "sklearn" if callable(self.metric) else "knnfast"

    @cached_property
    def _index(self) -> Index:
        return Index(np.where(self._mask_fit_X, np.nan, self._fit_X), "nan_euclidean")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_index"}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows that will give their values to others."""
        self.__dict__.pop("_index", None)
        super().fit(X, y)
        return self

    def transform(self, X: Any) -> Any:
        """Fill each gap from the nearest training rows that have its column."""
        if self.backend_ == "sklearn":
            return super().transform(X)
        X = validate_data(
            self,
            X,
            dtype=FLOAT_DTYPES,
            force_writeable=True,
            ensure_all_finite="allow-nan" if is_scalar_nan(self.missing_values) else True,
            copy=self.copy,
            reset=False,
        )
        is_missing, kept = _get_mask(X, self.missing_values), self._valid_mask
        indicator = self._transform_indicator(is_missing)
        receivers = np.flatnonzero((is_missing & kept).any(axis=1))
        step = VALUES_AT_ONCE // (X.shape[1] + self.n_neighbors) + 1
        for start in range(0, len(receivers), step):
            rows = receivers[start : start + step]
            X[rows] = self._filled(np.where(is_missing[rows], np.nan, X[rows]))
        if self.keep_empty_features:
            X[:, ~kept] = 0
        return self._concatenate_indicator(X if self.keep_empty_features else X[:, kept], indicator)

    def _filled(self, queries: NDArray[Any]) -> NDArray[Any]:
        filled, gaps = queries.copy(), np.isnan(queries) & self._valid_mask
        known = 1 - np.count_nonzero(self._mask_fit_X, axis=0) / len(self._fit_X)
        shared = gaps & (known >= LEAST_SHARE_KNOWN)
        if shared.sum() >= GAPS_WORTH_SHARING * len(queries):
            # Nearly always enough, if the gaps are at random.
            share, k = known[shared.any(axis=0)].min(), self.n_neighbors
            width = min(int((k + 4 * math.sqrt(k * (1 - share))) / share) + 2, len(self._fit_X))
            for start in range(0, len(queries), step := VALUES_AT_ONCE // width + 1):
                span = slice(start, start + step)
                found = self._index.knn(queries[span], width)
                self._fill_from_found(filled[span], gaps[span], found)
        for column in np.flatnonzero(gaps.any(axis=0)).tolist():
            rows, has_column = np.flatnonzero(gaps[:, column]), ~self._mask_fit_X[:, column]
            k = min(self.n_neighbors, int(np.count_nonzero(has_column)))
            donors = self._index.knn(queries[rows], k, mask=has_column)
            filled[rows, column] = self._averages(donors, column)
        return filled

    def _fill_from_found(self, filled: NDArray[Any], gaps: Flags, found: Neighbors) -> None:
        """Fill and clear the gaps for which the rows that were found hold enough donors."""
        k, is_found = self.n_neighbors, found.indices != MISSING
        nearest = np.where(is_found, found.indices, 0)
        for column in np.flatnonzero(gaps.any(axis=0)).tolist():
            rows = np.flatnonzero(gaps[:, column])
            can_give = is_found[rows] & ~self._mask_fit_X[:, column][nearest[rows]]
            ranks = can_give.cumsum(axis=1)
            enough = ranks[:, -1] >= k
            rows, gives = rows[enough], (can_give & (ranks <= k))[enough]
            if len(rows):
                donors = Neighbors(*(each[rows][gives].reshape(-1, k) for each in found))
                filled[rows, column], gaps[rows, column] = self._averages(donors, column), False

    def _averages(self, donors: Neighbors, column: int) -> NDArray[np.float64]:
        is_found, training = donors.indices != MISSING, self._fit_X[:, column]
        weights = _get_weights(np.where(is_found, donors.distances, np.nan), self.weights)
        weights = (
            is_found if weights is None else np.where(is_found & ~np.isnan(weights), weights, 0)
        )
        values = np.where(is_found, training[np.where(is_found, donors.indices, 0)], np.float64(0))
        totals = weights.sum(axis=1)
        averages: NDArray[np.float64] = (values * weights).sum(axis=1) / np.where(totals, totals, 1)
        if not totals.all():
            averages[totals == 0] = training[~self._mask_fit_X[:, column]].mean(dtype=np.float64)
        return averages
