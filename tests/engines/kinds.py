"""The awkward kinds of points, and more that are hard to code in 8 bits."""

import numpy as np

from tests import awkward


def clusters(rng, shape, count=7, spread=1e-3):
    centres = rng.normal(size=(count, shape[1]))
    return centres[rng.integers(0, count, shape[0])] + spread * rng.normal(size=shape)


def low_rank(rng, shape, filled=6):
    near = rng.normal(size=(shape[0], filled)) @ rng.normal(size=(filled, shape[1]))
    return near + 0.05 * rng.normal(size=shape)


def one_wide_column(width):
    return lambda rng, shape: rng.normal(size=shape) * np.where(np.arange(shape[1]), 1, width)


def _between_codes(rng, shape):
    """The sample sees whole numbers, and a few rows lie where rounding is at its worst."""
    nudges = rng.choice([-0.5, 0.5, 0.4999999], shape) * (rng.random((shape[0], 1)) < 0.003)
    return rng.integers(1, 4, shape) + nudges


def _rare_outliers(rng, shape):
    """Too few for the sample to see, so they are clamped, some near one another."""
    return rng.normal(size=shape) + rng.choice([0, 9, 1e8], (shape[0], 1), p=[0.98, 0.01, 0.01])


def _constant_rows(rng, shape):
    return np.where(rng.random((shape[0], 1)) < 0.5, rng.integers(1, 4, (shape[0], 1)), 1.5) * (
        np.ones(shape)
    )


def _alike_at_first(rng, shape):
    return np.where(np.arange(shape[0])[:, None] < 600, 3.0, rng.normal(size=shape))


KINDS = awkward.KINDS | {
    "low rank": low_rank,
    "sparse binary": lambda rng, shape: (rng.random(shape) < 0.05).astype("float32"),
    "tight clusters": clusters,
    "loose clusters": lambda rng, shape: clusters(rng, shape, 3, 0.2),
    "sorted clusters": lambda rng, shape: np.sort(clusters(rng, shape, 40), axis=0),
    "clusters far out": lambda rng, shape: 1e9 + clusters(rng, shape),
    "huge clusters": lambda rng, shape: 1e153 * clusters(rng, shape),
    "a wide column": one_wide_column(8),
    "a dominant column": one_wide_column(1e3),
    "wide column, outliers": lambda rng, shape: (
        one_wide_column(8)(rng, shape) + _rare_outliers(rng, shape)
    ),
    "between codes": _between_codes,
    "rare outliers": _rare_outliers,
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "mixed row scales": lambda rng, shape: (
        rng.normal(size=shape) * rng.lognormal(size=(shape[0], 1))
    ),
    "constant rows": _constant_rows,
    "alike at first": _alike_at_first,
    "extreme bytes": lambda rng, shape: rng.choice(np.array([1, 255], "uint8"), shape),
    "float32, offset": lambda rng, shape: (1000 + rng.random(shape)).astype("float32"),
    "float32, near ties": lambda rng, shape: (
        rng.integers(1, 3, shape) + 2.0**-22 * rng.integers(0, 3, shape)
    ).astype("float32"),
    "float32, any scale": lambda rng, shape: (
        rng.normal(size=shape) * rng.choice([1e-41, 1e-22, 1e-12, 1e18, 1e37])
    ).astype("float32"),
    "float32, mixed scales": lambda rng, shape: (
        rng.normal(size=shape) * 10.0 ** rng.choice([-30, -22, 0, 19], (shape[0], 1))
    ).astype("float32"),
    "float64's limits": lambda rng, shape: 1.7e308 * rng.choice([-1, 1e-3, 0.5, 1], shape),
}
