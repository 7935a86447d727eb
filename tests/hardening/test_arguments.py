"""Whatever is passed, a public call returns or raises an ordinary error, and does so at once."""

import faulthandler
import inspect
import math
import sys
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import knnfast
from tests.hardening.calls import as_lists
from tests.hardening.child import PATIENCE

pytestmark = pytest.mark.sanitize

DATA = np.random.default_rng(0).random((40, 2))
TOO_MANY = 2**31
ENDLESS = []
ENDLESS.append(ENDLESS)

ODD_VALUES = [
    *(None, True, "", "x", b"x", object(), {}, {1}, len, Ellipsis, 1j, Fraction(1, 3), ENDLESS),
    *(0, 1, -1, -2, 39, 40, 41, 2**31 - 1, 2**31, 2**32 + 1, 2**63 - 1, 2**63, 2**64, 10**400),
    *(-(2**63), np.uint64(2**64 - 1), np.int8(-128), np.float16(2), np.array(2), np.array(2.5)),
    *(-0.0, 5e-324, 1e-300, 0.5, 1e300, sys.float_info.max, math.inf, -math.inf, math.nan),
    *([], [[]], [0], [-1], [2**62], [None, None], [[1, 2], [3]], [math.nan, 0], [1e308, -1e308]),
    *(np.empty(shape) for shape in [(0,), (0, 0), (0, 2), (40, 0), (0, 2, 2), (0, 2**40)]),
    *(np.ones(shape) for shape in [(2,), (40,), (1, 1), (1, 2), (40, 2), (40, 3), (2, 2, 2)]),
    *(DATA.astype(dtype) for dtype in ["?", "i1", "u8", "f2", "g", "c16", "U4", "S4", "m8[s]"]),
    *(np.full((40, 2), value) for value in [0.0, 5e-324, 1e308, math.inf, math.nan, None]),
    (DATA - 0.5) * 1.7e308 * 2,
    np.ones(40, bool),
    np.zeros(40, bool),
    np.full(40, 255, np.uint8).view(bool),
    np.zeros(40, "f8,f8"),
    np.ma.masked_less(DATA, 0.5),
    np.broadcast_to(0.5, (2**55, 2)),  # too large to copy, or to read
]

USUAL = {
    **dict.fromkeys(["data", "a", "b", "array"], DATA),
    **dict.fromkeys(["queries", "x", "points"], DATA[:9] + 0.01),
    **dict.fromkeys(["labels", "targets"], np.arange(40) % 3),
    **{"k": 2, "ks": [1, 3], "r": 0.2, "max_distance": 0.2, "rows": [3], "low": 0, "high": 1},
    "other": knnfast.KDTree(DATA[:9]),
    "output_type": "ndarray",  # the others need SciPy
}


def use_index(*arguments, **options):
    index = knnfast.Index(*arguments, **options)
    return index.count(None, 0.1), index.knn()


def use_tree(*arguments, **options):
    tree = knnfast.KDTree(*arguments, **options)
    return tree.query(tree.data, 2), tree.query_pairs(0.1), tree.size


use_index.__signature__ = inspect.signature(knnfast.Index)
use_tree.__signature__ = inspect.signature(knnfast.KDTree)

FUNCTIONS = ["knn", "cdist", "select_k", "classify", "class_probabilities", "regress"]
FUNCTIONS += ["choose_k", "edit", "condense"]
INDEX_METHODS = ["knn", "radius", "count", "pairs", "box", "add", "remove"]
TREE_METHODS = ["query", "query_ball_point", "query_ball_tree", "query_pairs", "count_neighbors"]
TREE_METHODS += ["sparse_distance_matrix"]
ENGINES = ["kd_tree", "brute"]
PUBLIC = {
    **{name: getattr(knnfast, name) for name in FUNCTIONS},
    **{f"knn by {engine}": partial(knnfast.knn, algorithm=engine) for engine in ENGINES},
    **{f"Index by {engine}": partial(use_index, algorithm=engine) for engine in ENGINES},
    "KDTree": use_tree,
}


@pytest.fixture(autouse=True)
def _end_a_hang():
    faulthandler.dump_traceback_later(PATIENCE, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


def surprises(call):
    """What else than a result or an ordinary error comes of one odd argument at a time."""
    parameters = inspect.signature(call).parameters
    usual = {name: USUAL[name] for name in parameters if name in USUAL}
    call(**usual)
    found = []
    for name in parameters:
        for value in ODD_VALUES:
            try:
                call(**usual | {name: value})
            except (TypeError, ValueError, OverflowError, MemoryError):
                pass
            except Exception as error:
                found.append(f"{name}={value!r:.60}: {error!r}")
    return found


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", PUBLIC)
def test_functions(name):
    assert surprises(PUBLIC[name]) == []


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("algorithm", ENGINES)
@pytest.mark.parametrize("name", INDEX_METHODS)
def test_methods_of_an_index(name, algorithm):
    index = knnfast.Index(DATA, algorithm=algorithm)
    assert surprises(getattr(index, name)) == []
    if name not in ("add", "remove"):
        assert as_lists(index.knn(DATA, 3)) == as_lists(knnfast.knn(DATA, DATA, 3))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", TREE_METHODS)
def test_methods_of_a_tree(name):
    assert surprises(getattr(knnfast.KDTree(DATA), name)) == []


@pytest.mark.parametrize(
    "call",
    [
        knnfast.Index,
        knnfast.KDTree,
        knnfast.knn,
        knnfast.Index(DATA).knn,
        knnfast.Index(DATA).add,
        knnfast.KDTree(DATA).query,
        lambda rows: knnfast.cdist(rows, DATA),
        lambda rows: knnfast.select_k(rows, 1, axis=0),
        lambda rows: knnfast.classify(rows, rows[:, 0], DATA),
        lambda rows: knnfast.classify(DATA, USUAL["labels"], rows),
    ],
)
def test_rows_past_the_limit_are_refused_unread(call):
    with pytest.raises(ValueError, match="the limit is 2,147,483,647"):
        call(np.broadcast_to(math.nan, (TOO_MANY, 2)))


@pytest.mark.parametrize(
    "call",
    [
        lambda line: knnfast.knn(line, k=len(line) - 1),
        lambda line: knnfast.cdist(line, line),
        lambda line: knnfast.KDTree(line[:9]).query(line, k=len(line)),
    ],
)
def test_an_answer_larger_than_memory_is_refused(call):
    with pytest.raises(MemoryError):
        call(np.zeros((10**6, 1)))
