import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import neighbors

from knnfast.neighbors import BallTree, KDTree

DATA, QUERIES = np.random.default_rng(0).random((2, 150, 2))


@pytest.mark.parametrize("queries", [DATA, QUERIES[:40]])
@pytest.mark.parametrize("r", [0.2, [0.3, 0, 0.1, 0.3, 9, -1]])
@pytest.mark.parametrize(
    "options",
    [{}, {"metric": "chebyshev"}, {"p": 3}, {"metric": "haversine"}, {"metric": "canberra"}],
)
def test_like_scikit_learn(queries, r, options):
    expected = neighbors.BallTree(DATA, **options).two_point_correlation(queries, r)
    expected = expected[np.argsort(np.argsort(np.atleast_1d(r)))]  # theirs go by ascending radius
    found = BallTree(DATA, **options).two_point_correlation(queries, r)
    assert_array_equal(found, expected, strict=True)


def test_bad_input():
    with pytest.raises(ValueError, match="r must be one number or a 1-D array"):
        KDTree(DATA).two_point_correlation(QUERIES, [[1]])
    with pytest.raises(ValueError, match="X has 1 columns"):
        KDTree(DATA).two_point_correlation(QUERIES[:, :1], 1)
