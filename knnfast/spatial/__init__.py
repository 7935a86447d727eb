"""Drop-in replacements for ``scipy.spatial.KDTree`` and ``cKDTree``.

>>> from knnfast.spatial import KDTree  # was: from scipy.spatial import KDTree
>>> KDTree([[0, 0], [3, 4], [9, 9]]).query_ball_point([0, 0], 5)
[0, 1]

docs/scipy.md lists every difference from SciPy.
"""

from knnfast.spatial._kdtree import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree"]
