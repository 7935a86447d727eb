"""Giving codes a prefix on their principal axes. `_core/scan/prefix.h` proves what it discards.

The proof needs only `_longest_stretch`. The rest, with its samples and its BLAS, only steers.
"""

import math

import numpy as np
from numpy.typing import NDArray

from knnfast._base.threads import run_chunks
from knnfast._core.scan import POSITIONS_A_STRIPE, Coded, Codes
from knnfast._engines.costs import scan_seconds_a_query
from knnfast._engines.samples import codes_at, noise, sampled_rows, spread_axes

Matrix = NDArray[np.floating]

LENGTHS = (32, 64, 96, 128, 192)  # of a prefix, in codes. The last code is the length of the rest
LEAST_ROWS = 8192
# A prefix takes at most this share of the axes, and an axis costs as much as a few queries.
AXES_A_CODE = 3
QUERIES_A_CODE = 12
SAMPLED_ROWS_A_CODE = 12
PROBES = 32
# Scoring a whole code by itself costs as much as scoring this many in the tile.
DEARNESS = 8
# Zones leave the tile about this share of the rows.
SHARE_IN_ZONES = 0.3
# The codes of a prefix cover this many standard deviations either way.
DEVIATIONS = 3.6
# Rounding a prefix widens a squared bound by about this, over the highest code.
BLUR = 30


def add_prefix_if_it_pays(
    codes: Codes, rows: int, queries: float, zoned: bool, workers: int | None
) -> None:
    dims = codes.tiled.axes
    lengths = [
        each for each in LENGTHS if each <= min(dims / AXES_A_CODE, queries / QUERIES_A_CODE)
    ]
    if rows < LEAST_ROWS or len(lengths) < 2:
        return
    probes = _sample(codes.tiled, rows - 1, PROBES)
    if not spread_axes(probes, PROBES // 2) < lengths[-1]:
        return
    sample = _sample(codes.tiled, rows, SAMPLED_ROWS_A_CODE * lengths[-1])
    mean = sample.mean(axis=0).round()
    sample -= mean
    axes = principal_axes(sample, lengths[-1] - 1)
    shares = _shares_left(sample, probes - mean, axes, lengths, 1 + BLUR / codes.tiled.top)
    tiled = SHARE_IN_ZONES if zoned else 1
    costs = tiled * np.array(lengths) + DEARNESS * dims * shares
    if costs.min() < 0.7 * tiled * dims:
        add_prefix(codes, rows, sample, mean, axes[: lengths[costs.argmin()] - 1], workers)


def _sample(coded: Coded, rows: int, size: int) -> Matrix:
    return codes_at(coded, sampled_rows(rows, size))


def _orthonormal(vectors: Matrix) -> Matrix:
    """Rows that span the same space, the one with most of the vectors first."""
    wide = vectors.astype(np.float64)
    squares, turn = np.linalg.eigh(wide @ wide.T)
    lengths = np.sqrt(np.maximum(squares[::-1], 1e-12 * squares[-1] + 1e-30))
    rows: Matrix = turn.T[::-1] @ wide / lengths[:, None]
    return rows


def principal_axes(sample: Matrix, count: int) -> Matrix:
    """By subspace iteration (Halko, Martinsson and Tropp, 2011), from rows of a centred sample."""
    axes = sample[sampled_rows(len(sample), count)]
    for _ in range(2):
        axes = _orthonormal(axes @ sample.T @ sample).astype(np.float32)
    return axes


def _shares_left(
    sample: Matrix, probes: Matrix, axes: Matrix, lengths: list[int], blur: float
) -> Matrix:
    """For each length, the share of the sample that seems as near to a probe as its nearest."""
    squares = [np.einsum("ij,ij->i", each, each) for each in (probes, sample)]
    both = squares[0][:, None] + squares[1]
    sums = both - 2 * probes @ sample.T
    sums[sums < 1e-4 * both] = np.inf  # a probe that is in the sample
    nearest = sums.min(axis=1)[:, None]
    projected = probes @ axes.T, sample @ axes.T
    shares = []
    for length in lengths:
        ours, theirs = (
            np.c_[
                each[:, : length - 1],
                np.sqrt(np.abs(square - np.square(each[:, : length - 1]).sum(axis=1))),
            ]
            for each, square in zip(projected, squares, strict=True)
        )
        shares.append(np.mean((both - 2 * ours @ theirs.T <= blur * nearest) & (sums > nearest)))
    return np.array(shares)


def add_prefix(
    codes: Codes, rows: int, sample: Matrix, mean: Matrix, axes: Matrix, workers: int | None
) -> None:
    """``sample`` is of codes less their whole-number ``mean``."""
    top = codes.tiled.top
    # Mixing the axes gives each the same spread, so that none is coded coarsely.
    axes = _orthonormal(noise(len(axes) ** 2).reshape(len(axes), -1)) @ axes
    whole = np.rint(axes * (top // 2 / max(np.abs(axes).max(), 1e-30)))
    scale = 1 / _longest_stretch(whole)
    projected = sample @ (scale * whole.T).astype(np.float32)
    squares = np.einsum("ij,ij->i", projected, projected)
    rests = np.sqrt(np.abs(np.einsum("ij,ij->i", sample, sample) - squares))
    deviation = max(math.sqrt(squares.mean() / len(axes)), float(rests.std()) * 0.8, 1)
    points = np.vstack([np.full_like(mean, top // 2), mean, whole + top // 2]).astype(np.uint8)
    gain = top / (2 * DEVIATIONS * deviation)
    codes.begin_prefix(points, whole @ mean.astype(np.float64), scale, gain, float(rests.mean()))
    a_row = scan_seconds_a_query(len(points) * rows, len(mean), True, math.inf) / rows
    run_chunks(codes.make_prefixes, rows, workers, a_row, POSITIONS_A_STRIPE)
    codes.finish_prefix()


def _longest_stretch(axes: Matrix) -> float:
    """At least 1, and at least the largest singular value of small whole numbers in float64.

    Their Gram matrix G is exact, in whatever order it is added up. With E = G - c I for a whole
    number c, |G| <= c + |E|, and |E|^8 = |E^8| is at most the Frobenius norm of E^8. Squaring m
    rows in float64 misses at most m^2 2^-53 of the result's norm, which the last factor covers.
    """
    gram = axes @ axes.T
    usual = math.ceil(gram.diagonal().mean())
    excess = np.linalg.matrix_power(gram - usual * np.eye(len(gram)), 8)
    return max(math.sqrt(usual + math.sqrt(np.square(excess).sum()) ** (1 / 8)), 1) * (1 + 2**-20)
