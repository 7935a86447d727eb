"""What is known about the training rows, and how it turns neighbours into predictions."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import as_choice
from knnfast._base.threads import check_workers
from knnfast.learn import _vote
from knnfast.learn._inputs import (
    as_labels,
    as_numbers,
    as_sample_weight,
    encode_labels,
)
from knnfast.learn._types import ClassWeight, Floats, Integers, Neighbors, Weights
from knnfast.learn._vote import Ballots


class Votes(NamedTuple):
    """The winning label for each query, and its share of the vote."""

    labels: NDArray[Any]
    shares: Floats


def _nearest_k(neighbors: Neighbors, k: int) -> Neighbors:
    distances, rows = neighbors
    return distances[:, :k], rows[:, :k]


def _call_weights(function: Callable[[Floats], ArrayLike], distances: Floats) -> Floats:
    with np.errstate(divide="ignore"):  # 1 / 0 is how a function marks an exact match
        weights = np.asarray(function(distances.copy()), np.float64)
    if weights.shape != distances.shape:
        raise ValueError(
            f"weights returned shape {weights.shape} for distances of shape {distances.shape}; "
            "return one weight for each distance"
        )
    is_usable = (weights >= 0).all(axis=1) & weights.any(axis=1)
    if not is_usable.all():
        query = np.argmin(is_usable)
        raise ValueError(
            f"weights returned {weights[query]} for the distances {distances[query]}; "
            "weights must be at least 0, and not all 0"
        )
    is_infinite = np.isinf(weights)
    weights = np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
    # A power of two changes no digit, and keeps sums and products of extreme weights in range.
    scaled: Floats = np.ldexp(weights, -np.frexp(weights.max(axis=1, keepdims=True))[1])
    return scaled


class _Model(ABC):
    """The weighing of neighbours, which is the same for classes and for numbers."""

    mask: NDArray[np.bool_] | None
    answers: NDArray[Any]  # what a perfect prediction of each training row would be

    def __init__(
        self, n_rows: int, weights: Weights, sample_weight: ArrayLike | None, workers: int | None
    ) -> None:
        if not callable(weights):
            as_choice(weights, "weights, unless it is a function,", ("uniform", "distance"))
        self.n_rows, self._workers = n_rows, check_workers(workers)
        self._weights = weights
        self._sample_weight = as_sample_weight(sample_weight, n_rows)

    def subset(self, rows: Integers) -> Self:
        """The same model, trained on these rows alone and numbering them from 0."""
        model = copy.copy(self)
        model.n_rows = len(rows)
        if self._sample_weight is not None:
            model._sample_weight = self._sample_weight[rows]
        return model

    @property
    def weighs_by_distance(self) -> bool:
        return self._weights == "distance"

    def _set_row_weights(self, columns: list[Floats | None]) -> None:
        self._row_weights = columns
        is_counted = np.all([weights > 0 for weights in columns if weights is not None], axis=0)
        self.mask = None if is_counted.all() else np.asarray(is_counted)

    def _ballots(self, neighbors: Neighbors) -> list[Ballots]:
        """The weighted neighbours, once for each entry of the row weights."""
        weights = None
        if callable(self._weights):
            weights = _call_weights(self._weights, np.atleast_2d(neighbors[0]))
        ballots = Ballots.from_table(neighbors, self.weighs_by_distance, weights, self._workers)
        return [ballots._replace(row_weights=by_row) for by_row in self._row_weights]

    def losses(
        self, neighbors: Neighbors, ks: Integers, truth: NDArray[Any], scoring: str | None = None
    ) -> Floats:
        """For each of the ascending ks, the total loss against some entries of ``answers``.

        "balanced_error" gives a row for each k, with a total for each of the `group_sizes`.
        """
        if not callable(self._weights):
            return self._losses(self._ballots(neighbors), ks, truth, scoring)
        # A function may weigh a neighbour differently for each k.
        ballots = (self._ballots(_nearest_k(neighbors, k)) for k in ks)
        pairs = zip(ballots, ks[:, None], strict=True)
        return np.concatenate([self._losses(each, k, truth, scoring) for each, k in pairs])

    def group_sizes(self, truth: NDArray[Any], scoring: str) -> Integers:
        """How many of these answers are in each of the groups that count alike in a score."""
        return np.array([len(truth)], np.intp)

    @abstractmethod
    def _losses(
        self, ballots: list[Ballots], ks: Integers, truth: NDArray[Any], scoring: str | None
    ) -> Floats: ...


class Classifier(_Model):
    """The labels of the training rows, and the rules by which neighbours vote.

    The parameters are those of `classify`. The methods take the ``(distances, indices)`` of any
    search among the training rows that fills every slot.

    Attributes
    ----------
    classes : ndarray, or a list of them for several columns of labels
    codes : ndarray of shape (columns, rows)
        The place of each label in ``classes``.
    mask : ndarray of bool, or None
        The rows to search, if some have no weight.

    Examples
    --------
    >>> from knnfast.learn import find_neighbors
    >>> neighbors = find_neighbors([[0], [1], [2], [9]], [[1]], k=4)
    >>> Classifier(["a", "a", "a", "b"]).vote(neighbors)
    Votes(labels=array(['a'], dtype='<U1'), shares=array([0.75]))
    """

    noun = "labels"
    scorings = ("error", "balanced_error")

    def __init__(
        self,
        labels: Any,
        *,
        weights: Weights = "uniform",
        sample_weight: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        ties: str = "first",
        workers: int | None = None,
    ) -> None:
        as_choice(ties, "ties", ("first", "nearest"))
        labels = as_labels(labels)
        super().__init__(len(labels), weights, sample_weight, workers)
        encoded = [encode_labels(column) for column in labels.reshape(len(labels), -1).T]
        self._classes = [classes for classes, _ in encoded]
        self._row_shape = labels.shape[1:]
        self._class_weight = _check_class_weight(class_weight, self._classes)
        self._ties = ties
        self.classes: Any = self._classes if self._row_shape else self._classes[0]
        self._set_codes(np.array([codes for _, codes in encoded]))

    def subset(self, rows: Integers) -> Self:
        """The same model and classes, trained on these rows alone and numbering them from 0."""
        model = super().subset(rows)
        model._set_codes(self.codes[:, rows])
        return model

    def predict(self, neighbors: Neighbors) -> Any:
        """The winning label for each query."""
        return self._decode(self.elect(neighbors), neighbors)

    def elect(self, neighbors: Neighbors) -> list[Integers]:
        """For each column of labels, the place of each query's winner in its classes."""
        return self._elect(self._ballots(neighbors))

    def vote(self, neighbors: Neighbors) -> Votes:
        """The winning label for each query, with its share of the vote."""
        ballots = self._ballots(neighbors)
        winners = self._elect(ballots)
        shares = [
            _vote.share_of(column, codes, winner)
            for column, codes, winner in zip(ballots, self.codes, winners, strict=True)
        ]
        return Votes(self._decode(winners, neighbors), self._arrange(shares, neighbors))

    def probabilities(self, neighbors: Neighbors) -> Any:
        """Each class's share of each vote: a table, or a list of them for several columns."""
        tables = [
            _vote.share_out(*column).reshape(*neighbors[1].shape[:-1], column[-1])
            for column in self._columns(self._ballots(neighbors))
        ]
        return tables if self._row_shape else tables[0]

    def group_sizes(self, truth: NDArray[Any], scoring: str) -> Integers:
        """For "balanced_error", the groups are the classes of one column after another."""
        if scoring == "balanced_error":
            return self._count_classes(truth.T)
        return super().group_sizes(truth, scoring)

    def _count_classes(self, columns: Iterable[Integers]) -> Integers:
        pairs = zip(columns, self._classes, strict=True)
        return np.concatenate([np.bincount(codes, minlength=len(each)) for codes, each in pairs])

    def _losses(
        self, ballots: list[Ballots], ks: Integers, truth: NDArray[Any], scoring: str | None
    ) -> Floats:
        """The number of queries for which any label is wrong, or of mistakes on each class."""
        is_wrong = np.empty((len(ks), *truth.T.shape), np.bool_)
        for place, column in enumerate(self._columns(ballots)):
            is_wrong[:, place] = _vote.elect(*column, self._ties, ks) != truth[:, place]
        if scoring == "balanced_error":
            missed = (map(np.compress, for_one_k, truth.T) for for_one_k in is_wrong)
            return np.array([self._count_classes(columns) for columns in missed], np.float64)
        return np.array([np.count_nonzero(each.any(axis=0)) for each in is_wrong], np.float64)

    def _set_codes(self, codes: Integers) -> None:
        self.codes, self.answers = codes, codes.T
        columns = zip(self._classes, codes, strict=True)
        self._set_row_weights([self._weigh_rows(*column) for column in columns])

    def _weigh_rows(self, classes: NDArray[Any], codes: Integers) -> Floats | None:
        if self._class_weight is None:
            return self._sample_weight
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(self._class_weight, str):
                totals = np.bincount(codes, self._sample_weight, len(classes))
                by_class = 1 / np.where(totals > 0, totals, 1)
            else:
                by_class = np.array([self._class_weight.get(label, 1) for label in classes], float)
            weights: Floats = by_class[codes]
            if self._sample_weight is not None:
                weights *= self._sample_weight
            if not np.isfinite(weights.sum()):
                raise OverflowError("with class_weight, the votes are beyond float64; rescale them")
        return weights

    def _columns(self, ballots: list[Ballots]) -> Iterator[tuple[Ballots, Integers, int]]:
        return zip(ballots, self.codes, map(len, self._classes), strict=True)

    def _elect(self, ballots: list[Ballots]) -> list[Integers]:
        return [_vote.elect(*column, self._ties)[0] for column in self._columns(ballots)]

    def _decode(self, winners: list[Integers], neighbors: Neighbors) -> Any:
        labels = [classes[codes] for classes, codes in zip(self._classes, winners, strict=True)]
        return self._arrange(labels, neighbors)

    def _arrange(self, columns: list[NDArray[Any]], neighbors: Neighbors) -> Any:
        """Shape a result as the labels were given, and as one answer for a 1-D query."""
        result = np.stack(columns, axis=1) if self._row_shape else columns[0]
        return result if neighbors[1].ndim == 2 else result[0]


