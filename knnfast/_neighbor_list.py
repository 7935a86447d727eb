"""Neighbour lists for atoms in a periodic cell."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import MOST_ROWS, as_array, as_points, as_radii
from knnfast._base.memory import require_memory
from knnfast._base.metrics import resolve_metric
from knnfast._base.threads import check_workers, run_chunks
from knnfast._core.crystal import DIMS_LIMIT, Crystal
from knnfast._engines.protocol import Floats, Rows, Search
from knnfast._engines.tree import TreeEngine
from knnfast._parts import hits
from knnfast._parts.part import Part

PAIRS_WORTH_A_TREE = 2**16  # of an atom and an image
BYTES_AN_IMAGE = 150  # with its tree
SECONDS_A_BOND = 1e-8
BONDS_A_PASS = 2**20
SHORTEST_CUTOFF = 1e-100  # lengths are squared as they are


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

    crystal = Crystal(atoms, vectors, repeats, cutoff)
    _place_images(crystal)
    if len(atoms) * crystal.count < PAIRS_WORTH_A_TREE:
        offsets, images = crystal.near_images(half)
    else:
        offsets, images = _search_images(crystal, half, workers)
    size = len(images)
    require_memory(size * (16 + 12 * dims), f"the {size:,} neighbours", "use a smaller r")
    found = NeighborList(
        i=np.empty(size, np.intp),
        j=images,
        shifts=np.empty((size, dims), np.int32),
        distances=np.empty(size),
        vectors=np.empty((size, dims)),
    )
    if size:
        seconds = SECONDS_A_BOND * (1 + size / len(atoms))
        run_chunks(partial(crystal.write_bonds, offsets, found), len(atoms), workers, seconds)
    if crystal.overshot:
        _keep_within(found, cutoff)
    return found


def _place_images(crystal: Crystal) -> None:
    what = f"the {crystal.count:.3g} images of the atoms within r={crystal.cutoff:g} of the cell"
    advice = "check that r and the cell have the same unit"
    if not crystal.count <= MOST_ROWS:
        raise MemoryError(f"{what} are more than the limit of {MOST_ROWS:,}; {advice}")
    require_memory(int(crystal.count) * BYTES_AN_IMAGE, what, advice)
    crystal.place_images()


def _search_images(crystal: Crystal, half: bool, workers: int | None) -> tuple[Rows, Rows]:
    """Where each atom's hits start, and the images that they are. Only homes have a radius."""
    count, dims = crystal.points.shape
    metric, radii = resolve_metric("euclidean", dims=dims), np.full(count, -1.0)
    radii[crystal.homes] = crystal.radius
    parts = [Part(TreeEngine(crystal.points, metric, workers=workers))]
    search = Search(metric, None, radii, workers=workers, later_rows_only=half)
    found = hits.within(parts, search, count, "rows_alone")
    return np.append(found.offsets[crystal.homes], len(found.indices)), found.indices


def _keep_within(found: NeighborList, cutoff: float) -> None:
    """The search takes in a little more than the cutoff, to allow for the rounding of images."""
    size = 0
    for start in range(0, len(found.i), BONDS_A_PASS):
        kept = start + np.flatnonzero(found.distances[start : start + BONDS_A_PASS] <= cutoff)
        for column in found:
            column[size : size + len(kept)] = column[kept]
        size += len(kept)
    for column in found:
        column.resize((size, *column.shape[1:]), refcheck=False)


def _as_lengths(values: ArrayLike, name: str) -> Floats:
    return as_points(values, name, private=True).astype(np.float64, copy=False)


def _as_cell(cell: ArrayLike, dims: int) -> Floats:
    array = as_array(cell, "cell")
    if array.shape not in ((dims,), (dims, dims)):
        raise ValueError(
            f"cell must have shape {dims, dims}, with a vector in each row, or be the {dims} sides "
            f"of a box, but has shape {array.shape}"
        )
    return _as_lengths(np.diag(array) if array.ndim == 1 else array, "cell")


def _as_periodic(periodic: ArrayLike, dims: int) -> tuple[bool, ...]:
    if isinstance(periodic, bool):
        return (periodic,) * dims
    flags = as_array(periodic, "periodic")
    if flags.shape not in ((), (dims,)) or not set(flags.flat) <= {0, 1}:
        raise ValueError(f"periodic must be True, False or {dims} of those, but is {periodic!r}")
    return tuple(np.full(dims, flags, np.bool_).tolist())


def _as_cutoff(r: float) -> float:
    if not isinstance(r, float | int) and np.ndim(r):
        raise ValueError(f"r must be one number, but has shape {np.shape(r)}")
    cutoff = float(as_radii(float(r) if type(r) is int else r, "r", 1))
    if cutoff == math.inf or 0 < cutoff < SHORTEST_CUTOFF:
        raise ValueError(f"r must be finite, and 0 or at least {SHORTEST_CUTOFF:g}, but is {r}")
    return cutoff
