"""From rows of numbers, times, categories and holes to points."""

import datetime as dt
from collections.abc import Sequence
from typing import Any

from knnfast.reference._learn import fit_column

Rows = Sequence[Sequence[Any]]


def as_number(value: Any) -> float:
    if isinstance(value, dt.datetime):
        return value.replace(tzinfo=value.tzinfo or dt.UTC).timestamp()
    return float(value)


def median(values: list[float]) -> float:
    ordered = sorted(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def corner(place: int, width: int, p: float) -> list[float]:
    """One of ``width`` points, any two of which are 1 apart."""
    vector = [0.0] * width
    if p == 2:  # the same on turned axes, where no coordinate is rounded
        pair = place - place % 2
        vector[pair : pair + 2] = 0.5, -0.5 if place % 2 else 0.5
    else:
        vector[place] = 0.5 ** (1 / p)
    return vector


def code_column(values: Sequence[Any], training: Sequence[Any], p: float) -> list[list[float]]:
    seen = sorted(set(training), key=lambda value: "" if value is None else str(value))
    width = len(seen) + 2 - len(seen) % 2
    return [corner(seen.index(v) if v in seen else len(seen), width, p) for v in values]


def fill_column(values: Sequence[Any], training: Sequence[Any], scale: str | None) -> list[float]:
    known = [as_number(value) for value in training if value is not None]
    if not known:
        return [0.0] * len(values)
    filled, fitted_on = (
        [median(known) if value is None else as_number(value) for value in column]
        for column in (values, training)
    )
    offset, unit = (0.0, 1.0) if scale is None else fit_column(fitted_on, scale)
    return [(value - offset) / unit for value in filled]


def prepare(
    rows: Rows, training: Rows, scale: str | None = None, p: float = 2
) -> list[list[float]]:
    """The points that stand for ``rows``, given the ``training`` rows and the metric's power.

    Strings and booleans are categories, and come first. None is a category of its own, or a number
    that takes the training median.

    Examples
    --------
    >>> training = [[0, "a"], [4, "b"], [8, "b"]]
    >>> prepare([[None, "b"], [2, "new"]], training, "minmax", p=1)
    [[0.0, 0.5, 0.0, 0.0, 0.5], [0.0, 0.0, 0.5, 0.0, 0.25]]
    """
    codes: list[list[list[float]]] = []
    numbers = []
    for values, known in zip(zip(*rows, strict=True), zip(*training, strict=True), strict=True):
        if any(isinstance(value, str | bool) for value in (*known, *values)):
            codes.append(code_column(values, known, p))
        else:
            numbers.append(fill_column(values, known, scale))
    return [
        [x for column in codes for x in column[row]] + [column[row] for column in numbers]
        for row in range(len(rows))
    ]
