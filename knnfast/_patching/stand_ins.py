"""What a patch replaces, and the classes that it puts there.

A stand-in is a subclass of knnfast's class, so that unpatching can tell it from a class that the
program took from knnfast itself. Pickles name stand-ins as attributes of this module.
"""

from abc import ABCMeta
from functools import wraps
from importlib import import_module
from typing import Any, NamedTuple


class Library(NamedTuple):
    module: str
    ours: str
    classes: str


REPLACED = (
    Library("scipy.spatial", "knnfast.spatial", "KDTree cKDTree"),
    Library("pykdtree.kdtree", "knnfast.pykdtree", "KDTree"),
    Library("sklearn.neighbors", "knnfast.neighbors", "KDTree BallTree"),
    Library("sklearn.neighbors", "knnfast.neighbors", "NearestNeighbors LocalOutlierFactor"),
    Library("sklearn.neighbors", "knnfast.neighbors", "KNeighborsClassifier KNeighborsRegressor"),
    Library("sklearn.neighbors", "knnfast.neighbors", "RadiusNeighborsClassifier"),
    Library("sklearn.neighbors", "knnfast.neighbors", "RadiusNeighborsRegressor"),
    Library("sklearn.neighbors", "knnfast.neighbors", "KNeighborsTransformer"),
    Library("sklearn.neighbors", "knnfast.neighbors", "RadiusNeighborsTransformer"),
    Library("sklearn.neighbors", "knnfast.neighbors", "KernelDensity"),
    Library("sklearn.cluster", "knnfast.cluster", "DBSCAN HDBSCAN"),
    Library("sklearn.impute", "knnfast.impute", "KNNImputer"),
)


class Swap(NamedTuple):
    name: str  # the original's public name, in full
    original: type
    ours: type
    stand_in: type
    borrowed: tuple[str, ...]  # the attributes that only the original has


_swaps: dict[str, Swap] = {}


class StandIn(ABCMeta):
    """Objects made before the patch, or unpickled, still pass a program's ``isinstance``."""

    def __instancecheck__(cls, instance: object) -> bool:
        kinds = vars(cls).get("_stands_for", (cls,))  # which a subclass does not inherit
        return any(kind in type(instance).__mro__ for kind in kinds)

    def __subclasscheck__(cls, subclass: type) -> bool:
        """Stand-ins are related as knnfast's classes are, so that KDTree is still a cKDTree.

        Originals do not count, since an abstract base would then take them for knnfast's own.
        """
        return type.__subclasscheck__(vars(cls).get("_stands_for", (cls,))[0], subclass)


def swap_for(library: Library, name: str) -> Swap:
    ours, theirs = import_module(library.ours), import_module(library.module)
    full_name = f"{library.module}.{name}"
    if full_name in _swaps:  # only now, as those imports may have made it
        return _swaps[full_name]
    swap = _make_swap(full_name, getattr(theirs, name), getattr(ours, name))
    return _swaps.setdefault(full_name, swap)


def _make_swap(name: str, original: type, ours: type) -> Swap:
    public = [each for each in dir(original) if not each.startswith("_")]
    borrowed = tuple(each for each in public if each not in dir(ours))
    body: dict[str, Any] = {each: _borrowed(each, original) for each in borrowed}
    if not issubclass(ours, original):
        body["__init__"] = _initialiser(original, ours, remembers=bool(borrowed))
    if hasattr(ours, "_fit_in_parent"):
        body["_fit"] = _lenient_fit(ours)
    body |= {"__module__": __name__, "__qualname__": name.replace(".", "_"), "__slots__": ()}
    body |= {"__doc__": ours.__doc__, "_stands_for": (ours, original)}
    return Swap(name, original, ours, StandIn(ours.__name__, (ours,), body), borrowed)


def _initialiser(original: Any, ours: Any, remembers: bool) -> Any:
    @wraps(ours.__init__)
    def initialise(self: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(self, ours):  # a subclass from before the patch calls its base by name
            original.__init__(self, *args, **kwargs)
            return
        ours.__init__(self, *args, **kwargs)
        if remembers:
            self._tree_options = args[1:], {key: kwargs[key] for key in kwargs.keys() - {"X"}}

    return initialise


def _lenient_fit(ours: Any) -> Any:
    """knnfast refuses angles beyond the sphere's, but a patched program cannot be mended."""

    def fit(self: Any, X: Any, y: Any = None) -> Any:
        try:
            return ours._fit(self, X, y)
        except ValueError:
            if self.metric != "haversine":
                raise
        return self._fit_in_parent(X, y)

    return fit


def _borrowed(name: str, original: type) -> property:
    """An attribute, such as ``get_arrays``, of an original tree that is built on first use."""

    def get(self: Any) -> Any:
        if "_original_tree" not in vars(self):
            args, kwargs = self._tree_options
            self._original_tree = original(self.data, *args, **kwargs)
        return getattr(self._original_tree, name)

    return property(get)


def __getattr__(qualified_name: str) -> type:
    for library in REPLACED:
        for name in library.classes.split():
            if qualified_name == f"{library.module}.{name}".replace(".", "_"):
                return swap_for(library, name).stand_in
    raise AttributeError(f"module {__name__!r} has no attribute {qualified_name!r}")
