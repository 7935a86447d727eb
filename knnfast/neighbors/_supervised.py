"""The classifiers and regressors, which predict through the one vote of `knnfast.learn`."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import neighbors

from knnfast.learn import _vote
from knnfast.learn._types import Floats, Integers
from knnfast.learn._vote import Ballots
from knnfast.neighbors._conventions import split_by_query
from knnfast.neighbors._parent import IndexedFit
from knnfast.neighbors._search import KSearch, RadiusSearch

UNIFORM = (None, "uniform")


class _KVoters(KSearch):
    def _ballots(self, X: Any) -> Ballots:
        distances, rows = self.kneighbors(X)
        if self.metric == "nan_euclidean" and self.weights not in UNIFORM:
            distances = _unknown_as_infinite(distances)
        weights = None
        if callable(self.weights):
            weights = np.broadcast_to(np.asarray(self.weights(distances), np.float64), rows.shape)
        by_distance = self.weights == "distance"
        return Ballots.from_table((distances, rows), by_distance, weights, self._workers())


def _unknown_as_infinite(distances: Floats) -> Floats:
    """A neighbour with no column in common with the query then has no weight."""
    if (is_unknown := np.isnan(distances)).all(axis=1).any():
        row = is_unknown.all(axis=1).argmax()
        raise ValueError(f"row {row} of X has no column in common with any training row")
    return np.where(is_unknown, np.inf, distances)


class _RadiusVoters(RadiusSearch):
    def _ballots(self, X: Any) -> tuple[Ballots, NDArray[np.bool_]]:
        """The ballots of the queries that have a neighbour of any weight, and which those are."""
        offsets, rows, distances = self._flat_neighbors(X, measured=self.weights not in UNIFORM)
        weights = None
        if callable(self.weights):
            given = self.weights(split_by_query(distances, offsets))
            weights = np.concatenate(list(given)).astype(np.float64)
            if weights.shape != rows.shape:
                raise ValueError("weights must return one weight for each distance")
            counted = np.flatnonzero(weights)
            offsets, rows, weights = counted.searchsorted(offsets), rows[counted], weights[counted]
        is_inlier = offsets[1:] > offsets[:-1]
        offsets = np.concatenate([offsets[:1], offsets[1:][is_inlier]])
        inverted = distances if self.weights == "distance" else None
        return Ballots(offsets, rows, inverted, weights, None, self._workers()), is_inlier


class _Outputs(IndexedFit):
    """One or several columns of labels or targets."""

    def _label_columns(self) -> Iterator[tuple[NDArray[Any], Integers]]:
        """Each column's classes, and the place of each training row among them."""
        codes = self._training_targets().astype(np.intp, copy=False)
        if self.outputs_2d_:
            yield from zip(self.classes_, codes.T, strict=True)
        else:
            yield self.classes_, codes

    def _winners(self, ballots: Ballots) -> NDArray[Any]:
        columns = [
            classes[_vote.elect(ballots, codes, len(classes))[0]]
            for classes, codes in self._label_columns()
        ]
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def _shares(self, ballots: Ballots) -> list[Floats]:
        return [
            _vote.share_out(ballots, codes, len(classes))
            for classes, codes in self._label_columns()
        ]

    def _means(self, ballots: Ballots) -> NDArray[Any]:
        targets = self._training_targets()
        is_single = targets.dtype == np.float32
        floats = targets if is_single else np.asarray(targets, np.float64)
        means: Floats = _vote.average(ballots, floats)[0]
        return means.astype(np.float32) if is_single and self.weights in UNIFORM else means


