from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Metric
from knnfast._engines.protocol import Ranking, Stream

def are_few_points(values: object) -> TypeGuard[NDArray[Any]]: ...
def knn_of_few(
    data: NDArray[Any], queries: object, k: object, metric: Metric
) -> Ranking | None: ...
def cut_off(found: Ranking, radius: float, missing: int) -> None: ...
def offsets_of_one(hits: int) -> NDArray[np.intp]: ...
def hits_at_once(
    stream: Stream, queries: int, measured: bool, as_pairs: bool
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]] | None: ...
