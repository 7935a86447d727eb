"""Train on some rows and predict the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast import learn
from knnfast._core.labels import group_alike
from knnfast.cli._model import Dataset, Progress, Settings, Trained, predictor_on, train
from knnfast.learn._folds import Folds, Split
from knnfast.learn._types import Integers

USUAL_FOLDS = 5


@dataclass(frozen=True)
class Plan:
    """The (train, test) rows of each round, and the same in words."""

    splits: Sequence[Split]
    description: str

    @property
    def is_cross_validation(self) -> bool:
        return len(self.splits) > 1

    def steps(self, settings: Settings, with_curve: bool) -> int:
        n_trained = len(self.splits) + self.is_cross_validation
        extra_curve = with_curve and settings.k is not None
        return n_trained * settings.steps_to_train + len(self.splits) + extra_curve


def hold_out(dataset: Dataset, n_first: int) -> Plan:
    rows = np.arange(len(dataset.data))
    if n_first >= len(rows):
        raise ValueError(f"--holdout {n_first} leaves none of the {len(rows)} rows to train on")
    return Plan([(rows[n_first:], rows[:n_first])], f"the first {n_first:,} rows")


def second_file(dataset: Dataset, n_train: int) -> Plan:
    rows = np.arange(len(dataset.data))
    return Plan([(rows[:n_train], rows[n_train:])], "the second file")


def cross_validate(dataset: Dataset, n_folds: int | None, seed: int) -> Plan:
    n_rows = len(dataset.data)
    if n_rows < 2:
        raise ValueError("one row cannot be cross-validated; add rows, or pass --test")
    n_folds = n_folds or min(USUAL_FOLDS, n_rows)
    if not 2 <= n_folds <= n_rows:
        raise ValueError(f"--folds must be from 2 to the {n_rows} rows, not {n_folds}")
    model = learn.Regressor if dataset.classes is None else learn.Classifier
    splits = Folds(model(dataset.targets), n_folds, seed)
    return Plan(splits, f"every row, by {n_folds}-fold cross-validation")


@dataclass(frozen=True)
class Evaluation:
    dataset: Dataset
    plan: Plan
    n_train: int
    trained: Trained  # on all the training rows
    curve: learn.Choice | None  # the error of each k on them
    fold_ks: list[int]
    truth: NDArray[Any]
    predicted: NDArray[Any]
    is_repeat: NDArray[np.bool_]  # whether a training row has the same features and label
    seconds: float  # spent predicting


def evaluate(
    dataset: Dataset, plan: Plan, settings: Settings, with_curve: bool, progress: Progress
) -> Evaluation:
    """Each round chooses its own k, so that no test row has a say in it."""
    fold_ks, tested, predicted, seconds = [], [], [], 0.0
    groups, repeats = _groups_of_equal_rows(dataset), []
    for rows, test in plan.splits:
        trained = train(dataset, rows, settings, progress)
        progress("predicting")
        start = perf_counter()
        predicted.append(trained.predict(dataset.data.take(test)))
        seconds += perf_counter() - start
        fold_ks.append(trained.predictor.k)
        tested.append(test)
        repeats.append(_find_repeats(groups, rows, test))
    if plan.is_cross_validation:
        rows = np.arange(len(dataset.data))
        trained = train(dataset, rows, settings, progress)
    curve = trained.choice
    if with_curve and settings.k is not None:
        progress("trying each k")
        curve = predictor_on(dataset, rows, settings).try_each_k(settings.scoring)
    truth = dataset.targets[np.concatenate(tested)]
    results = truth, np.concatenate(predicted), np.concatenate(repeats)
    return Evaluation(dataset, plan, len(rows), trained, curve, fold_ks, *results, seconds)


def _groups_of_equal_rows(dataset: Dataset) -> Integers | None:
    """A number for each row, which only equal rows share; or None if no two are equal."""
    keys = np.zeros(len(dataset.data), np.uint64)
    for column in (*dataset.data.values.T, dataset.targets):
        keys ^= (column + 0.0).view(np.uint64)  # so that -0.0 has the bytes of 0.0
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(0x9E3779B97F4A7C15)
    ordered = np.sort(keys)  # ten times quicker than grouping rows that all differ
    if not len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
        return None
    suspects = np.flatnonzero(shared.take(shared.searchsorted(keys), mode="clip") == keys)
    rows = np.column_stack([dataset.data.values[suspects], dataset.targets[suspects]]) + 0.0
    firsts, places = group_alike(rows.view(f"V{rows[0].nbytes}").ravel())
    groups = np.arange(len(keys))
    groups[suspects] = suspects[firsts[places]]
    return groups


def _find_repeats(groups: Integers | None, rows: Integers, test: Integers) -> NDArray[np.bool_]:
    if groups is None:
        return np.zeros(len(test), np.bool_)
    is_trained_on = np.zeros(len(groups), np.bool_)
    is_trained_on[groups[rows]] = True
    return is_trained_on[groups[test]]
