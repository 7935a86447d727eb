"""Queries of shape (..., dims), such as a grid of points, as a matrix and back."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import as_array
from knnfast._results import Neighbors


class Stack(NamedTuple):
    queries: NDArray[Any]  # a matrix, in C order
    radii: Any
    shape: tuple[int, ...]

    def shaped(self, found: Neighbors) -> Neighbors:
        shape = (*self.shape, found.indices.shape[1])
        return Neighbors(found.distances.reshape(shape), found.indices.reshape(shape))


def as_stack(queries: Any, radii: Any, radii_name: str) -> Stack | None:
    """The flattened queries and radii, or None if the queries have at most two axes."""
    axes, first = 0, queries
    while isinstance(first, list | tuple) and first and axes < 3:  # spares converting a list twice
        axes, first = axes + 1, first[0]
    if axes + getattr(first, "ndim", 0) < 3:
        return None
    array = as_array(queries, "queries")
    shape = array.shape[:-1]
    if np.ndim(radii):
        each = as_array(radii, radii_name)
        if each.shape != shape:
            raise ValueError(
                f"{radii_name} must be one number or of shape {shape}, not {each.shape}"
            )
        radii = each.ravel()
    return Stack(array.reshape(math.prod(shape), array.shape[-1]), radii, shape)
