"""Names for the types that the learning code passes around."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.intp]
Neighbors: TypeAlias = tuple[Floats, Integers]  # distances and rows, both (queries, k)

Weights: TypeAlias = str | Callable[[Floats], ArrayLike]
ClassWeight: TypeAlias = Literal["balanced"] | Mapping[Any, float] | None
