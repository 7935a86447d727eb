"""Prints a digest of each kind of answer, for comparing one CPU or build with another.

It needs NumPy alone. The instruction set and the screen's tile go to standard error.
"""

import hashlib
import runpy
import sys
from pathlib import Path

import numpy as np

from knnfast._base.simd import instruction_set
from knnfast._engines.codes import best_tile

SHAPES = [(17, 9, 1), (700, 70, 2), (700, 70, 3), (600, 40, 7), (400, 37, 70)]
KINDS = {
    "uniform": lambda whole: whole / 1e4,
    "float32": lambda whole: (whole / 1e4).astype("float32"),
    "float16": lambda whole: (whole / 1e4).astype("float16"),
    "ties": lambda whole: (whole % 3 + 1).astype("uint8"),
    "clusters": lambda whole: whole[:, :1] % 5 + whole / 1e12 + 1,
}


def main() -> None:
    print(f"{instruction_set()}, with the {best_tile()} tile", file=sys.stderr)
    calls = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "hardening" / "calls.py"))
    for name, call in calls["CALLS"].items():
        if name.startswith("cubes"):  # their roots are the platform's pow
            continue
        digest = hashlib.sha256()
        for rows, queries, dims in SHAPES:
            # The stream of RandomState is the same in every release of NumPy.
            whole = np.random.RandomState(0).randint(1, 2 * 10**6, (rows + queries, dims), "int32")
            for kind in KINDS.values():
                answer = call(*np.split(kind(whole), [rows]))
                digest.update(repr(calls["as_lists"](answer)).encode())
        print(digest.hexdigest()[:16], name)


if __name__ == "__main__":
    main()
