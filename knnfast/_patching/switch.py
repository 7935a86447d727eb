"""Turning the patch on and off."""

import sys
import warnings
from contextlib import suppress

from knnfast._patching import names, workers
from knnfast._patching.imports import Watcher
from knnfast._patching.stand_ins import REPLACED, Swap, swap_for
from knnfast._patching.usage import Usage


class _Patch:
    def __init__(self, usage: Usage | None) -> None:
        self._usage = usage
        self._swaps: dict[str, Swap] = {}
        watched = [name for library in REPLACED for name in (library.module, library.ours)]
        self._watcher = Watcher([*watched, workers.PROCESS_MODULE], self._imported)

    def apply(self) -> None:
        sys.meta_path.insert(0, self._watcher)
        for module in dict.fromkeys([workers.PROCESS_MODULE, *(each.module for each in REPLACED)]):
            self._imported(module)

    def undo(self) -> None:
        with suppress(ValueError):  # the program may have put back an earlier list
            sys.meta_path.remove(self._watcher)
        workers.send(None)
        names.restore(list(self._swaps.values()))

    def _imported(self, module: str) -> None:
        if self._watcher not in sys.meta_path:
            return
        if module == workers.PROCESS_MODULE:
            usage_file = self._usage.file if self._usage else None
            workers.send(workers.Courier(_start_in_worker, usage_file))
            return
        try:
            ready = self._ready_swaps(module)
        except ImportError as error:  # the program's own import must not fail for it
            warnings.warn(f"knnfast leaves {module} as it is: {error}", RuntimeWarning, 1)
            return
        if new := [swap for swap in ready if swap.name not in self._swaps]:
            for swap in new:
                self._swaps[swap.name] = swap
                if self._usage:
                    self._usage.watch(swap)
            names.replace(new)

    def _ready_swaps(self, module: str) -> list[Swap]:
        """knnfast's module imports the library, so the swap waits for the later to finish."""
        return [
            swap_for(library, name)
            for library in REPLACED
            if module in (library.module, library.ours)
            and sys.modules.get(library.module)
            and self._watcher.loading.isdisjoint((library.module, library.ours))
            for name in library.classes.split()
        ]


_current: _Patch | None = None


def start(usage: Usage | None = None) -> bool:
    """Patch, and tell whether that was still to do."""
    global _current
    if _current:
        return False
    _current = _Patch(usage)
    _current.apply()
    return True


def stop() -> None:
    global _current
    if _current:
        _current.undo()
        _current = None


def _start_in_worker(usage_file: str | None) -> None:
    start(Usage(usage_file, in_worker=True) if usage_file else None)
