from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.lattice import Images
from knnfast._results import Hits

DIMS_LIMIT: int

class Bonds:
    def __init__(
        self,
        positions: NDArray[np.float64],
        cell: NDArray[np.float64],
        images: Images,
        hits: Hits,
        *,
        first_atom: int,
        half: bool,
    ) -> None: ...
    def count(self, counts: NDArray[np.intp]) -> None: ...
    def write(
        self, columns: tuple[NDArray[Any], ...], places: NDArray[np.intp], start: int, stop: int
    ) -> None: ...
