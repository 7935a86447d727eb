"""Hearing that a module has been imported, without importing it."""

import sys
from collections.abc import Callable, Iterable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Watcher:
    """A finder for ``sys.meta_path``. It calls back once a watched module's code has run."""

    def __init__(self, names: Iterable[str], imported: Callable[[str], None]) -> None:
        self._names = frozenset(names)
        self.imported = imported
        self.loading: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._names:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                loader: Any = _Loader(spec, self)
                spec.loader = loader
                return spec
        return None


class _Loader:
    """Wraps a module's own loader, and leaves no trace in the module."""

    def __init__(self, spec: ModuleSpec, watcher: Watcher) -> None:
        self._spec, self._watcher = spec, watcher
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._watcher.loading.add(self._spec.name)
        try:
            self._loader.exec_module(module)
        finally:
            self._watcher.loading.discard(self._spec.name)
        self._watcher.imported(self._spec.name)
