import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pykdtree.kdtree import KDTree as Theirs

from knnfast.pykdtree import KDTree

RNG = np.random.default_rng(0)
DATA, QUERIES, HIDDEN = RNG.random((40, 3)), RNG.random((30, 3)), RNG.random(40) < 0.5
HOLED = QUERIES.copy()
HOLED[3, 1], HOLED[9, 0] = np.nan, np.inf


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("k", [1, 3, 45])
@pytest.mark.parametrize("bound", [None, 0, 0.3])
def test_like_pykdtree(dtype, k, bound):
    ours, theirs = KDTree(DATA.astype(dtype)), Theirs(DATA.astype(dtype))
    for queries in QUERIES.astype(dtype), HOLED.astype(dtype):
        for options in {}, {"sqr_dists": True}, {"mask": HIDDEN}, {"mask": np.ones(40, bool)}:
            distances, rows = ours.query(queries, k, 0, bound, **options)
            expected = theirs.query(queries, k, 0, bound, **options)
            assert_array_equal(rows, expected[1], strict=True)
            assert_allclose(distances, expected[0], rtol=1e-5)
            assert distances.dtype == dtype
    assert (ours.n, ours.ndim, ours.leafsize) == (theirs.n, theirs.ndim, theirs.leafsize)
    assert_array_equal(ours.data, theirs.data, strict=True)


def test_rows_with_nan_are_never_found():
    tree = KDTree([np.nan, 0, np.inf, 2, 5])
    _, rows = tree.query([1], k=3, distance_upper_bound=99, mask=[0, 0, 0, 1, 0])
    assert rows.tolist() == [[1, 4, 5]]
    assert KDTree([np.nan]).query([1], distance_upper_bound=9)[1] == 1


@pytest.mark.parametrize("squared", [False, True])
def test_the_bound_is_strict(squared):
    assert KDTree([0, 3]).query([1], 2, 0, 2, squared)[1].tolist() == [[0, 2]]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: KDTree(np.empty((0, 2))), ValueError, "non-empty"),
        (lambda: KDTree(DATA[None]), ValueError, "2 dimensions"),
        (lambda: KDTree(DATA).query(QUERIES[:, :2]), ValueError, "same dimensions"),
        (lambda: KDTree(DATA).query(QUERIES, k=0), ValueError, "greater than zero"),
        (lambda: KDTree(DATA).query(QUERIES, mask=[True]), ValueError, "same size"),
        (lambda: KDTree(DATA.astype("f4")).query(QUERIES), TypeError, "float32"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
