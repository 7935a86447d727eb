import numpy as np
from numpy.typing import NDArray

_Ranking = tuple[NDArray[np.float64], NDArray[np.intp]]
_Rows = int | NDArray[np.intp]

def merge(best: _Ranking, part: _Ranking, rows: _Rows, start: int, stop: int) -> None: ...
def renumber(found: _Ranking, rows: _Rows, start: int, stop: int) -> None: ...
def renumber_flat(indices: NDArray[np.intp], rows: _Rows, start: int, stop: int) -> None: ...
def join_hits(
    indices: NDArray[np.intp],
    distances: NDArray[np.float64] | None,
    starts: NDArray[np.intp],
    middles: NDArray[np.intp],
    stops: NDArray[np.intp],
    rows: _Rows,
    first_query: int,
    last_query: int,
) -> None: ...
