"""Training rows, their labels and the options, kept together for later and in a file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import as_choice, as_k
from knnfast._base.metrics import Params
from knnfast.learn._choose import Choice, choose_k
from knnfast.learn._models import Classifier, Model, Regressor
from knnfast.learn._neighbors import Searching, checked, find_all
from knnfast.learn._predict import predict, table_for
from knnfast.learn._tables.features import Features, as_features
from knnfast.learn._types import Floats, Neighbors

LARGEST_K_TRIED = 25


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A fitted model, made by `fit` or `load`. ``knnfast fit`` writes the same files as `save`.

    Attributes
    ----------
    k : int
    classes : ndarray, or None for a regression

    Examples
    --------
    >>> predictor = Predictor.fit([[0], [1], [5], [6]], ["low", "low", "high", "high"])
    >>> predictor.k, predictor.predict([[2], [4]]).tolist()
    (1, ['low', 'high'])
    """

    data: Features
    targets: NDArray[Any]  # places in `classes`, or quantities
    classes: NDArray[Any] | None
    k: int
    how: Searching
    weights: str = "uniform"
    class_weight: str | None = None
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # stored, but never read here

    @classmethod
    def fit(
        cls,
        data: ArrayLike,
        labels: Any,
        k: int | None = None,
        task: str = "classify",
        *,
        scoring: str | None = None,
        metric: str | None = None,
        p: float | None = None,
        metric_params: Params | None = None,
        scale: str | None = None,
        missing: str = "error",
        weights: str = "uniform",
        class_weight: str | None = None,
    ) -> Self:
        """Keep a copy of ``data`` and of one column of labels or targets.

        Without ``k``, it is the best of 1 to 25 by `choose_k`, whose parameters these are. So that
        they can be stored, ``weights`` and ``class_weight`` must be given by name.
        """
        if np.ndim(labels) != 1:
            raise ValueError(f"labels must be one column, but its shape is {np.shape(labels)}")
        if as_choice(task, "task", ("classify", "regress")) == "classify":
            named = Classifier(labels)
            targets, classes = named.codes[0], named.classes
        else:
            targets, classes = Regressor(labels).answers.copy(), None
        features = as_features(data, with_holes=True)
        if features is None:
            raise TypeError("data is sparse, but a Predictor keeps dense rows; use .toarray()")
        features = replace(features, values=features.values.copy())
        how = Searching(metric, p, metric_params, scale, missing)
        predictor = cls(features, targets, classes, 1, how, weights, class_weight)._checked()
        if k is None:
            choice = predictor.try_each_k(scoring)
            k = choice.best_k if choice else 1
        return replace(predictor, k=as_k(k, len(features), False))

    def _checked(self) -> Self:
        as_choice(self.weights, "weights", ("uniform", "distance"))
        balancing = () if self.classes is None else ("balanced",)
        as_choice(self.class_weight, "class_weight", (None, *balancing))
        as_k(self.k, len(self.data), False)
        self.how.resolved(len(self.data.columns))
        checked(table_for(self.model, self.data, self.how), self.how)
        return self

    @cached_property
    def model(self) -> Model:
        """What turns neighbours into quantities, or into places in ``classes``."""
        return (
            Regressor(self.targets, **self._vote)
            if self.classes is None
            else Classifier(self.targets, **self._vote)
        )

    @property
    def _vote(self) -> dict[str, Any]:
        balancing = {"class_weight": self.class_weight} if self.class_weight else {}
        return {"weights": self.weights, **balancing}

    def try_each_k(self, scoring: str | None = None) -> Choice | None:
        """Score 1 to 25, and this k, by leaving out one row at a time, if there are two."""
        ks = [k for k in sorted({*range(1, LARGEST_K_TRIED + 1), self.k}) if k < len(self.data)]
        task = "regress" if self.classes is None else "classify"
        data: Any = self.data
        options = self.how._asdict() | self._vote
        return (
            choose_k(data, self.targets, ks, task=task, scoring=scoring, **options) if ks else None
        )

    def neighbors(self, queries: ArrayLike) -> Neighbors:
        """The distances and rows of each query's k nearest training rows."""
        return find_all(self.data, queries, self.k, self.how)

    def predict(self, queries: ArrayLike) -> Any:
        """What `classify` or `regress` gives."""
        predicted = predict(self.model, self.data, queries, self.k, self.how)
        return predicted if self.classes is None else self.classes[predicted]

    def probabilities(self, queries: ArrayLike) -> Floats:
        """Each query's shares of the vote, with a column for each of ``classes``."""
        if not isinstance(self.model, Classifier):
            raise ValueError("a regression has no classes, and so no probabilities")
        shares: Floats = self.model.probabilities(self.neighbors(queries))
        return shares

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an ``.npz`` file, which holds no pickle and appears whole or not at all."""
        from knnfast.learn import _stored  # whose zipfile and json are slow to import

        _stored.save(path, vars(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` or ``knnfast fit`` wrote. A damaged file raises ValueError."""
        from knnfast.learn import _stored

        try:
            return cls(**_stored.load(path))._checked()
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            cause = cause.replace("knnfast index", "knnfast model")
            raise ValueError(f"cannot load {os.fspath(path)}: {cause}") from None
