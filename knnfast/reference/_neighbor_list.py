"""A neighbour list, by trying every shift up to a given number of cells."""

import itertools
import math
from collections.abc import Sequence

from knnfast.reference._distance import PointsLike, add_up, floats

Bond = tuple[int, int, list[int], float, list[float]]


def neighbor_list(
    positions: PointsLike,
    cell: PointsLike,
    r: float,
    periodic: Sequence[bool],
    half: bool = False,
    *,
    cells: int,
) -> list[Bond]:
    """List (i, j, shift, distance, vector) for the images within ``r``, up to ``cells`` away.

    Examples
    --------
    >>> neighbor_list([[0.0]], [[2.0]], 3, [True], cells=5)
    [(0, 0, [-1], 2.0, [-2.0]), (0, 0, [1], 2.0, [2.0])]
    """
    atoms, vectors = [floats(each) for each in positions], [floats(each) for each in cell]
    shifts = list(itertools.product(*(range(-cells, cells + 1) if p else [0] for p in periodic)))
    home = (0,) * len(periodic)
    across = {
        shift: [
            add_up(n * vector[axis] for n, vector in zip(shift, vectors, strict=True))
            for axis in range(len(home))
        ]
        for shift in shifts
    }
    bonds = []
    for (i, start), (j, end) in itertools.product(enumerate(atoms), repeat=2):
        for shift in shifts:
            if (j, shift) == (i, home) or (half and (j, shift) < (i, home)):
                continue
            vector = [b - a + more for a, b, more in zip(start, end, across[shift], strict=True)]
            distance = math.sqrt(add_up(gap * gap for gap in vector))
            if distance <= r:
                bonds.append((i, j, list(shift), distance, vector))
    return bonds