def _check_class_weight(class_weight: ClassWeight, columns: list[NDArray[Any]]) -> ClassWeight:
    if class_weight is None or not hasattr(class_weight, "keys"):
        as_choice(class_weight, "class_weight, unless it is a mapping,", (None, "balanced"))
        return class_weight
    mapping: dict[Any, Any] = dict(class_weight)  # type: ignore[arg-type]
    known = {label for classes in columns for label in classes}
    for label, weight in mapping.items():
        if label not in known:
            raise ValueError(f"class_weight names {label!r}, which is not among the labels")
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise ValueError(
                f"class_weight gives {label!r} the weight {weight!r}; use a finite number from 0 up"
            )
    return mapping


class Regressor(_Model):
    """The targets of the training rows, and the weights with which neighbours are averaged.

    The parameters are those of `regress`, and ``mask`` is as in `Classifier`.

    Examples
    --------
    >>> from knnfast.learn import find_neighbors
    >>> Regressor([10, 20, 90]).predict(find_neighbors([[0], [1], [9]], [[0]], k=2))
    array([15.])
    """

    noun = "targets"
    scorings = ("squared_error", "absolute_error")

    def __init__(
        self,
        targets: ArrayLike,
        *,
        weights: Weights = "uniform",
        sample_weight: ArrayLike | None = None,
        workers: int | None = None,
    ) -> None:
        self.answers = as_numbers(targets, "targets")
        super().__init__(len(self.answers), weights, sample_weight, workers)
        self._set_row_weights([self._sample_weight])

    def subset(self, rows: Integers) -> Self:
        """The same model, trained on these rows alone and numbering them from 0."""
        model = super().subset(rows)
        model.answers = self.answers[rows]
        model._set_row_weights([model._sample_weight])
        return model

    def predict(self, neighbors: Neighbors) -> Any:
        """The weighted mean of each query's neighbours."""
        [means] = _in_range(_vote.average(self._ballots(neighbors)[0], self.answers), "mean")
        return means if neighbors[1].ndim == 2 else means[0]

    def _losses(
        self, ballots: list[Ballots], ks: Integers, truth: NDArray[Any], scoring: str | None
    ) -> Floats:
        """The sum over the queries of the mean squared, or absolute, error of their columns."""
        is_absolute = scoring == "absolute_error"
        loss = np.abs if is_absolute else np.square
        errors = _vote.average(ballots[0], self.answers, ks)
        with np.errstate(over="ignore", invalid="ignore"):
            errors -= truth
            totals = loss(errors, out=errors).reshape(len(ks), -1).sum(axis=1)
        return _in_range(totals / truth[0].size, "mean error" if is_absolute else "squared error")


def _in_range(values: Floats, name: str) -> Floats:
    if not np.isfinite(values).all():
        raise OverflowError(f"the sum for a {name} is beyond float64; scale the targets down")
    return values


Model = Classifier | Regressor
