"""What the records of the metrics with a formula of their own have in common."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points, refuse_first
from knnfast._base.threads import run_chunks
from knnfast._core.base import Metric
from knnfast._core.formulas import ADDED_LIMIT, PATCH_SHAPE, Formula, centre_rows
from knnfast._core.pairwise import Table

NARROW = 8  # a table with fewer columns would leave its vectors mostly empty


def check_addable(points: NDArray[Any], name: str, first_row: int) -> None:
    is_wide = points.dtype.kind == "f" and points.itemsize >= 8
    if is_wide and max(points.max(initial=0), -points.min(initial=0)) > ADDED_LIMIT:
        fault = f"a value beyond this metric's limit of ±{ADDED_LIMIT:g}"
        refuse_first(np.abs(points) > ADDED_LIMIT, name, fault, first_row)


def formula_of(metric: Metric) -> Formula:
    formula = metric.definition.own_formula
    assert formula is not None
    return formula


def seconds_a_pair(formula: Formula, dims: int) -> float:
    if formula.factor is not None:
        return 5e-10 + 2e-11 * dims * (len(formula.factor) + 4)
    if formula.norm.p % 1 > 0:
        return 1e-8 * (dims + 1)
    return 5e-10 + dims * (1.5e-10 if formula.kind == "canberra" else 4e-11)


def fill_by_formula(
    out: NDArray[np.float64], a: Points, b: Points, formula: Formula, workers: int | None
) -> None:
    """The values need not be checked: a bad one raises OverflowError too."""
    if turned := len(b) < min(NARROW, len(a)):
        a, b = b, a
    height, width = PATCH_SHAPE
    patches = -(-len(a) // height) * -(-len(b) // width)
    seconds = seconds_a_pair(formula, a.shape[1]) * (min(len(a), height) + 2) * min(len(b), width)
    run_chunks(partial(formula.fill, a, b, out, turned), patches, workers, seconds)


def centred(points: Points, workers: int | None) -> Points:
    rows = np.empty(points.shape)
    run_chunks(partial(centre_rows, points, rows), len(points), workers, 1e-9 * points.shape[1])
    return rows


def fill_centred(
    cosine: Metric, out: NDArray[np.float64], a: Points, b: Points, _: Metric, workers: int | None
) -> None:
    table = Table(cosine, centred(a, workers), centred(b, workers), out)
    run_chunks(table.fill, table.patches, workers, table.seconds_a_patch)
