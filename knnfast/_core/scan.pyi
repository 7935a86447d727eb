from typing import Any

from numpy.typing import NDArray

from knnfast._core.base import Search

class Scan:
    def __init__(self, data: NDArray[Any], search: Search, queries: NDArray[Any]) -> None: ...
    def run(self, start: int, stop: int) -> None: ...
