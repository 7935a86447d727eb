"""The searches and the learning in plain Python: loops, lists and ``math``.

This is the oracle that the fast code must equal bit for bit, and it shares no code with it. It is
written to be read: it is slow, and it trusts its input. Any sequence of rows goes in, and lists
come out.
"""

from knnfast.reference._density import log_density
from knnfast.reference._distance import cdist, distance
from knnfast.reference._graph import components, dbscan, spanning_tree
from knnfast.reference._kdtree import KDTree
from knnfast.reference._learn import (
    choose_k,
    class_probabilities,
    classify,
    condense,
    edit,
    regress,
)
from knnfast.reference._neighbor_list import neighbor_list
from knnfast.reference._prepare import prepare
from knnfast.reference._search import MISSING, box, count, knn, pairs, radius, select_k

__all__ = [
    "MISSING",
    "KDTree",
    "box",
    "cdist",
    "choose_k",
    "class_probabilities",
    "classify",
    "components",
    "condense",
    "count",
    "dbscan",
    "distance",
    "edit",
    "knn",
    "log_density",
    "neighbor_list",
    "pairs",
    "prepare",
    "radius",
    "regress",
    "select_k",
    "spanning_tree",
]
