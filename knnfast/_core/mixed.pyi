from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Integers: TypeAlias = NDArray[np.intp]

class MixedTree:
    def __init__(
        self,
        points: _Floats,
        n_common: _Integers,
        members: _Integers,
        offsets: _Integers,
        squares: bool,
        takes_root: bool,
    ) -> None: ...
    def homes(self, queries: _Floats) -> _Integers: ...
    def search(
        self,
        queries: _Floats,
        own_rows: _Integers,
        order: _Integers,
        distances: _Floats,
        rows: _Integers,
        start: int,
        stop: int,
    ) -> int: ...
