from functools import lru_cache

import numpy as np
import pytest

import knnfast
from bench.harness import OURS, Family, close, lineup

FAMILY = Family(
    "Periodic neighbour lists",
    mean=4,
    worst=2,
    method="Pairs, shifts, distances and vectors of atoms in a periodic cell, from raw arrays. "
    "vesin's list is left unsorted, and is not copied out of its buffers. Small cells are "
    "repeated 50 times.",
)
SKEWED = np.array([[1, 0, 0], [0.3, 1, 0], [0.2, -0.25, 1]])
FCC = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2


def liquid(atoms, shape=SKEWED):
    cell = shape * (atoms / 0.1) ** (1 / 3)
    return np.random.default_rng(0).random((atoms, 3)) @ cell, cell


def copper(repeats):
    corners = np.indices((repeats,) * 3).reshape(3, -1).T
    positions = 3.615 * (corners[:, None] + FCC).reshape(-1, 3)
    positions += np.random.default_rng(0).normal(0, 0.05, positions.shape)
    return positions, 3.615 * repeats * np.eye(3)


# The atoms, the cutoff, and whether the list is half.
WORKLOADS = {
    "liquid, 40k atoms, triclinic, r=6": (lambda: liquid(40_000), 6, False),
    "liquid, 40k atoms, triclinic, r=6, half": (lambda: liquid(40_000), 6, True),
    "liquid, 200k atoms, r=3": (lambda: liquid(200_000, np.eye(3)), 3, False),
    "copper, 32k atoms, r=5": (lambda: copper(20), 5, False),
    "copper, 2,048 atoms, r=8": (lambda: copper(8), 8, False),
    "copper, 108 atoms, r=6": (lambda: copper(3), 6, False),
    "copper, 4 atoms, r=10": (lambda: copper(1), 10, False),
}


@lru_cache(maxsize=1)
def crystal(workload):
    return WORKLOADS[workload][0]()


@lineup(WORKLOADS, [OURS, "vesin"])
def test_neighbor_list(race, threads, workload, contender):
    (positions, cell), (r, half) = crystal(workload), WORKLOADS[workload][1:]

    def ours():
        return knnfast.neighbor_list(positions, cell, r, half=half), None

    def by_vesin():
        owner = vesin.NeighborList(cutoff=r, full_list=not half, n_threads=threads)
        return owner.compute(
            points=positions, box=cell, periodic=True, quantities="ijSdD", copy=False
        ), owner

    vesin = None if contender == OURS else pytest.importorskip("vesin")
    search = ours if contender == OURS else by_vesin

    def call():
        for _ in range(50 if len(positions) < 1000 else 1):
            found = search()
        return found

    race(call, answer=lambda found: np.sort(found[0][3]), check=close())
