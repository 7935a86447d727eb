"""What the drop-in promises beyond SciPy: edges, errors, ownership and pickles."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

from knnfast.spatial import KDTree, cKDTree

SQUARE = [[0, 0], [1, 0], [0, 1], [1, 1]]


class Labelled(KDTree):
    def __init__(self, data, labels):
        super().__init__(data, leafsize=3, boxsize=[2, 0])
        self.labels, self._space = labels, "the subclass's own"


@pytest.mark.parametrize("p", [1, 2, 3, 1.5, np.inf])
@pytest.mark.parametrize("boxsize", [None, 1])
def test_a_reported_distance_is_inside_that_radius_but_not_that_bound(p, boxsize):
    rng = np.random.default_rng(0)
    tree, x = KDTree(rng.random((500, 3)), boxsize=boxsize), rng.random((100, 3))
    distances, rows = tree.query(x, p=p)
    assert tree.query_ball_point(x, distances, p).tolist() == rows[:, None].tolist()
    assert not tree.query_ball_point(x, np.nextafter(distances, 0), p, return_length=True).any()
    for point, distance, row in zip(x[:10], distances, rows, strict=False):
        assert tree.query_ball_point(point, distance, p) == [row]
        assert tree.count_neighbors(KDTree([point]), distance, p) == 1
        for k in 1, [1]:
            assert tree.query(point, k, p=p, distance_upper_bound=distance)[1] == tree.n
            assert tree.query(point, k, 0, p, np.nextafter(distance, 9))[1] == row


def test_the_edge_of_a_periodic_box_is_wrapped():
    data = np.mod([[-1e-17], [0.5]], 1.0)
    assert data[0, 0] == 1
    tree = KDTree(data, boxsize=1)
    assert tree.data.tolist() == [[0], [0.5]]
    assert tree.query([0.75], k=2)[0].tolist() == [0.25, 0.25]
    assert tree.query([-1e-17]) == (0, 0)
    assert data[0, 0] == 1


def test_ties_go_to_the_lower_row_and_eps_changes_nothing():
    tree = KDTree(SQUARE * 20)
    assert tree.query([0.5, 0.5], k=5, eps=9)[1].tolist() == [0, 1, 2, 3, 4]
    assert tree.query_pairs(0.9, eps=9) == tree.query_pairs(0)


def test_the_tree_owns_its_points():
    data = np.array(SQUARE, float)
    tree = KDTree(data)
    data[:] = 7
    assert tree.query([1, 0]) == (0, 1)
    assert tree.data.tolist() == SQUARE
    for array in tree.data, tree.mins, tree.indices, tree.tree.idx:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_an_empty_tree():
    empty, tree = KDTree(np.empty((0, 2))), KDTree(SQUARE)
    assert empty.query([0, 0]) == (np.inf, 0)
    assert empty.query_ball_point([0, 0], 1) == []
    assert empty.query_pairs(1) == set()
    assert (empty.query_ball_tree(tree, 1), tree.query_ball_tree(empty, 1)) == ([], [[]] * 4)
    assert empty.count_neighbors(tree, [1, 2], weights=(None, [1, 2, 3, 4])).tolist() == [0, 0]
    assert empty.count_neighbors(empty, 1, weights=[]) == 0
    assert tree.sparse_distance_matrix(empty, 1).shape == (4, 0)
    assert (empty.size, empty.maxes.tolist()) == (1, [0, 0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: KDTree([1, 2]), ValueError, r"shape \(n, m\)"),
        (lambda t: KDTree([[0], [np.nan]]), ValueError, "must be finite.*NaN in row 1"),
        (lambda t: KDTree([[0], [1.5]], boxsize=1), ValueError, "periodic box.*row 1"),
        (lambda t: KDTree([[-0.1]], boxsize=1), ValueError, "periodic box.*row 0"),
        (lambda t: KDTree(SQUARE, boxsize=-1), ValueError, "boxsize must be finite"),
        (lambda t: KDTree(SQUARE, leafsize=0), ValueError, "leafsize must be at least 1"),
        (lambda t: t.query([0, 0], k=0), ValueError, "k must be at least 1"),
        (lambda t: t.query([0, 0], k=[0]), ValueError, "k must be at least 1"),
        (lambda t: t.query([0, 0], k=[]), ValueError, "k must be an integer"),
        (lambda t: t.query([0, 0], k=2.5), ValueError, "k must be an integer"),
        (lambda t: t.query([0, 0], k=np.inf), ValueError, "k must be an integer"),
        (lambda t: t.query([0, 0], k=10**13), MemoryError, "the neighbours"),
        (lambda t: t.query([0, 0], p=0.5), ValueError, "p-norms"),
        (lambda t: t.query([0, 0], p=np.nan), ValueError, "p must be above 0"),
        (lambda t: t.query([0, 0], workers=0), ValueError, "workers"),
        (lambda t: t.query([0, 0], distance_upper_bound=np.nan), ValueError, "must not be NaN"),
        (lambda t: t.query([0, 0, 0]), ValueError, "vectors of length 2"),
        (lambda t: t.query([[0, 0], [0, np.inf]]), ValueError, "infinite value in row 1"),
        (lambda t: t.query_ball_point([0, 0], np.nan), ValueError, "r must not be NaN"),
        (lambda t: t.query_ball_point(SQUARE, [1, 2]), ValueError, r"r has shape \(2,\)"),
        (lambda t: t.query_pairs([1]), TypeError, "r must be one number"),
        (lambda t: t.query_pairs(1, output_type="list"), ValueError, "output_type"),
        (lambda t: t.query_ball_tree(SQUARE, 1), TypeError, "must be a KDTree"),
        (lambda t: t.query_ball_tree(KDTree([[0]]), 1), ValueError, "dimensionality: 2 and 1"),
        (lambda t: t.count_neighbors(t, [[1]]), ValueError, "one-dimensional"),
        (lambda t: t.count_neighbors(t, 1, weights=[1, 2]), ValueError, r"each point \(4\)"),
        (lambda t: t.count_neighbors(t, 1, weights=(1, 2, 3)), ValueError, "2 entries"),
        (lambda t: t.count_neighbors(KDTree(SQUARE), 1, weights=[1] * 4), ValueError, "tuple"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(KDTree(SQUARE))


@pytest.mark.parametrize("data", [np.random.default_rng(0).random((200, 3)), SQUARE * 30])
def test_the_nodes_divide_the_points(data):
    tree = cKDTree(data, leafsize=5)
    nodes = [tree.tree]
    for node in nodes:
        assert node.indices.tolist() == tree.indices[node.start_idx : node.end_idx].tolist()
        if node.split_dim == -1:
            assert node.children <= 5 or len(np.unique(node.data_points, axis=0)) == 1
            continue
        lesser, greater = node.lesser, node.greater
        assert lesser.data_points[:, node.split_dim].max() < node.split
        assert greater.data_points[:, node.split_dim].min() >= node.split
        assert (lesser.end_idx, lesser.level) == (greater.start_idx, node.level + 1)
        nodes += [lesser, greater]
    assert len(nodes) == tree.size
    assert sorted(tree.indices) == list(range(tree.n))


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_a_copy_keeps_its_class_settings_and_attributes(clone):
    twin = clone(Labelled(SQUARE, list("abcd")))
    assert (type(twin), twin.leafsize, twin.boxsize.tolist()) == (Labelled, 3, [2, 0])
    assert vars(twin) == {"labels": list("abcd"), "_space": "the subclass's own"}
    assert twin.query([1.75, 1]) == (0.25, 2)
    assert clone(cKDTree(SQUARE)).boxsize is None
    assert clone(cKDTree(SQUARE, boxsize=0)).boxsize.tolist() == [0, 0]


def test_a_pickle_of_format_1_opens():
    tree = pickle.loads((Path(__file__).parents[1] / "saving/format_1/kdtree.pickle").read_bytes())
    assert (type(tree), tree.leafsize, tree.boxsize.tolist()) == (KDTree, 3, [2, 0])
    assert (tree.data.tolist(), tree.name) == (SQUARE, "square")
    assert tree.query([1.75, 1]) == (0.25, 2)


def test_a_pickle_of_a_later_format_is_refused():
    fields, attributes = KDTree(SQUARE).__getstate__()
    with pytest.raises(ValueError, match="upgrade knnfast"):
        KDTree.__new__(KDTree).__setstate__((fields | {"knnfast_format": 99}, attributes))


def test_results_hold_no_extra_references_and_the_collector_is_left_as_found():
    tree = KDTree(np.arange(5000.0)[:, None])
    rows = tree.query_ball_tree(tree, 2)
    shared = rows[4000][2]
    del rows
    fresh = shared + 1
    references = sys.getrefcount(shared), sys.getrefcount(fresh)
    assert (shared, references[0]) == (4000, references[1])
    assert gc.isenabled()
    gc.disable()
    try:
        tree.query_ball_tree(tree, 2)
        assert not gc.isenabled()
        gone = weakref.ref(tree)
        del tree
        assert gone() is None
    finally:
        gc.enable()


def test_scipy_is_imported_only_for_its_sparse_types():
    program = (
        "import sys, knnfast; tree = knnfast.KDTree([[0], [1]]); tree.query_pairs(1);"
        "tree.sparse_distance_matrix(tree, 1, output_type='dict'); print('scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_an_overflow_beyond_the_upper_bound_is_no_error():
    tree = KDTree([[1e308], [-1e308]])
    distances, rows = tree.query([1e308], k=2, distance_upper_bound=1)
    assert (distances.tolist(), rows.tolist()) == ([0, np.inf], [0, 2])
    with pytest.raises(OverflowError):
        tree.query([1e308], k=2)


def test_the_upper_bound_is_one_number():
    with pytest.raises(TypeError, match="distance_upper_bound must be one number"):
        KDTree(SQUARE).query(np.ones((2, 2)), distance_upper_bound=np.ones(2))
