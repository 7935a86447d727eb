"""The same call gives the same values, shapes and types as in SciPy."""

import inspect
import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy import spatial as theirs

import knnfast
from knnfast import spatial as ours

CLASSES = ["KDTree", "cKDTree"]
# Rows, rows of the second tree, columns, the box and a radius. The widest is searched by a scan.
SCENES = {
    "plane": (300, 70, 2, None, 0.1),
    "periodic": (70, 300, 3, [1, 0, 1.5], 0.3),
    "wide": (280, 90, 40, None, 2.3),
}


def assert_same(found, expected):
    assert type(found) is type(expected)
    if sparse.issparse(found):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert_same(dict(found.todok().items()), dict(expected.todok().items()))
    elif isinstance(found, dict):
        assert found.keys() == expected.keys()
        assert {type(value) for value in found.values()} == set(map(type, expected.values()))
        np.testing.assert_allclose([found[key] for key in expected], list(expected.values()))
    elif isinstance(found, tuple):
        for part, expected_part in zip(found, expected, strict=True):
            assert_same(part, expected_part)
    elif isinstance(found, np.ndarray | float):
        assert np.shape(found) == np.shape(expected)
        assert np.asarray(found).dtype == np.asarray(expected).dtype
        if np.asarray(found).dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-12)
        else:
            assert found.tolist() == expected.tolist()
    else:
        assert found == expected


@pytest.fixture(params=itertools.product(CLASSES, SCENES), ids="-".join)
def compare(request):
    """Checks a function of two trees, 72 points and a radius in both libraries."""
    name, scene = request.param
    rows, other_rows, dims, boxsize, radius = SCENES[scene]
    rng = np.random.default_rng(0)
    sets = rng.random((rows, dims)), rng.random((other_rows, dims))
    x = rng.random((72, dims)) * 1.2 - 0.1

    def check(call):
        found, expected = (
            call(*(getattr(module, name)(data, boxsize=boxsize) for data in sets), x, radius)
            for module in (ours, theirs)
        )
        assert_same(found, expected)

    return check


def shapes_of(x):
    return x, x[0], x[0].tolist(), x[:1], x[:0], x[:6].reshape(2, 3, -1), x.astype("f4")[::2]


def test_query(compare):
    ks = 1, 3, np.int64(1), 2.0, 400, [1], [4, 2, 500], range(1, 3)
    compare(lambda tree, _, x, r: tuple(tree.query(each, k) for each in shapes_of(x) for k in ks))


def test_query_with_a_bound_or_another_p(compare):
    compare(
        lambda tree, _, x, r: tuple(
            tree.query(each, k, p=p, distance_upper_bound=bound, workers=2)
            for each, k in [(x, 5), (x[0], 1), (x[:3], 4)]
            for p in (1, 2, 2.5, np.inf)
            for bound in (0, r, np.inf)
        )
    )


@pytest.mark.parametrize("options", [{"return_sorted": True}, {"return_length": True}])
def test_query_ball_point(compare, options):
    compare(
        lambda tree, _, x, r: (
            *(tree.query_ball_point(each, r, **options) for each in shapes_of(x)),
            tree.query_ball_point(x, np.linspace(0, r, len(x)), p=3, **options),
            tree.query_ball_point(x.reshape(36, 2, -1), [r, r / 2], p=np.inf, **options),
            tree.query_ball_point(x[0], np.inf, **options),
        )
    )


def test_query_ball_tree_and_pairs(compare):
    compare(lambda tree, other, _, r: tree.query_ball_tree(other, r))
    compare(lambda tree, _, x, r: tuple(tree.query_pairs(each * r) for each in (0, 0.3, 1, 2)))
    compare(lambda tree, _, x, r: np.unique(tree.query_pairs(r, 3, output_type="ndarray"), axis=0))


def test_count_neighbors(compare):
    def counts(tree, other, _, r):
        own, others = np.linspace(1, 2, tree.n), np.linspace(3, 1, other.n)
        edges = np.linspace(0, 2 * r, 9)
        choices = [(other, each) for each in (None, (own, others), (None, others), (own, None))]
        choices += [(tree, each) for each in (None, own, (own, own[::-1].copy()), (None, None))]
        return tuple(
            tree.count_neighbors(partner, radii, p, weights, cumulative)
            for partner, weights in choices
            for radii, cumulative in [(r, True), ([r, 0, r, 99], True), (edges, False), ([], True)]
            for p in (2, 1.5)
        )

    compare(counts)


@pytest.mark.parametrize("output_type", ["dok_matrix", "coo_matrix", "dict", "ndarray"])
def test_sparse_distance_matrix(compare, output_type):
    def matrices(tree, other, _, r):
        found = [
            a.sparse_distance_matrix(b, r, output_type=output_type)
            for a, b in [(tree, other), (other, tree), (tree, tree)]
        ]
        if output_type == "ndarray":
            return tuple((m.dtype, *(np.sort(m)[field] for field in "ijv")) for m in found)
        return tuple(found)

    compare(matrices)


@pytest.mark.parametrize("form", ["dok", "coo"])
@pytest.mark.parametrize("rows", [2, 9])  # the larger tree is searched from the other
def test_sparse_arrays_hold_what_the_matrices_do(form, rows):
    tree, other = ours.KDTree(np.arange(rows)[:, None]), ours.KDTree([[1], [0]])
    array, matrix = (
        tree.sparse_distance_matrix(other, 1, output_type=f"{form}_{kind}")
        for kind in ("array", "matrix")
    )
    assert type(array) is getattr(sparse, f"{form}_array")
    expected = {(0, 0): 1, (0, 1): 0, (1, 0): 0, (1, 1): 1} | ({(2, 0): 1} if rows > 2 else {})
    assert dict(array.todok().items()) == dict(matrix.todok().items()) == expected
    assert array.shape == (rows, 2)


def test_attributes(compare):
    names = "data", "n", "m", "leafsize", "boxsize", "mins", "maxes"
    compare(lambda tree, *_: tuple(getattr(tree, name) for name in names))


def test_the_first_trees_box_applies():
    data = np.random.default_rng(0).random((60, 2))
    counts = [
        [a.count_neighbors(b, 0.3) for a, b in itertools.permutations(trees)]
        for trees in ([m.KDTree(data), m.KDTree(data, boxsize=1)] for m in (ours, theirs))
    ]
    assert counts[0] == counts[1]
    assert counts[0][0] < counts[0][1]
    outside = ours.KDTree([[-3.25], [0.5]])
    assert ours.KDTree([[0.0]], boxsize=1).query_ball_tree(outside, 0.25) == [[0]]


@pytest.mark.parametrize("name", CLASSES)
def test_every_public_name_and_signature(name):
    public = {each for each in dir(getattr(theirs, name)) if not each.startswith("_")}
    assert public <= set(dir(getattr(ours, name)))
    for method in ("__init__", *(each for each in public if "_" in each or each == "query")):
        found, expected = (
            [(p.name, p.default) for p in inspect.signature(function).parameters.values()]
            for function in (getattr(module.KDTree, method) for module in (ours, theirs))
        )
        assert found == expected
    assert knnfast.KDTree is ours.KDTree
