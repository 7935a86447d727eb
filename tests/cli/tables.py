"""Small tables of text cells, and ways to write them down."""

import datetime as dt

import numpy as np

HEADER = ["miles", "play time", "ice", "kind"]


def pets(labels=("big dog", "cat", "猫"), n_rows=30, seed=0):
    """Rows with whole, fractional and negative numbers, whose label goes by the second."""
    random = np.random.default_rng(seed)
    codes = np.arange(n_rows) % len(labels)
    return [
        [
            str(random.integers(900, 60_000)),
            f"{2 * code + 3 * random.random():.4f}",
            f"{random.normal():.2f}",
            labels[code],
        ]
        for code in codes
    ]


def arrays(rows):
    return np.array([row[:-1] for row in rows], float), np.array([row[-1] for row in rows])


def join(rows, separator=",", end="\n", cell=str):
    return "".join(separator.join(map(cell, row)) + end for row in rows)


MIXED_HEADER = ["size", "city", "born", "tame", "kind"]


def mixed(n_rows=40, seed=0):
    """Rows of a number, a category, a date, a boolean and a label. None is a hole."""
    random = np.random.default_rng(seed)
    return [
        [
            None if n % 7 == 3 else round(n % 2 + random.normal(), 3),
            [None, "Oslo", "New York", "Lima"][random.integers(4)],
            dt.date(2020, 1, 1) + dt.timedelta(int(random.integers(900))),
            bool(random.integers(2)),
            ["cat", "big dog"][n % 2],
        ]
        for n in range(n_rows)
    ]


def typed(cell):
    return "" if cell is None else str(cell)
