"""Dealing rows into folds."""

from collections.abc import Sequence
from typing import overload

import numpy as np

from knnfast._base.checks import as_count
from knnfast.learn._models import Classifier, Model
from knnfast.learn._types import Integers

Split = tuple[Integers, Integers]  # the rows to train on, and those to test


class Folds(Sequence[Split]):
    """Shuffled, stratified splits, each made on demand: together they take rows x folds."""

    def __init__(self, model: Model, count: int, seed: int | None) -> None:
        self._count = as_count(count, "cv")
        if not 2 <= self._count <= model.n_rows:
            raise ValueError(f"cv must be from 2 to the {model.n_rows} rows of data, not {count}")
        deck = np.random.default_rng(seed).permutation(model.n_rows)
        if isinstance(model, Classifier):  # dealing class after class spreads each one evenly
            narrow_codes = model.codes.astype(
                np.min_scalar_type(model.codes.max())
            )  # sorts by radix
            deck = deck[np.lexsort(narrow_codes[:, deck])]
        self._fold_of = np.empty(model.n_rows, np.intp)
        self._fold_of[deck] = np.arange(model.n_rows) % self._count

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, place: int) -> Split: ...
    @overload
    def __getitem__(self, place: slice) -> list[Split]: ...
    def __getitem__(self, place: int | slice) -> Split | list[Split]:
        if isinstance(place, slice):
            return [self[fold] for fold in range(self._count)[place]]
        is_tested = self._fold_of == range(self._count)[place]
        return np.flatnonzero(~is_tested), np.flatnonzero(is_tested)
