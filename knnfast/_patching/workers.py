"""Carrying the patch to worker processes. A forked one has it already.

Every ``multiprocessing.Process``, joblib's included, copies its parent's configuration and is
pickled with it. So an entry there that patches as it is unpickled reaches them all.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

PROCESS_MODULE = "multiprocessing.process"
KEY = "knnfast"


class Courier(NamedTuple):
    start: Callable[[str | None], object]
    usage_file: str | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, tuple(self)


def _arrive(start: Callable[[str | None], object], usage_file: str | None) -> Courier:
    start(usage_file)
    return Courier(start, usage_file)


def send(courier: Courier | None) -> None:
    """Give this to the workers that start from now on, or with None give them nothing."""
    if process := sys.modules.get(PROCESS_MODULE):
        configuration = process.current_process()._config
        configuration.pop(KEY, None)
        if courier:
            configuration[KEY] = courier
    # joblib keeps its workers until it is asked for some with other arguments than the last.
    executor: Any = sys.modules.get("joblib.executor")
    if getattr(executor, "_executor_args", None):
        executor._executor_args = {}
