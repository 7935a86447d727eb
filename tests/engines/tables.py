"""Tables whose columns repeat their values."""

import numpy as np


def _beside_reals(make):
    return lambda rng, rows: np.c_[make(rng, rows), rng.random((rows, 2))]


TABLES = {
    "rare flags": _beside_reals(lambda rng, rows: rng.random((rows, 4)) < 0.05),
    "one-hot": _beside_reals(lambda rng, rows: np.eye(4)[rng.integers(4, size=rows)]),
    "counts and reals": _beside_reals(lambda rng, rows: rng.poisson(2, (rows, 2))),
    "counts": lambda rng, rows: rng.poisson(1, (rows, 4)).astype("float32"),
    "signed zeros": lambda rng, rows: rng.normal(size=(rows, 4)) * (rng.random((rows, 4)) < 0.15),
    "few values": lambda rng, rows: rng.integers(0, 4, (rows, 3)) / 10,
}
