"""Rebinding the global names of every module that has been imported."""

import builtins
import gc
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from knnfast._patching.stand_ins import Swap

# What knnfast's estimators leave to scikit-learn is searched there, with its own trees.
LEFT_ALONE = ("knnfast", "sklearn.neighbors._base")
WORKERS_MAIN = "__mp_main__"


def replace(swaps: list[Swap]) -> None:
    by_id = {id(swap.original): swap for swap in swaps}
    for module, namespace, name, swap in _bindings(by_id):
        # Pickle finds the original in the module that defines it.
        is_home = module == swap.original.__module__ and f"{module}.{name}" != swap.name
        is_left = module in LEFT_ALONE or module.partition(".")[0] in LEFT_ALONE
        if not (is_home or is_left or _extends(module, swap.original)):
            namespace[name] = swap.stand_in


def restore(swaps: list[Swap]) -> None:
    for module, namespace, name, swap in _bindings({id(swap.stand_in): swap for swap in swaps}):
        if not _extends(module, swap.stand_in):
            namespace[name] = swap.original


def _bindings(by_id: dict[int, Swap]) -> Iterator[tuple[str, dict[str, Any], str, Swap]]:
    for module, namespace in _namespaces():
        for name, value in namespace.copy().items():
            if id(value) in by_id:
                yield module, namespace, name, by_id[id(value)]


def _namespaces() -> Iterator[tuple[str, dict[str, Any]]]:
    for name, module in sys.modules.copy().items():
        if issubclass(type(module), ModuleType):
            yield name, object.__getattribute__(module, "__dict__")  # a lazy module stays asleep
    # A worker's main module is a copy. Its functions' own globals belong to no module.
    if getattr(sys.modules.get("__main__"), "__name__", None) == WORKERS_MAIN:
        for holder in gc.get_referrers(vars(builtins)):
            if type(holder) is dict and holder.get("__name__") == WORKERS_MAIN:
                yield WORKERS_MAIN, holder


def _extends(module: str, base: type) -> bool:
    """Whether the module has a subclass, which may call ``Base.method(self)`` by that name."""
    subclasses: list[type] = type.__subclasses__(base)
    return any(each.__module__ == module for each in subclasses)
