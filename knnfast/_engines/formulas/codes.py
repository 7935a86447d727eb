"""Fitting and building the codes of _core/formulas/codes.h. Any fit gives the right answer."""

from functools import partial

import numpy as np

from knnfast._base.checks import Points
from knnfast._base.parameters import WEIGHT_LIMIT
from knnfast._base.threads import run_chunks
from knnfast._core.formulas import (
    CODED_DIMS_LIMIT,
    CODED_LENGTH_LIMIT,
    STRIPE_SIZE,
    Codes,
    Formula,
    survey_rows,
)
from knnfast._engines.costs import seconds_to_code

# With less, coding the data takes longer than measuring it all.
ROWS_WORTH_CODES, QUERIES_WORTH_CODES = STRIPE_SIZE, 32
SAMPLED_ROWS = 256
# Codes reach this far beyond the range of nearly all the sample, and clamp what is farther out.
ROOM_FOR_TAILS = 1.25


def sample_for_fitting(points: Points) -> Points:
    """Some rows as float64, with no value so large that arithmetic on them overflows."""
    some = points[:: len(points) // SAMPLED_ROWS + 1].astype(np.float64)
    return np.clip(some, -WEIGHT_LIMIT, WEIGHT_LIMIT, out=some)


def codes_for(
    points: Points, formula: Formula, workers: int | None, queries: float
) -> Codes | None:
    (rows, dims), fit = points.shape, FITS.get(formula.kind)
    is_worthwhile = rows >= ROWS_WORTH_CODES and queries >= QUERIES_WORTH_CODES
    if fit is None or not is_worthwhile or dims > CODED_DIMS_LIMIT:
        return None
    if codes := fit(points, formula, workers):
        stripes = -(-rows // STRIPE_SIZE)
        run_chunks(codes.encode, stripes, workers, seconds_to_code(STRIPE_SIZE, dims))
    return codes


def _for_products(points: Points, formula: Formula, workers: int | None) -> Codes | None:
    centre = sample_for_fitting(points).mean(axis=0)
    reach, low, high = spreads = np.empty((3, len(points)))
    work = partial(survey_rows, points, centre, spreads)
    run_chunks(work, len(points), workers, seconds_to_code(1, points.shape[1]) / 2)
    if not reach.max() < CODED_LENGTH_LIMIT:
        return None
    order, starts = (
        _roughly_falling(reach, np.maximum(high, -low)),
        np.arange(0, len(points), STRIPE_SIZE),
    )
    stripes = np.zeros((len(starts), 4))
    stripes[::-1, 0] = np.maximum.accumulate(np.maximum.reduceat(reach[order], starts)[::-1])
    stripes[:, 1] = np.minimum.reduceat(low[order], starts)
    stripes[:, 2] = np.maximum.reduceat(high[order], starts)
    return Codes(formula, points, centre, order=order, stripes=stripes)


def _roughly_falling(lengths: Points, largest: Points) -> Points:
    """By an eighth of an octave of length, and then by the largest value, which sets the step."""
    coarse = lengths.view(np.int64) >> 49
    peaks = (largest.view(np.int64) >> 48) - 2 * coarse  # sixteenths of an octave, up to 1
    keys = np.minimum(coarse.max() - coarse, 2**10 - 1) << 6 | np.clip(1 - peaks, 0, 2**6 - 1)
    return np.argsort(keys.astype(np.uint16), kind="stable")


def _for_missing(points: Points, formula: Formula, workers: int | None) -> Codes:
    ranked = np.sort(sample_for_fitting(points), axis=0)  # NaN goes last
    known, axes = (ranked == ranked).sum(axis=0), np.arange(points.shape[1])
    outliers = known // 100
    low, high = np.nan_to_num([ranked[outliers, axes], ranked[known - 1 - outliers, axes]])
    half_width = max(ROOM_FOR_TAILS * (high - low).max() / 2, 1 / WEIGHT_LIMIT)
    return Codes(formula, points, (low + high) / 2, half_width)


FITS = {"inner_product": _for_products, "nan_euclidean": _for_missing}
