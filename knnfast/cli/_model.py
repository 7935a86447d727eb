"""The model options, and the steps from training rows to a predictor."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from knnfast import learn
from knnfast.learn._neighbors import Searching
from knnfast.learn._predict import predict
from knnfast.learn._tables.features import Features
from knnfast.learn._types import Integers

EDITING_K = 3
# The others measure directions, places or patterns, which scaling would spoil, or bring a scale.
SCALED = (
    None,
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "cityblock",
    "chebyshev",
    "minkowski",
    "nan_euclidean",
)

Progress = Callable[[str], None]  # told of each step as it starts


@dataclass(frozen=True)
class Dataset:
    """Labelled rows, with what the report says about where they came from."""

    data: Features
    targets: NDArray[Any]  # places in `classes`, or quantities
    classes: list[str] | None  # None in a regression
    features: list[str]
    label: str
    sources: list[str]
    ignored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # the notes that may tell of a mistake
    n_unlabelled: int = 0


@dataclass(frozen=True)
class Settings:
    k: int | None = None
    how: Searching = field(default=Searching(scale="minmax", missing="median"))
    weights: str = "uniform"
    balanced: bool = False
    scoring: str = "error"
    reduce: str | None = None

    @classmethod
    def from_options(cls, options: Namespace) -> Self:
        if options.regress and (options.balanced or options.reduce):
            raise ValueError("--balanced and --reduce are for classes; drop them with --regress")
        scorings = (learn.Regressor if options.regress else learn.Classifier).scorings
        if options.scoring not in (None, *scorings):
            task = "a regression" if options.regress else "classes"
            raise ValueError(f"--scoring must be {' or '.join(scorings)} for {task}")
        return cls(
            # A condensed set is made for its one nearest neighbour.
            k=options.k or (1 if options.reduce == "condense" else None),
            how=_searching(options),
            weights=options.weights or "uniform",
            balanced=options.balanced,
            scoring=options.scoring or ("balanced_error" if options.balanced else scorings[0]),
            reduce=options.reduce,
        )

    @property
    def steps_to_train(self) -> int:
        return (self.k is None) + (self.reduce is not None)


def _searching(options: Namespace) -> Searching:
    if options.degrees and options.metric != "haversine":
        raise ValueError("--degrees is for --metric haversine")
    params = dict(options.metric_param + [("degrees", True)] * options.degrees)
    how = Searching(options.metric, options.p, params or None)
    parameters = how.definition.parameters
    if unknown := set(params) - set(parameters):
        known = " and ".join(parameters) or "none"
        raise ValueError(f"--metric-param {min(unknown)} is unknown; this metric takes {known}")
    scale = options.scale or ("minmax" if options.metric in SCALED else "none")
    if scale != "none" and options.metric == "haversine":
        raise ValueError("--scale would move latitudes and longitudes; drop it")
    missing = "error" if how.definition.takes_nan else "median"
    return how._replace(scale=None if scale == "none" else scale, missing=missing)


@dataclass(frozen=True)
class Trained:
    settings: Settings
    rows: Integers  # of the dataset; those that are left after any reduction
    predictor: learn.Predictor  # whose `targets` are those of the dataset
    choice: learn.Choice | None

    def predict(self, queries: Any) -> NDArray[Any]:
        """Quantities, or places in the dataset's classes."""
        known = self.predictor
        predicted: NDArray[Any] = predict(known.model, known.data, queries, known.k, known.how)
        return predicted


def predictor_on(dataset: Dataset, rows: Integers, settings: Settings) -> learn.Predictor:
    classes = None if dataset.classes is None else np.array(dataset.classes, object)
    vote = settings.weights, "balanced" if settings.balanced else None
    data, targets = dataset.data.take(rows), dataset.targets[rows]
    return learn.Predictor(data, targets, classes, settings.k or 1, settings.how, *vote)


def train(dataset: Dataset, rows: Integers, settings: Settings, progress: Progress) -> Trained:
    """Choose k and reduce, seeing only ``rows``."""
    predictor, choice = predictor_on(dataset, rows, settings), None
    if settings.k is None:
        progress("choosing k")
        choice = predictor.try_each_k(settings.scoring)
    if settings.reduce:
        progress("reducing")
        rows = rows[_reduce(predictor, settings.reduce)]
        predictor = predictor_on(dataset, rows, settings)
    k = settings.k or min(choice.best_k if choice else 1, len(rows))
    if k > len(rows):
        left = f" left by --reduce {settings.reduce}" if settings.reduce else ""
        raise ValueError(f"-k {k} is more than the {len(rows)} training rows{left}; lower it")
    return Trained(settings, rows, replace(predictor, k=k), choice)


def _reduce(predictor: learn.Predictor, method: str) -> Integers:
    data: Any = predictor.data
    options = predictor.how._asdict()
    if method == "condense":
        return learn.condense(data, predictor.targets, **options)
    if len(data) <= EDITING_K:
        return np.arange(len(data))
    options |= {"weights": predictor.weights, "class_weight": predictor.class_weight}
    return learn.edit(data, predictor.targets, EDITING_K, **options)
