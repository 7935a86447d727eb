"""A periodic cell, and the images of its atoms that lie within a cutoff of it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import MOST_ROWS
from knnfast._base.memory import require_memory

Floats = NDArray[np.float64]

# Past this, the directions of a cell's vectors are too alike to count cells along them.
WORST_CONDITION = 1e8
# In cells. It covers the rounding of fractions, which grows with the condition.
FRACTION_SLACK = 1e-6
# As a share of the largest coordinate: many times what rounding can move a wrapped atom or image.
POSITION_SLACK = 2.0**-44
MOST_CELLS_AWAY = 2**29  # so that the shift between any two atoms fits in 32 bits


class Images(NamedTuple):
    """Copies of the atoms, in the order of (atom, shift). They only steer the search."""

    points: Floats
    atoms: NDArray[np.int32]
    shifts: NDArray[np.int32]  # in cells, from the atom's given position
    homes: NDArray[np.intp]  # by atom: its image inside the cell
    radius: float  # within which a home finds every image that is within the cutoff


def images_within(
    positions: Floats, cell: Floats, periodic: NDArray[np.bool_], cutoff: float
) -> Images:
    """Every image that could be within the cutoff of an atom that is wrapped into the cell."""
    vectors, (count, dims) = cell[periodic], positions.shape
    inverse = _inverse(vectors)
    fractions = positions @ inverse
    wraps = np.floor(fractions)
    if not (farthest := np.abs(wraps).max(initial=0)) < MOST_CELLS_AWAY:
        raise ValueError(
            f"an atom is {farthest:.3g} cells away, but the limit is {MOST_CELLS_AWAY:,}"
        )
    fractions -= wraps
    size = np.abs(positions).max(initial=0) + (farthest + 1) * np.abs(vectors).sum() + cutoff
    radius = float(cutoff + POSITION_SLACK * size)

    # A gap within the radius spans at most this many cells along each vector.
    reach = radius * np.linalg.norm(inverse, axis=0)
    reach += FRACTION_SLACK * (1 + reach)
    lowest = np.ceil(fractions.min(axis=0, initial=1) - reach - fractions)
    spans = np.floor(fractions.max(axis=0, initial=0) + reach - fractions) - lowest + 1
    _require_room(float(spans.prod(axis=1).sum()), dims, cutoff)

    copies = spans.prod(axis=1).astype(np.intp)
    atoms = np.arange(count, dtype=np.int32).repeat(copies)
    ranks = np.arange(len(atoms)) - (copies.cumsum() - copies)[atoms]
    steps = np.empty((len(atoms), len(vectors)))
    for axis in reversed(range(len(vectors))):  # the digits of each image's rank among its atom's
        ranks, steps[:, axis] = np.divmod(ranks, spans[:, axis].astype(np.intp)[atoms])
    steps += lowest[atoms]
    homes = np.flatnonzero(~steps.any(axis=1))
    steps -= wraps[atoms]
    shifts = np.zeros((len(atoms), dims), np.int32)
    shifts[:, periodic] = steps
    return Images(positions[atoms] + steps @ vectors, atoms, shifts, homes, radius)


def _inverse(vectors: Floats) -> Floats:
    """The map from positions to fractions of the periodic vectors."""
    if not len(vectors):
        return vectors.T
    lengths = np.linalg.norm(vectors, axis=1)
    if not lengths.all() or not np.linalg.cond(vectors / lengths[:, None]) < WORST_CONDITION:
        raise ValueError(
            "cell is singular: its periodic vectors are zero or linearly dependent; set periodic "
            "to False for an axis that has no vector"
        )
    inverse: Floats = np.linalg.pinv(vectors / lengths[:, None]) / lengths
    return inverse


def _require_room(images: float, dims: int, cutoff: float) -> None:
    what = f"the {images:.3g} images of the atoms within r={cutoff:g} of the cell"
    advice = "check that r and the cell have the same unit"
    if not images <= MOST_ROWS:
        raise MemoryError(f"{what} are more than the limit of {MOST_ROWS:,}; {advice}")
    require_memory(int(images) * (48 + 40 * dims), what, advice)
