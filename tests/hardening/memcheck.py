"""What scripts/memcheck.sh runs under Valgrind: each call on each kind of points, with no oracle.

Valgrind objects when an unwritten value decides a branch or an address, or reaches a system call.
So the answers are written to the null device.
"""

import itertools
import os
import pickle
from contextlib import suppress

import numpy as np

import knnfast
from knnfast._core.base import TARGETS
from tests.awkward import instruction_set
from tests.hardening.calls import CALLS
from tests.hardening.trials import KINDS, SPACES

# Rows, queries and columns. None fills its last vector, and the last is worth the screen.
SHAPES = [(21, 5, 1), (150, 35, 3), (270, 9, 19)]
KS = [1, 2, 17, 70]


def every_call(rng):
    """Each call meets each shape, and the kinds of points take turns."""
    kinds = itertools.cycle(KINDS.values())
    for call, (rows, count, dims) in itertools.product(CALLS.values(), SHAPES):
        points = next(kinds)(rng, (rows + count, dims))
        with suppress(OverflowError):
            yield call(points[:rows], points[rows:])


def nearest_neighbours(rng):
    """The searches with the most shortcuts meet every kind of points at every k."""
    spaces = itertools.cycle(space for space in SPACES if space.get("metric") != "haversine")
    for kind, (rows, count, dims) in itertools.product(KINDS.values(), SHAPES):
        points, space = kind(rng, (rows + count, dims)), next(spaces)
        index = knnfast.Index(points[:rows], algorithm="brute" if dims > 3 else "kd_tree", **space)
        for k in KS:
            mask = rng.random(rows) < 0.7 if rng.random() < 0.3 else None
            with suppress(OverflowError):
                yield index.knn(points[rows:], min(k, rows), mask=mask)


def main():
    with open(os.devnull, "wb", buffering=0) as null:
        for target in TARGETS:
            rng = np.random.default_rng(0)
            with instruction_set(target):
                answers = [*every_call(rng), *nearest_neighbours(rng)]
            null.write(pickle.dumps(answers))
            print(f"{target}: {len(answers)} answers")


if __name__ == "__main__":
    main()
