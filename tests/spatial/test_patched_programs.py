"""What programs do that were written for SciPy: they mix in its trees, and search pixels."""

import numpy as np
import pytest
from scipy import spatial

from knnfast.spatial import KDTree

OWN, OTHER = np.random.default_rng(0).random((2, 50, 2))


@pytest.mark.parametrize("kind", [spatial.KDTree, spatial.cKDTree])
@pytest.mark.parametrize("boxsize", [None, 1])
def test_scipys_tree_as_the_other(kind, boxsize):
    tree, ours, theirs = KDTree(OWN, boxsize=boxsize), KDTree(OTHER), kind(OTHER, boxsize=boxsize)
    assert tree.query_ball_tree(theirs, 0.2) == tree.query_ball_tree(ours, 0.2)
    assert tree.count_neighbors(theirs, 0.2) == tree.count_neighbors(ours, 0.2) > 0
    found, expected = (tree.sparse_distance_matrix(each, 0.2, 2, "dict") for each in (theirs, ours))
    assert found == expected


def test_integer_points_under_changing_norms():
    pixels = np.array([[0, 0], [2, 2], [3, 0]], np.uint8)
    tree = KDTree(pixels)
    for p, near, second in [(np.inf, [0, 1], 1), (1, [0], 2), (1, [0], 2), (np.inf, [0, 1], 1)]:
        assert tree.query_ball_point(pixels[0], 2, p) == near
        assert tree.query(pixels[0], 2, p=p)[1].tolist() == [0, second]
