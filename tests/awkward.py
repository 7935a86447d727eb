"""One generator of awkward inputs, for every test that compares with the reference."""

import math
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from knnfast._core import base


def _mixed_scales(rng, shape):
    return rng.normal(size=shape) * 10.0 ** rng.choice([-200, -3, 0, 200], (shape[0], 1))


def _clusters(rng, shape):
    centres = rng.normal(size=(4, shape[1]))
    return centres[rng.integers(0, 4, shape[0])] + 1e-9 * rng.normal(size=shape)


def _outliers(rng, shape):
    return np.where(rng.random(shape) < 0.02, 1e30, rng.random(shape))


def _duplicates(rng, shape):
    return rng.normal(size=(5, shape[1]))[rng.integers(0, 5, shape[0])]


def _beside_reals(make):
    return lambda rng, shape: np.where(
        np.arange(shape[1]) % 3 == 1, rng.random(shape), make(rng, shape)
    )


def _one_hot(rng, shape):
    return np.arange(shape[1]) == rng.integers(shape[1], size=(shape[0], 1))


KINDS = {
    "uniform": lambda rng, shape: rng.random(shape),
    "float32": lambda rng, shape: rng.normal(size=shape).astype("float32"),
    "float16": lambda rng, shape: rng.normal(size=shape).astype("float16"),
    "uint8": lambda rng, shape: rng.integers(1, 256, shape, "uint8"),
    "grid": lambda rng, shape: rng.integers(1, 6, shape),
    "decimal grid": lambda rng, shape: rng.integers(1, 12, shape) / 10,
    "near ties": lambda rng, shape: (
        rng.integers(1, 4, shape) + rng.integers(0, 3, shape) * 2.0**-51
    ),
    "duplicates": _duplicates,
    "rare flags": _beside_reals(lambda rng, shape: rng.random(shape) < 0.05),
    "one-hot": _beside_reals(_one_hot),
    "counts": _beside_reals(lambda rng, shape: rng.poisson(1, shape)),
    "mostly zeros": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.2),
    "zero rows": lambda rng, shape: rng.normal(size=shape) * (rng.random((shape[0], 1)) < 0.7),
    "all equal": lambda rng, shape: np.full(shape, -1.0),
    "sorted": lambda rng, shape: np.sort(rng.random(shape), axis=0),
    "offset": lambda rng, shape: 1.7e9 + rng.random(shape),
    "uneven columns": lambda rng, shape: rng.normal(size=shape) * 1e3 ** (np.arange(shape[1]) % 4),
    "clusters": _clusters,
    "outliers": _outliers,
    "exponential": lambda rng, shape: 2.0 ** rng.integers(-300, 300, shape),
    "huge": lambda rng, shape: 1e200 * rng.normal(size=shape),
    "tiny": lambda rng, shape: 1e-200 * rng.normal(size=shape),
    "edge of underflow": lambda rng, shape: 2.0**-485 * rng.normal(size=shape),
    "subnormal": lambda rng, shape: 5e-324 * rng.integers(1, 1000, shape),
    "mixed scales": _mixed_scales,
}

LP_METRICS = [
    {},
    {},
    {"metric": "sqeuclidean"},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"p": 3},
    {"p": 6},
    {"p": 1.5},
    {"p": 0.5},
    {"p": 40.5},
    {"p": 200},
]


@dataclass
class Case:
    """Points, and the options that define their distances."""

    kind: str
    data: np.ndarray
    queries: np.ndarray | None
    space: dict
    rng: np.random.Generator

    def __repr__(self):
        queries = None if self.queries is None else self.queries.shape
        return f"Case({self.kind!r}, data={self.data.shape}, queries={queries}, {self.space})"


@st.composite
def cases(draw, rows=(1, 2, 17, 40, 130, 300), queries=(None, 1, 9, 70), dims=(1, 2, 3, 5, 17)):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def pick(options):
        return options[rng.integers(len(options))]

    kind, n, m, d = pick(list(KINDS)), pick(rows), pick(queries), pick(dims)
    space = dict(pick([*LP_METRICS, {"metric": "cosine"}, {"metric": "haversine"}]))
    points = KINDS[kind](rng, (n + (m or 0), 2 if space.get("metric") == "haversine" else d))
    if space.get("metric") == "haversine":
        points = points if np.abs(points).max() < 1.5 else np.fmod(points, math.pi / 2)
    elif space.get("metric") != "cosine" and rng.random() < 0.25:
        space["boxsize"] = float(np.abs(points).max()) * rng.choice([0, 0.5, 1], d)
    if m and rng.random() < 0.3:
        points[n:] = points[rng.integers(0, n, m)]
    return Case(kind, points[:n], points[n:] if m else None, space, rng)


@contextmanager
def instruction_set(name):
    before = base.get_target()
    base.set_target(name)
    try:
        yield
    finally:
        base.set_target(before)


def outcome(search):
    """The result as nested lists, or the overflow that was raised in its place."""
    try:
        result = search()
    except OverflowError:
        return OverflowError
    if isinstance(result, tuple):
        return [np.asarray(part).tolist() for part in result]
    return np.asarray(result).tolist()