class KNeighborsClassifier(_KVoters, _Outputs, neighbors.KNeighborsClassifier):
    """`sklearn.neighbors.KNeighborsClassifier`, searching and voting with knnfast.

    Examples
    --------
    >>> model = KNeighborsClassifier(n_neighbors=3).fit([[0], [1], [5], [6]], [0, 0, 1, 1])
    >>> model.predict([[2], [4]])
    array([0, 1])
    """

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each query's label; with None, each training row's from the other rows."""
        return self._winners(self._decisive_ballots(X))

    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of each vote: a table, or a list of them for several outputs."""
        tables = self._shares(self._decisive_ballots(X))
        return tables if self.outputs_2d_ else tables[0]

    def _decisive_ballots(self, X: Any) -> Ballots:
        ballots = self._ballots(X)
        if ballots.weights is None:
            return ballots
        has_weight = ballots.weights.reshape(ballots.n_queries, -1).any(axis=1)
        if not has_weight.all():
            raise ValueError(
                f"All neighbors of some sample is getting zero weights: see row "
                f"{np.argmin(has_weight)} of X, and make `weights` return at least one above zero"
            )
        return ballots


class KNeighborsRegressor(_KVoters, _Outputs, neighbors.KNeighborsRegressor):
    """`sklearn.neighbors.KNeighborsRegressor`, searching and averaging with knnfast.

    Examples
    --------
    >>> KNeighborsRegressor(n_neighbors=2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0]])
    array([15.])
    """

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each query's targets; with None, each training row's from the other rows."""
        return self._means(self._ballots(X))


class RadiusNeighborsClassifier(_RadiusVoters, _Outputs, neighbors.RadiusNeighborsClassifier):
    """`sklearn.neighbors.RadiusNeighborsClassifier`, searching and voting with knnfast.

    Examples
    --------
    >>> model = RadiusNeighborsClassifier(radius=2, outlier_label=-1).fit([[0], [5]], [0, 1])
    >>> model.predict([[4], [50]])
    array([ 1, -1])
    """

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each query's label, which is ``outlier_label`` if it has no neighbour."""
        ballots, is_inlier = self._checked_ballots(X)
        winners = self._winners(ballots)
        if is_inlier.all():
            return winners
        return _spread(winners, is_inlier, np.reshape(self.outlier_label_, winners.shape[1:]))

    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of each vote: a table, or a list of them for several outputs."""
        ballots, is_inlier = self._checked_ballots(X)
        tables = self._shares(ballots)
        if not is_inlier.all():
            for number, (classes, _) in enumerate(self._label_columns()):
                is_outlier_label = classes == self.outlier_label_[number]
                tables[number] = _spread(tables[number], is_inlier, is_outlier_label)
        return tables if self.outputs_2d_ else tables[0]

    def _checked_ballots(self, X: Any) -> tuple[Ballots, NDArray[np.bool_]]:
        ballots, is_inlier = self._ballots(X)
        if is_inlier.all():
            return ballots, is_inlier
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(~is_inlier)!r}; "
                "raise radius, or set outlier_label"
            )
        for label, (classes, _) in zip(self.outlier_label_, self._label_columns(), strict=True):
            if label not in classes:
                warnings.warn(
                    f"Outlier label {label} is not in training classes, so every probability "
                    "of a query without neighbours is 0",
                    stacklevel=3,
                )
        return ballots, is_inlier


class RadiusNeighborsRegressor(_RadiusVoters, _Outputs, neighbors.RadiusNeighborsRegressor):
    """`sklearn.neighbors.RadiusNeighborsRegressor`, searching and averaging with knnfast.

    Examples
    --------
    >>> RadiusNeighborsRegressor(radius=2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0]])
    array([15.])
    """

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each query's targets, which are NaN, with a warning, if it has no neighbour."""
        ballots, is_inlier = self._ballots(X)
        if not is_inlier.all():
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.",
                stacklevel=2,
            )
        return _spread(self._means(ballots), is_inlier, np.nan)


def _spread(answers: NDArray[Any], is_inlier: NDArray[np.bool_], filler: Any) -> NDArray[Any]:
    """Put the inliers' answers in their places among all the queries."""
    result = np.full((len(is_inlier), *answers.shape[1:]), filler, answers.dtype)
    result[is_inlier] = answers
    return result
