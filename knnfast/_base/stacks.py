"""Queries of shape (..., dims), such as a grid of points, as a matrix and back."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import as_array
from knnfast._base.names import Names, matched
from knnfast._results import Neighbors

MOST_AXES = 64  # as in NumPy. A list that holds itself has no end


class Stack(NamedTuple):
    queries: NDArray[Any]  # a matrix, in C order
    radii: Any
    shape: tuple[int, ...]

    def shaped(self, found: Neighbors) -> Neighbors:
        shape = (*self.shape, found.indices.shape[1])
        return Neighbors(found.distances.reshape(shape), found.indices.reshape(shape))


def as_stack(queries: Any, radii: Any, radii_name: str, names: Names | None) -> Stack | None:
    """The flattened queries and radii, or None if the queries have at most two axes."""
    axes, first = 0, queries
    while isinstance(first, list | tuple) and first and axes < MOST_AXES:  # without converting
        axes, first = axes + 1, first[0]
    if axes and not hasattr(first, "ndim"):  # polars and Arrow have only a shape
        axes += len(getattr(first, "shape", ()))
    if (axes := axes + getattr(first, "ndim", 0)) < 3:
        return None
    array = _as_one_array(queries, axes, names)
    shape = array.shape[:-1]
    if np.ndim(radii):
        each = as_array(radii, radii_name)
        if each.shape != shape:
            raise ValueError(
                f"{radii_name} must be one number or of shape {shape}, not {each.shape}"
            )
        radii = each.ravel()
    return Stack(array.reshape(math.prod(shape), array.shape[-1]), radii, shape)


def _as_one_array(values: Any, axes: int, names: Names | None) -> NDArray[Any]:
    """Each table of a list is read alone, as NumPy would drop its column names and its mask."""
    if axes > 2 and isinstance(values, list | tuple):
        return as_array([_as_one_array(each, axes - 1, names) for each in values], "queries")
    return as_array(matched(values, names), "queries")
