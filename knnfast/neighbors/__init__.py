"""A drop-in for `sklearn.neighbors`: change the import, and the searches run on knnfast.

The estimators subclass scikit-learn's and have their signatures. Names that do not search, such as
``NearestCentroid``, are scikit-learn's own.
"""

from typing import Any

try:
    import sklearn.neighbors as _sklearn_neighbors
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'knnfast.neighbors needs scikit-learn: pip install "knnfast[sklearn]"', name=error.name
    ) from error

from knnfast.neighbors._density import KernelDensity
from knnfast.neighbors._supervised import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from knnfast.neighbors._trees import BallTree, KDTree
from knnfast.neighbors._unsupervised import (
    KNeighborsTransformer,
    LocalOutlierFactor,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)

__all__ = [
    "BallTree",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "KernelDensity",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]

# Pickles then hold these public names, and stay readable when the files behind them move.
for _name in __all__:
    globals()[_name].__module__ = __name__


def __getattr__(name: str) -> Any:
    if name in _sklearn_neighbors.__all__:
        return getattr(_sklearn_neighbors, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
