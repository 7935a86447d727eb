"""Pickles that the first release wrote, of each public class, still open and answer rightly.

Never write them again: they stand for the files that users have.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import knnfast
from knnfast import learn, spatial

FORMAT_1 = Path(__file__).parent / "format_1"
# They were fitted on these, with the labels a, a, b, b, b or the targets 1 to 5.
POINTS = [[0, 0], [3, 4], [9, 0], [9, 1], [20, 20]]
QUERY = [[3, 0]]  # at 3 from row 0, at 4 from row 1, and at 6 from row 2

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def opened(name):
    return pickle.loads((FORMAT_1 / f"{name}.pickle").read_bytes())


def plain(arrays):
    return [array.tolist() for array in arrays]


NEIGHBORS = {
    "NearestNeighbors": (lambda model: model.kneighbors(QUERY), [[[3, 4]], [[0, 1]]]),
    "NearestNeighbors-zero-vector": (lambda model: model.kneighbors([[2, 0]]), [[[0]], [[2]]]),
    "KNeighborsClassifier": (lambda model: model.predict([[3, 0], [9, 2]]) == ["a", "b"], 1),
    "KNeighborsClassifier-canberra": (lambda model: model.predict([[18, 18]]) == ["b"], 1),
    "KNeighborsRegressor": (lambda model: model.predict(QUERY), [1.5]),
    "KNeighborsTransformer": (lambda model: model.transform(QUERY).toarray(), [[3, 4, 6, 0, 0]]),
    "RadiusNeighborsClassifier": (lambda model: model.predict_proba(QUERY), [[1, 0]]),
    "RadiusNeighborsRegressor": (lambda model: model.predict(QUERY), [1.5]),
    "RadiusNeighborsTransformer": (
        lambda model: model.transform(QUERY).toarray(),
        [[3, 4, 0, 0, 0]],
    ),
    "LocalOutlierFactor": (lambda model: model.predict([[3, 0], [99, 99]]), [1, -1]),
    "KDTree": (lambda tree: tree.query(QUERY, 2), [[[3, 4]], [[0, 1]]]),
    "BallTree": (lambda tree: tree.query(np.radians([[8, 0]])), [[[np.radians(1)]], [[2]]]),
    "BallTree-canberra": (lambda tree: tree.query(QUERY), [[[0.5]], [[2]]]),
}


@pytest.mark.parametrize("name", NEIGHBORS)
def test_the_scikit_learn_drop_in(name):
    neighbors = pytest.importorskip("knnfast.neighbors", exc_type=ImportError)
    ask, expected = NEIGHBORS[name]
    model = opened(f"neighbors.{name}")
    assert type(model) is getattr(neighbors, name.partition("-")[0])
    assert_allclose(np.asarray(ask(model), float), expected, atol=1e-12)


def test_the_scipy_drop_in():
    periodic, tree = opened("spatial.cKDTree"), opened("spatial.KDTree")
    assert (type(periodic), type(tree)) == (spatial.cKDTree, spatial.KDTree)
    assert periodic.data.tolist() == tree.data.tolist() == POINTS
    assert (periodic.boxsize.tolist(), tree.leafsize) == ([21, 0], 2)
    assert periodic.query([20, 0]) == (1, 0)
    assert plain(tree.query(QUERY[0], 2)) == [[3, 4], [0, 1]]


def test_nodes():
    cell, node = opened("spatial.cKDTree.tree"), opened("spatial.KDTree.tree")
    for root in cell, node:
        assert (root.split_dim, root.split, root.children, root.greater.children) == (0, 9, 5, 3)
    assert cell.lesser.data_points.tolist() == POINTS[:2]
    assert isinstance(node.less, spatial.KDTree.leafnode)
    assert node.less.idx.tolist() == [0, 1]


def test_scaling():
    scaling = opened("learn.Scaling")
    assert type(scaling) is learn.Scaling
    assert scaling.apply([[5, 10]]).tolist() == [[0.25, 0.5]]


def test_models():
    nearest = knnfast.knn(POINTS, QUERY, 3)
    labels, shares = opened("learn.Classifier").vote(nearest)  # balanced: 1/2 + 1/2 against 1/3
    assert labels.tolist() == ["a"]
    assert_allclose(shares, [0.75])
    assert_allclose(opened("learn.Regressor").predict(nearest), [1.6])  # row 0 has weight 3


@pytest.mark.parametrize(
    ("name", "kind", "fields"),
    [
        ("Neighbors", knnfast.Neighbors, {"distances": [[3, 4]], "indices": [[0, 1]]}),
        ("Hits", knnfast.Hits, {"offsets": [0, 2], "indices": [0, 1], "distances": [3, 4]}),
        ("Selection", knnfast.Selection, {"values": [1, 3], "indices": [1, 2]}),
        ("learn.Votes", learn.Votes, {"labels": ["a"], "shares": [1]}),
        ("learn.Choice", learn.Choice, {"best_k": 1, "ks": [1, 3], "errors": [0, 0.8]}),
    ],
)
def test_results(name, kind, fields):
    result = opened(name)
    assert type(result) is kind
    assert {field: np.asarray(getattr(result, field)).tolist() for field in fields} == fields
