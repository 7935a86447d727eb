from typing import Any

import numpy as np
from numpy.typing import NDArray

def group_alike(column: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]: ...
