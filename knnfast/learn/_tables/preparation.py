"""The step from features to points, which is fitted on the training rows alone."""

import math
from typing import NamedTuple, Self

import numpy as np

from knnfast.learn._scaling import Scaling
from knnfast.learn._tables.features import Features
from knnfast.learn._types import Floats

MISSING_RULES = ("error", "median")
FILL_ADVICE = 'fill it in, or pass missing="median"'


class Preparation(NamedTuple):
    """Makes points of the category codes, followed by the filled and scaled numbers."""

    coded: list[int]  # the places of the columns of categories
    measured: list[int]  # and those of the others
    known: Floats  # the training rows' numbers, before they are filled
    scaling: Scaling | None
    missing: str  # or "keep", for a metric that takes NaN

    @classmethod
    def fit(cls, data: Features, scale: str | None, missing: str) -> Self:
        is_coded = np.array([each.kind == "category" for each in data.columns])
        coded, measured = np.flatnonzero(is_coded).tolist(), np.flatnonzero(~is_coded).tolist()
        known = data.values.take(measured, axis=1) if coded else data.values
        unscaled = cls(coded, measured, known, None, missing)
        if scale is None or not measured:
            return unscaled
        return unscaled._replace(scaling=Scaling.fit(unscaled._filled(known), scale))

    def apply(self, features: Features, name: str) -> Floats:
        given = features.values.take(self.measured, axis=1) if self.coded else features.values
        numbers = self._filled(given)
        if numbers is not given and self.missing == "error" and np.isnan(given).any():
            row, place = np.argwhere(np.isnan(given))[0]
            where = f"row {row}, {features.title(self.measured[place])}"
            raise ValueError(f"{name} has a missing value (NaN) in {where}; {FILL_ADVICE}")
        points = numbers if self.scaling is None else self.scaling.apply(numbers, name)
        if numbers is not given and self.missing == "keep":
            points[np.isnan(given)] = np.nan
        return np.hstack([features.values.take(self.coded, 1), points]) if self.coded else points

    def _filled(self, numbers: Floats) -> Floats:
        """The same array if there is nothing to fill. A column with no known number becomes 0."""
        is_hole = np.isnan(numbers)
        if len(self.known):
            for place in np.flatnonzero(np.isnan(self.known[0])):
                is_hole[:, place] |= np.isnan(self.known[:, place]).all()
        if not is_hole.any():
            return numbers
        filled = numbers.copy()
        for place in np.flatnonzero(is_hole.any(axis=0)):
            filled[is_hole[:, place], place] = _median(self.known[:, place])
        return filled


def _median(values: Floats) -> float:
    values = values[~np.isnan(values)]
    if not len(values):
        return 0.0
    middle = [(len(values) - 1) // 2, len(values) // 2]
    low, high = np.partition(values, middle)[middle].tolist()
    return float((low + high) / 2 if math.isfinite(low + high) else low / 2 + high / 2)
