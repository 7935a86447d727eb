from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

def as_lists(offsets: NDArray[np.intp], rows: NDArray[np.intp], limit: int) -> list[list[int]]: ...
def as_set(
    firsts: NDArray[np.intp], seconds: NDArray[np.intp], limit: int
) -> set[tuple[int, int]]: ...
def fill_dict(
    entries: dict[tuple[int, int], float],
    firsts: NDArray[np.intp],
    seconds: NDArray[np.intp],
    values: Iterable[float],
    limit: int,
) -> None: ...
