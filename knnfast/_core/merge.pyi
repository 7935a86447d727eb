import numpy as np
from numpy.typing import NDArray

_Ranking = tuple[NDArray[np.float64], NDArray[np.intp]]
_Rows = int | NDArray[np.intp]

def merge(best: _Ranking, part: _Ranking, rows: _Rows, start: int, stop: int) -> None: ...
def renumber(found: _Ranking, rows: _Rows, start: int, stop: int) -> None: ...
