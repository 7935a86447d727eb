from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def box_around(array: NDArray[Any]) -> _Floats: ...
def nearest_boxes(
    queries: _Floats, boxes: _Floats, periods: _Floats | None
) -> NDArray[np.int32]: ...
def routes(
    queries: _Floats,
    reaches: _Floats,
    homes: NDArray[np.int32],
    boxes: _Floats,
    periods: _Floats | None,
) -> NDArray[np.uint64]: ...
