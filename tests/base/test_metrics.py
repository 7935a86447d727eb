"""A metric is its record, and what the core does not know is refused."""

import numpy as np
import pytest

import knnfast
from knnfast._base.metrics import DEFINITIONS, Definition, resolve_metric
from knnfast._engines.protocol import Search
from knnfast._engines.tree import TreeEngine
from knnfast.reference._distance import EXPONENTS, OWN_FORMULAS


def test_every_metric_has_a_twin_in_the_reference():
    assert DEFINITIONS.keys() <= EXPONENTS.keys() | OWN_FORMULAS.keys()


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_a_record_is_all_that_a_new_metric_needs(monkeypatch, algorithm):
    hellinger = Definition("hellinger", p=2, place=lambda points, _: np.sqrt(points / 2))
    monkeypatch.setitem(DEFINITIONS, "hellinger", hellinger)
    data, queries = np.random.default_rng(0).random((2, 300, 4))
    table = knnfast.cdist(np.sqrt(queries / 2), np.sqrt(data / 2))
    index = knnfast.Index(data, "hellinger", algorithm=algorithm)
    np.testing.assert_equal(knnfast.cdist(queries[:2], data, "hellinger"), table[:2])
    np.testing.assert_equal(tuple(index.knn(queries, 3)), tuple(knnfast.select_k(table, 3)))
    np.testing.assert_equal(index.knn(queries[0]).distances, table[0].min())
    np.testing.assert_equal(index.count(queries, 0.2), (table <= 0.2).sum(axis=1))
    np.testing.assert_equal(index.data, data)


def test_an_engine_that_a_record_leaves_out_is_refused(monkeypatch):
    monkeypatch.setitem(DEFINITIONS, "scanned", Definition("scanned", p=2, engines=("brute",)))
    assert knnfast.Index(np.zeros((500, 1)), "scanned").algorithm == "brute"
    with pytest.raises(ValueError, match="'kd_tree' does not serve metric='scanned'"):
        knnfast.Index([[0]], "scanned", algorithm="kd_tree")


def test_the_core_refuses_what_it_does_not_know(monkeypatch):
    euclidean = resolve_metric("euclidean", dims=1)
    monkeypatch.setitem(DEFINITIONS, "new", Definition("new", 2, formula=lambda _: ("cube", "arc")))
    with pytest.raises(KeyError, match="cube"):
        resolve_metric("new")
    with pytest.raises(KeyError, match="farthest"):
        Search(euclidean, None).request("farthest", None)
    with pytest.raises(TypeError, match="uint64"):
        TreeEngine(np.ones((3, 1), np.uint64), euclidean)
