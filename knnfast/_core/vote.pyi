from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Integers: TypeAlias = NDArray[np.intp]
_Floats: TypeAlias = NDArray[np.float64]

def elect(
    given: object,
    codes: _Integers,
    n_classes: int,
    ties_to_nearest: bool,
    ks: _Integers,
    winners: _Integers,
    start: int,
    stop: int,
) -> None: ...
def share_out(given: object, codes: _Integers, shares: _Floats, start: int, stop: int) -> None: ...
def share_of(
    given: object, codes: _Integers, winners: _Integers, shares: _Floats, start: int, stop: int
) -> None: ...
def average(
    given: object, targets: NDArray[Any], ks: _Integers, means: _Floats, start: int, stop: int
) -> None: ...
