from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Pairs: TypeAlias = tuple[NDArray[np.int64], NDArray[np.int32]]

class Lines:
    def __init__(self, array: NDArray[Any], largest: bool) -> None: ...
    def select(
        self, k: int, values: NDArray[Any], indices: NDArray[np.intp], start: int, stop: int
    ) -> None: ...
    def candidates(self, k: int, bound: int) -> _Pairs: ...
    def report(
        self,
        chosen: NDArray[np.int32],
        values: NDArray[Any],
        indices: NDArray[np.intp],
        start: int,
        stop: int,
    ) -> None: ...

def candidate_limit(k: int) -> int: ...
def sort_runs(pairs: _Pairs, run: int, start: int, stop: int) -> None: ...
def merge_runs(pairs: _Pairs, merged: _Pairs, run: int, start: int, stop: int) -> None: ...
