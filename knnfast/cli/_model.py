"""The model options, and the steps from training rows to predictions."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from knnfast import learn
from knnfast._base.metrics import resolve_metric
from knnfast.cli._dataset import Dataset
from knnfast.learn._neighbors import Searching, find_in_batches
from knnfast.learn._types import Floats, Integers, Neighbors

LARGEST_K_TRIED = 25
EDITING_K = 3

Progress = Callable[[str], None]  # told of each step as it starts


@dataclass(frozen=True)
class Settings:
    k: int | None = None
    metric: str | None = None
    p: float | None = None
    scale: str | None = "minmax"
    weights: str = "uniform"
    balanced: bool = False
    reduce: str | None = None

    @classmethod
    def from_options(cls, options: Namespace) -> Self:
        resolve_metric(options.metric, options.p)
        if options.regress and (options.balanced or options.reduce):
            raise ValueError("--balanced and --reduce are for classes; drop them with --regress")
        if options.degrees and options.metric != "haversine":
            raise ValueError("--degrees is for --metric haversine")
        scale = options.scale or ("none" if options.metric in ("cosine", "haversine") else "minmax")
        if scale != "none" and options.metric == "haversine":
            raise ValueError("--scale would move latitudes and longitudes; drop it")
        return cls(
            # A condensed set is made for its one nearest neighbour.
            k=options.k or (1 if options.reduce == "condense" else None),
            metric=options.metric,
            p=options.p,
            scale=None if scale == "none" else scale,
            weights=options.weights,
            balanced=options.balanced,
            reduce=options.reduce,
        )

    @property
    def search(self) -> dict[str, Any]:
        return {"metric": self.metric, "p": self.p, "scale": self.scale}

    @property
    def vote(self) -> dict[str, Any]:
        return {"weights": self.weights, "class_weight": "balanced" if self.balanced else None}

    @property
    def steps_to_train(self) -> int:
        return (self.k is None) + (self.reduce is not None)


@dataclass(frozen=True)
class Trained:
    settings: Settings
    rows: Integers  # of the dataset; those that are left after any reduction
    points: Floats
    model: Any
    k: int
    choice: learn.Choice | None

    def search(self, queries: Floats) -> Iterator[tuple[slice, Neighbors]]:
        """The neighbours of one run of queries after another, so that any k fits in memory."""
        options = self.settings.search
        return find_in_batches(self.points, queries, self.k, Searching(**options))

    def predict(self, queries: Floats) -> NDArray[Any]:
        return np.concatenate([self.model.predict(found) for _, found in self.search(queries)])


def make_model(dataset: Dataset, settings: Settings) -> Any:
    if dataset.classes is None:
        return learn.Regressor(dataset.targets, weights=settings.weights)
    return learn.Classifier(dataset.targets, **settings.vote)


def try_each_k(dataset: Dataset, rows: Integers, settings: Settings) -> learn.Choice | None:
    """Score each k by leaving out one of ``rows`` at a time, if there are two."""
    ks = [k for k in sorted({*range(1, LARGEST_K_TRIED + 1), settings.k or 1}) if k < len(rows)]
    if not ks:
        return None
    task = "regress" if dataset.classes is None else "classify"
    points, targets = dataset.points.take(rows, axis=0), dataset.targets[rows]
    return learn.choose_k(points, targets, ks, task=task, **settings.search, **settings.vote)


def train(dataset: Dataset, rows: Integers, settings: Settings, progress: Progress) -> Trained:
    """Choose k and reduce, seeing only ``rows``."""
    choice = None
    if settings.k is None:
        progress("choosing k")
        choice = try_each_k(dataset, rows, settings)
    if settings.reduce:
        progress("reducing")
        rows = rows[_reduce(dataset.points[rows], dataset.targets[rows], settings)]
    k = settings.k or min(choice.best_k if choice else 1, len(rows))
    if k > len(rows):
        left = f" left by --reduce {settings.reduce}" if settings.reduce else ""
        raise ValueError(f"-k {k} is more than the {len(rows)} training rows{left}; lower it")
    model = make_model(dataset, settings).subset(rows)
    return Trained(settings, rows, dataset.points.take(rows, axis=0), model, k, choice)


def _reduce(points: Floats, labels: Integers, settings: Settings) -> Integers:
    if settings.reduce == "condense":
        return learn.condense(points, labels, **settings.search)
    if len(points) <= EDITING_K:
        return np.arange(len(points))
    return learn.edit(points, labels, EDITING_K, **settings.search, **settings.vote)
