import numpy as np
from numpy.typing import NDArray

from knnfast._results import Hits

_Ranking = tuple[NDArray[np.float64], NDArray[np.intp]]
_Rows = int | NDArray[np.intp]

def merge(best: _Ranking, part: _Ranking, rows: _Rows, start: int, stop: int) -> None: ...
def renumber(found: _Ranking, rows: _Rows, start: int, stop: int) -> None: ...
def merge_hits(
    hits: Hits,
    filled: NDArray[np.intp],
    part: Hits,
    rows: _Rows,
    by_row: bool,
    start: int,
    stop: int,
) -> None: ...
