import os
import pickle

import numpy as np
import pytest
from sklearn import impute
from sklearn.utils.estimator_checks import parametrize_with_checks

from knnfast.impute import KNNImputer
from tests.peer_swap import run_peer_tests


def test_installed_test_file(tmp_path):
    modules = ["sklearn.impute.tests.test_knn"]
    outcomes = run_peer_tests("sklearn.impute=knnfast.impute", modules, os.devnull, tmp_path)
    assert outcomes["passed"] >= 35


@parametrize_with_checks([KNNImputer()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("shares", [[0.1] * 9, [0] * 8 + [0.2], np.linspace(0.05, 1, 9)])
def test_the_values_are_scikit_learns(shares, weights):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(700, 9))
    table[table[:, 0] > 1, 8] = np.nan  # so that near rows lack the same column
    table[rng.random(table.shape) < shares] = np.nan
    table[-1] = np.nan
    options = {"weights": weights, "add_indicator": True}
    ours, theirs = KNNImputer(**options), impute.KNNImputer(**options)
    found, expected = (each.fit(table[:600]).transform(table[550:]) for each in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_ties_go_to_the_lower_row_whatever_the_offset():
    table = [[1.7e9 + 2, 30], [1.7e9 + 1, 10], [1.7e9 - 1, 20], [1.7e9, np.nan]]
    assert KNNImputer(n_neighbors=1).fit_transform(table)[3, 1] == 10


def test_refitting_pickling_and_filling_in_place():
    imputer = KNNImputer(n_neighbors=1, copy=False)
    imputer.fit_transform(np.array([[0, 7], [1, np.nan]]))
    imputer.fit_transform(np.array([[0, 1], [9, 2], [4, np.nan]]))
    for each in imputer, pickle.loads(pickle.dumps(imputer)):
        assert each.transform([[5, np.nan]]).tolist() == [[5, 2]]
        assert each.backend_ == "knnfast"
