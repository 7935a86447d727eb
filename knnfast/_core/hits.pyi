from typing import Literal

import numpy as np
from numpy.typing import NDArray

class HitTable:
    def __init__(
        self,
        cursors: NDArray[np.intp],
        indices: NDArray[np.intp],
        distances: NDArray[np.float64] | None,
    ) -> None: ...

class HitList:
    @property
    def nbytes(self) -> int: ...
    @property
    def overfull(self) -> bool: ...
    def __init__(
        self, order: Literal["by_distance", "by_row", "rows_alone"], most_allowed: int = ...
    ) -> None: ...
    def append(
        self, slot: int, rows: NDArray[np.int32], distances: NDArray[np.float64]
    ) -> None: ...
    def write(self, table: HitTable) -> None: ...
