"""Cross-validation, in which one search for each fold serves every k."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import MOST_ROWS, as_choice, as_count
from knnfast._base.metrics import Params
from knnfast.learn._folds import Folds, Split
from knnfast.learn._models import Classifier, Model, Regressor
from knnfast.learn._neighbors import Searching, Table, checked, find_in_batches
from knnfast.learn._predict import table_for
from knnfast.learn._types import ClassWeight, Floats, Integers, Weights

Splits = Sequence[Split]
CrossValidation = int | Iterable[tuple[ArrayLike, ArrayLike]] | None


class Choice(NamedTuple):
    """The smallest k of least error, the ks that were tried, and the error of each."""

    best_k: int
    ks: Integers
    errors: Floats


def make_folds(model: Model, cv: CrossValidation, seed: int | None = 0) -> list[Split] | None:
    """Turn the ``cv`` of `choose_k` into (train, test) rows, or None for leaving one out.

    Examples
    --------
    >>> [len(test) for train, test in make_folds(Classifier([0, 0, 0, 1, 1]), 2)]
    [3, 2]
    """
    splits = _splits(model, cv, seed)
    return None if splits is None else list(splits)


def _splits(model: Model, cv: CrossValidation, seed: int | None) -> Splits | None:
    if cv is None:
        return None
    if isinstance(cv, Iterable):
        splits = [_check_split(pair, number, model.n_rows) for number, pair in enumerate(cv)]
        if not splits:
            raise ValueError("cv holds no (train, test) pairs; a generator can be used only once")
        return splits
    return Folds(model, cv, seed)


def _check_split(pair: Any, number: int, n_rows: int) -> Split:
    try:
        train, test = (np.arange(n_rows)[np.asarray(side)] for side in pair)
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"cv[{number}] is not a pair of (train, test) rows: {error}") from None
    if any(side.ndim != 1 or side.size == 0 for side in (train, test)):
        raise ValueError(f"cv[{number}] must list at least one row to train on and one to test")
    return train, test


def _check_k(value: int) -> int:
    if (k := as_count(value, "each of ks")) > MOST_ROWS:
        raise ValueError(f"ks holds {k}, which is more than the rows of data; lower it")
    return k


def _check_ks(ks: Iterable[int]) -> list[int]:
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must list the values of k to try, such as range(1, 21), not {ks!r}")
    if isinstance(ks, range) and ks:  # which may be too long to list
        _check_k(ks[-1])
    listed = [_check_k(k) for k in ks]
    if not listed:
        raise ValueError("ks is empty; list the values of k to try, such as range(1, 21)")
    return listed


def _score(
    model: Model, data: ArrayLike, splits: Splits | None, ks: Integers, scoring: str, how: Searching
) -> Floats:
    """The mean loss of each of the ascending ks."""
    points, k = checked(table_for(model, data, how), how), int(ks[-1])
    fewest = len(points) - 1 if splits is None else min(len(train) for train, _ in splits)
    if k > fewest:
        raise ValueError(f"k is {k}, but a fold has only {fewest} rows to train on; lower k")
    sizes = model.group_sizes(model.answers[:0], scoring)
    totals = np.zeros((len(ks), len(sizes)))
    for trained, known, held_out, truth in _rounds(model, points, splits):
        for batch, found in find_in_batches(known, held_out, k, how, trained.mask):
            totals += trained.losses(found, ks, truth[batch], scoring).reshape(len(ks), -1)
        sizes += model.group_sizes(truth, scoring)
    means = totals[:, sizes > 0] / sizes[sizes > 0]
    # An exact sum, so that the order of the classes cannot break a tie between ks.
    return np.array([math.fsum(by_group) / len(by_group) for by_group in means])


def _rounds(
    model: Model, points: Table, splits: Splits | None
) -> Iterator[tuple[Model, Table, Table | None, NDArray[Any]]]:
    """For each fold: a model, its training points, the held-out points and their right answers."""
    if splits is None:
        yield model, points, None, model.answers
    for train, test in splits or ():
        known, held_out = points.take(train, axis=0), points.take(test, axis=0)
        yield model.subset(train), known, held_out, model.answers[test]


def choose_k(
    data: ArrayLike,
    labels: Any,
    ks: Iterable[int],
    cv: CrossValidation = None,
    task: str = "classify",
    seed: int | None = 0,
    *,
    scoring: str | None = None,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Params | None = None,
    scale: str | None = None,
    missing: str = "error",
    weights: Weights = "uniform",
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight = None,
    ties: str = "first",
    workers: int | None = None,
) -> Choice:
    """Find the k that predicts held-out rows best.

    Parameters
    ----------
    data : array-like of shape (n, d)
    labels : array-like of shape (n,) or (n, columns)
        The labels, or the targets of a regression.
    ks : iterable of int
    cv : None, int, or iterable of (train, test) row numbers
        None leaves out one row at a time. A number makes that many shuffled folds, stratified for
        classes. Medians, scaling and balanced class weights are fitted on each fold's training
        rows, but once, on all rows, when leaving one out.
    task : {"classify", "regress"}
    seed : int
        Seeds the shuffle.
    scoring : {"error", "balanced_error", "squared_error", "absolute_error"}, optional
        For classes, the share of wrong rows, or the mean of each class's share. For a regression,
        the mean squared or absolute error. The default is "error", but "balanced_error" with
        ``class_weight="balanced"``, and "squared_error" for a regression.
    metric, p, metric_params, scale, missing, weights, sample_weight, class_weight, ties, workers
        As for `classify`. Weights act on the predictions, not on how much a held-out row counts.

    Returns
    -------
    Choice
        ``best_k``, ``ks`` and ``errors``, by ``scoring`` over all the held-out rows. With several
        columns of labels, "error" counts a row as wrong if any of them is, and "balanced_error"
        is the mean over the classes of all the columns.

    Examples
    --------
    >>> choose_k([[0], [1], [5], [6]], ["a", "a", "b", "b"], ks=[1, 3])
    Choice(best_k=1, ks=array([1, 3]), errors=array([0., 1.]))
    """
    as_choice(task, "task", ("classify", "regress"))
    ks = _check_ks(ks)
    model: Model
    if task == "classify":
        model = Classifier(
            labels,
            weights=weights,
            sample_weight=sample_weight,
            class_weight=class_weight,
            ties=ties,
            workers=workers,
        )
    elif class_weight is None and ties == "first":
        model = Regressor(labels, weights=weights, sample_weight=sample_weight, workers=workers)
    else:
        raise ValueError("class_weight and ties are for classes; drop them with task='regress'")
    if scoring is None:
        scoring = "balanced_error" if isinstance(class_weight, str) else model.scorings[0]
    as_choice(scoring, f"scoring, with task={task!r},", model.scorings)
    distinct, places = np.unique(np.array(ks, np.intp), return_inverse=True)
    splits = _splits(model, cv, seed)
    how = Searching(metric, p, metric_params, scale, missing, workers)
    errors = _score(model, data, splits, distinct, scoring, how)
    return Choice(int(distinct[errors.argmin()]), distinct[places], errors[places])
