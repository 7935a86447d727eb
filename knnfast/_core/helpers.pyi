from collections.abc import Callable
from typing import Any

def start_elsewhere(function: Callable[..., object], arguments: tuple[Any, ...]) -> None: ...
