"""Exact k-nearest-neighbour search and learning for NumPy.

>>> import knnfast
>>> knnfast.knn([[0, 0], [3, 4], [9, 9]], [[3, 3]], k=2).indices.tolist()
[[1, 0]]
"""

from importlib.util import find_spec

if find_spec("knnfast._core.base") is None:
    raise ImportError(
        "knnfast's compiled core is not built. In the checkout, run `pip install -e .`; or, to "
        "use an installed knnfast, start Python in another folder."
    )

from knnfast._base import simd as _simd  # noqa: F401  (applies KNNFAST_SIMD)
from knnfast._cdist import cdist
from knnfast._index import Index, load
from knnfast._knn import knn
from knnfast._neighbor_list import NeighborList, neighbor_list
from knnfast._patch import patch, unpatch
from knnfast._results import MISSING, Edges, Hits, Neighbors
from knnfast._select import Selection, select_k
from knnfast._version import __version__
from knnfast.learn import choose_k, class_probabilities, classify, condense, edit, regress
from knnfast.spatial import KDTree

__all__ = [
    "MISSING",
    "Edges",
    "Hits",
    "Index",
    "KDTree",
    "NeighborList",
    "Neighbors",
    "Selection",
    "__version__",
    "cdist",
    "choose_k",
    "class_probabilities",
    "classify",
    "condense",
    "edit",
    "knn",
    "load",
    "neighbor_list",
    "patch",
    "regress",
    "select_k",
    "unpatch",
]
