"""Patching in this process. What needs a fresh one is in test_run.py."""

import copy
import pickle
import sys
from importlib import import_module
from types import ModuleType

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import spatial
from sklearn import impute, neighbors
from sklearn.base import clone

import knnfast
from knnfast._patching.stand_ins import REPLACED

POINTS = np.random.default_rng(0).random((60, 2))
CLASSES = [(library, name) for library in REPLACED for name in library.classes.split()]


@pytest.fixture(autouse=True)
def unpatched_afterwards():
    yield
    knnfast.unpatch()


@pytest.fixture
def program(monkeypatch):
    """Run source as a module that has been imported."""

    def load(source):
        module = ModuleType("someones_program")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(source, vars(module))
        return module

    return load


def test_every_class_is_replaced_whole_and_given_back():
    def current():
        return [getattr(import_module(library.module), name) for library, name in CLASSES]

    originals, finders = current(), sys.meta_path.copy()
    with knnfast.patch():
        for (library, name), original, stand_in in zip(CLASSES, originals, current(), strict=True):
            assert issubclass(stand_in, getattr(import_module(library.ours), name))
            assert {each for each in dir(original) if each[0] != "_"} <= set(dir(stand_in))
            assert pickle.loads(pickle.dumps(stand_in)) is stand_in
    assert (current(), sys.meta_path) == (originals, finders)


def test_aliases_are_rebound_but_not_what_came_from_knnfast(program):
    source = "from scipy.spatial import cKDTree as Tree; from knnfast.spatial import cKDTree"
    earlier, original = program(source), spatial.cKDTree
    with knnfast.patch():
        assert earlier.Tree is spatial.cKDTree is not original
    assert earlier.Tree is original
    with knnfast.patch():
        later = program(source)
    assert (later.Tree, later.cKDTree) == (original, knnfast.spatial.cKDTree)


def test_an_inner_context_leaves_the_patch_on():
    original = spatial.KDTree
    knnfast.patch()
    with knnfast.patch():
        pass
    assert spatial.KDTree is not original
    knnfast.unpatch()
    assert spatial.KDTree is original


SUBCLASS = """
import scipy.spatial
from scipy.spatial import KDTree
class ByName(KDTree):
    def __init__(self, data): KDTree.__init__(self, data)
    def first(self, x): return KDTree.query(self, x)[1]
class ByModule(KDTree):
    def __init__(self, data): scipy.spatial.KDTree.__init__(self, data)
"""


def test_subclasses_outlive_a_change(program):
    earlier = program(SUBCLASS)
    with knnfast.patch():
        assert earlier.ByName(POINTS).first(POINTS[7]) == 7
        assert earlier.ByModule(POINTS).query(POINTS[7])[1] == 7
        later = program(SUBCLASS)
        assert not isinstance(spatial.KDTree(POINTS), later.ByName)
    assert later.ByName(POINTS).first(POINTS[7]) == 7


def test_originals_still_pickle_and_pass_for_their_class():
    older = spatial.KDTree(POINTS), neighbors.KDTree(POINTS), neighbors.NearestNeighbors()
    with knnfast.patch():
        kinds = spatial.cKDTree, neighbors.KDTree, neighbors.NearestNeighbors
        assert all(map(isinstance, pickle.loads(pickle.dumps(older)), kinds))
        assert isinstance(spatial.KDTree(POINTS), spatial.cKDTree)
        assert neighbors.NearestNeighbors().fit(older[1]).kneighbors(POINTS[7:8])[1][0, 0] == 7
    assert not isinstance(older[2], knnfast.neighbors.NearestNeighbors)


def test_objects_outlive_the_patch():
    with knnfast.patch():
        tree, search = spatial.KDTree(POINTS), neighbors.NearestNeighbors(n_neighbors=1)
    assert copy.deepcopy(tree).query(POINTS[7])[1] == 7
    assert repr(search) == "NearestNeighbors(n_neighbors=1)"
    fitted = pickle.loads(pickle.dumps(clone(search).fit(POINTS)))
    assert fitted.kneighbors(POINTS[7:8])[1] == 7


def test_scikit_learns_nodes_are_borrowed():
    expected = neighbors.BallTree(POINTS, 5, metric="manhattan").get_arrays()
    with knnfast.patch():
        tree = neighbors.BallTree(X=POINTS, leaf_size=5, metric="manhattan")
        for found, array in zip(tree.get_arrays(), expected, strict=True):
            assert_array_equal(found, array)


def test_what_knnfast_lacks_or_refuses_still_runs():
    def searches():
        options = {"algorithm": "ball_tree", "n_neighbors": 3}
        yield neighbors.NearestNeighbors(metric=lambda a, b: abs(a - b).sum(), **options), POINTS
        yield neighbors.NearestNeighbors(metric="haversine", **options), POINTS * 9

    expected = [search.fit(data).kneighbors()[1] for search, data in searches()]
    graph = neighbors.kneighbors_graph(POINTS, 3).toarray()
    with knnfast.patch():
        assert_array_equal(
            [search.fit(data).kneighbors()[1] for search, data in searches()], expected
        )
        assert_array_equal(neighbors.kneighbors_graph(POINTS, 3).toarray(), graph)
        assert_array_equal(knnfast.neighbors.kneighbors_graph(POINTS, 3).toarray(), graph)


def test_stand_ins_are_related_as_the_originals_are():
    with knnfast.patch():
        assert issubclass(spatial.KDTree, spatial.cKDTree)
        assert not issubclass(spatial.cKDTree, spatial.KDTree)


def test_unpatching_survives_a_restored_list_of_finders():
    original, finders = spatial.KDTree, sys.meta_path.copy()
    with knnfast.patch():
        sys.meta_path[:] = finders
    assert spatial.KDTree is original


def test_the_imputer_is_replaced():
    with knnfast.patch():
        imputer = impute.KNNImputer(n_neighbors=2)
        filled = imputer.fit_transform([[1, 2], [2, 4], [9, 9], [0, np.nan]])
    assert (imputer.backend_, filled[-1].tolist()) == ("knnfast", [0, 3])
