"""Neighbour lists for atoms in a periodic cell."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import as_array, as_points, as_radii
from knnfast._base.lattice import Floats, images_within
from knnfast._base.memory import require_memory
from knnfast._base.metrics import resolve_metric
from knnfast._base.threads import check_workers, run_chunks
from knnfast._core.bonds import DIMS_LIMIT, Bonds
from knnfast._engines.choose import build_engine
from knnfast._engines.protocol import Counts, Search
from knnfast._parts import hits
from knnfast._parts.part import Part

HITS_A_BLOCK = 2**22
SECONDS_A_BOND = 1e-8
# Lengths are squared as they are, so they keep this far from the ends of float64's range.
LARGEST_LENGTH = 1e100


class NeighborList(NamedTuple):
    """Pairs of an atom ``i`` and an image of an atom ``j``, sorted by (i, j, shift).

    Each of ``vectors`` is ``positions[j] - positions[i] + shift @ cell``.
    """

    i: NDArray[np.intp]
    j: NDArray[np.intp]
    shifts: NDArray[np.int32]
    distances: NDArray[np.float64]
    vectors: NDArray[np.float64]


def neighbor_list(
    positions: ArrayLike,
    cell: ArrayLike,
    r: float,
    periodic: ArrayLike = True,
    half: bool = False,
    workers: int | None = None,
) -> NeighborList:
    """List every image of every atom that is at most ``r`` from each atom, its own images too.

    Parameters
    ----------
    positions : array_like, shape (n, dims)
        Cartesian coordinates in up to 3 dimensions. They may lie outside the cell.
    cell : array_like, shape (dims, dims) or (dims,)
        The cell's vectors as rows, or the sides of a box. Only periodic axes need a vector.
    r : float
        The cutoff, which may be larger than the cell.
    periodic : bool or array_like of bool
        Whether the atoms repeat along each of the cell's vectors.
    half : bool
        List each pair once: with ``i < j``, or if they are equal, with the shift whose first entry
        other than 0 is positive.
    workers : int, optional
        The most threads to use, as in `Index`.

    Returns
    -------
    NeighborList

    Examples
    --------
    >>> found = neighbor_list([[0.0], [1.0]], [3.0], r=2)
    >>> found.i.tolist(), found.j.tolist(), found.shifts.tolist(), found.distances.tolist()
    ([0, 0, 1, 1], [1, 1, 0, 0], [[-1], [0], [0], [1]], [2.0, 1.0, 1.0, 2.0])
    """
    atoms = _as_lengths(positions, "positions")
    if (dims := atoms.shape[1]) > DIMS_LIMIT:
        raise ValueError(f"positions has {dims} columns, but the limit is {DIMS_LIMIT}")
    vectors, repeats, cutoff = _as_cell(cell, dims), _as_periodic(periodic, dims), _as_cutoff(r)
    if not isinstance(half, bool | np.bool_):
        raise TypeError(f"half must be True or False, but is {half!r}")
    workers = check_workers(workers)

    images = images_within(atoms, vectors, repeats, cutoff)
    metric = resolve_metric("euclidean", dims=dims)
    parts = [Part(build_engine(images.points, metric, workers=workers, queries=len(atoms)))]
    homes = images.points[images.homes]
    search = Search(metric, homes, images.radius, workers=workers)
    counts = hits.count(parts, search, len(atoms))
    found, size = _room_for(int(counts.sum()) - len(atoms), dims, half), 0
    for block in _blocks(counts):
        some = search._replace(queries=homes[block])
        near = hits.within(parts, some, len(counts[block]), "rows_alone")
        bonds = Bonds(atoms, vectors, images, near, first_atom=block.start, half=half)
        size = _append(found, size, bonds, counts[block], cutoff, workers)
    for column in found:
        column.resize((size, *column.shape[1:]), refcheck=False)
    return found


def _room_for(most: int, dims: int, half: bool) -> NeighborList:
    """Pages that a half list never writes cost nothing."""
    size = most * (24 + 12 * dims) // (2 if half else 1)
    require_memory(size, f"the {most:,} neighbours", "use a smaller r")
    return NeighborList(
        i=np.empty(most, np.intp),
        j=np.empty(most, np.intp),
        shifts=np.empty((most, dims), np.int32),
        distances=np.empty(most),
        vectors=np.empty((most, dims)),
    )


def _blocks(counts: Counts) -> Iterator[slice]:
    """Runs of atoms with about HITS_A_BLOCK hits."""
    numbers = counts.cumsum() // HITS_A_BLOCK
    starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
    return (slice(*ends) for ends in pairwise([*starts, len(counts)]))


def _append(
    found: NeighborList, size: int, bonds: Bonds, counts: Counts, cutoff: float, workers: int | None
) -> int:
    """Write the bonds after the first ``size``, and return how many there are then."""
    bonds.count(counts)
    ends = size + counts.cumsum()
    stop = int(ends[-1])
    seconds = SECONDS_A_BOND * (1 + (stop - size) / len(counts))
    run_chunks(partial(bonds.write, found, ends - counts), len(counts), workers, seconds)
    if found.distances[size:stop].max(initial=0) <= cutoff:
        return stop
    # The search took in a little more than the cutoff, to allow for the rounding of images.
    kept = size + np.flatnonzero(found.distances[size:stop] <= cutoff)
    for column in found:
        column[size : size + len(kept)] = column[kept]
    return size + len(kept)


def _as_lengths(values: ArrayLike, name: str) -> Floats:
    lengths = as_points(values, name, private=True).astype(np.float64, copy=False)
    if (largest := np.abs(lengths).max(initial=0)) > LARGEST_LENGTH:
        raise ValueError(f"{name} has {largest:g}, but the limit is {LARGEST_LENGTH:g}; rescale it")
    return lengths


def _as_cell(cell: ArrayLike, dims: int) -> Floats:
    array = as_array(cell, "cell")
    if array.shape not in ((dims,), (dims, dims)):
        raise ValueError(
            f"cell must have shape {dims, dims}, with a vector in each row, or be the {dims} sides "
            f"of a box, but has shape {array.shape}"
        )
    return _as_lengths(np.diag(array) if array.ndim == 1 else array, "cell")


def _as_periodic(periodic: ArrayLike, dims: int) -> NDArray[np.bool_]:
    flags = as_array(periodic, "periodic")
    if flags.shape not in ((), (dims,)) or not ((flags == 0) | (flags == 1)).all():
        raise ValueError(f"periodic must be True, False or {dims} of those, but is {periodic!r}")
    return np.full(dims, flags, np.bool_)


def _as_cutoff(r: float) -> float:
    if np.ndim(r):
        raise ValueError(f"r must be one number, but has shape {np.shape(r)}")
    cutoff = float(as_radii(r, "r", 1))
    if cutoff == math.inf or 0 < cutoff < 1 / LARGEST_LENGTH:
        raise ValueError(f"r must be finite, and 0 or at least {1 / LARGEST_LENGTH:g}, but is {r}")
    return cutoff
