import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnfast import reference
from knnfast.learn import Classifier, choose_k, classify, make_folds, regress
from tests.learn import tables

KS = [4, 1, 2, 7]
cvs = st.sampled_from([None, 3])


@settings(max_examples=60)
@given(
    tables.seeds,
    cvs,
    tables.searches,
    tables.weights,
    st.sampled_from([{}, {"class_weight": "balanced"}, {"ties": "nearest"}]),
    st.sampled_from([None, "error", "balanced_error"]),
    st.sampled_from([1, 30, 1000]),
)
def test_error_rates_equal_the_reference(seed, cv, search, weights, voting, scoring, slots):
    data, labels, _ = tables.small_table(seed)
    options = {**search, **voting, "weights": weights, "scoring": scoring}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("knnfast._parts.nearest.SLOTS_A_BLOCK", slots)
        best_k, ks, errors = choose_k(data, labels, KS, cv, seed=seed, **options)
    splits = make_folds(Classifier(labels), cv, seed)
    expected = reference.choose_k(data, labels, KS, splits, **options)
    assert (best_k, ks.tolist(), errors.tolist()) == expected


@settings(max_examples=30)
@given(
    tables.seeds, cvs, tables.searches, tables.weights, st.sampled_from([None, "absolute_error"])
)
def test_regression_errors_equal_the_reference(seed, cv, search, weights, scoring):
    search = {**search, "scoring": scoring}
    data, labels, _ = tables.small_table(seed)
    targets = np.random.default_rng(seed).normal(size=len(data))
    given = (data, targets, KS, make_folds(Classifier(labels), cv), "regress")
    _, _, expected = reference.choose_k(*given, weights=weights, **search)
    assert choose_k(*given, weights=weights, **search).errors == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_errors_are_those_of_each_k_alone_with_columns_and_weights(task):
    data, first, _ = tables.small_table(3)
    labels, by_row = np.column_stack([first, first[::-1]]), np.resize([1, 0, 2.5], 24)
    train, test = np.arange(23, 7, -1), np.arange(8)
    errors = choose_k(data, labels, KS, [(train, test)], task, sample_weight=by_row).errors
    for k, error in zip(KS, errors, strict=True):
        predict = classify if task == "classify" else regress
        found = predict(data[train], labels[train], data[test], k, sample_weight=by_row[train])
        misses = found - labels[test]
        losses = misses.any(axis=1) if task == "classify" else misses**2
        assert error == pytest.approx(losses.mean())


def test_balanced_weights_are_scored_by_balanced_error():
    random = np.random.default_rng(0)
    is_rare = np.arange(2000) < 60
    data = random.normal(size=(2000, 2)) + 1.5 * is_rare[:, None]
    balanced = {"class_weight": "balanced"}
    assert choose_k(data, is_rare, [1, 25], scoring="error", **balanced).best_k == 1
    best_k, _, errors = choose_k(data, is_rare, [1, 25], **balanced)
    is_wrong = classify(data, is_rare, None, 25, **balanced) != is_rare
    assert best_k == 25
    assert errors[1] == pytest.approx((is_wrong[is_rare].mean() + is_wrong[~is_rare].mean()) / 2)


def test_balanced_error_is_over_the_tested_classes_of_every_column():
    data = [[0], [1], [2], [3], [4]]
    labels = [["a", "x"], ["a", "x"], ["a", "y"], ["b", "y"], ["c", "z"]]
    choice = choose_k(data, labels, [1], [([0], [1, 2, 3])], scoring="balanced_error")
    assert choice.errors.tolist() == [0.5]  # a and x are right, b and y wrong, c and z untested


def test_memory_does_not_grow_with_rows_times_folds():
    data = np.random.default_rng(0).random((1000, 2))
    tracemalloc.start()
    choose_k(data, data[:, 0] > 0.5, [1], cv=1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1000 * 1000 * 8 / 4


def test_the_smallest_best_k_wins():
    data, labels = np.r_[:9, 100:109][:, None], [0] * 9 + [1] * 9
    assert choose_k(data, labels, [5, 2, 3]).best_k == 2


def test_folds_are_stratified_shuffled_and_seeded():
    labels = np.repeat([0, 1, 2], [50, 10, 5])
    model = Classifier(labels)
    tests = [test.tolist() for _, test in make_folds(model, 5)]
    assert np.array_equal(np.sort(np.ravel(tests)), np.arange(65))
    assert all(np.bincount(labels[test]).tolist() == [10, 2, 1] for test in tests)
    assert tests == [test.tolist() for _, test in make_folds(model, 5, seed=0)]
    assert tests != [test.tolist() for _, test in make_folds(model, 5, seed=1)]


def test_repeated_ks_keep_their_places():
    data, labels, _ = tables.small_table(0)
    one, four = choose_k(data, labels, [1, 4]).errors
    _, ks, errors = choose_k(data, labels, [4, 1, 4])
    assert (ks.tolist(), errors.tolist()) == ([4, 1, 4], [four, one, four])


def test_memory_does_not_grow_with_rows_times_ks(monkeypatch):
    monkeypatch.setattr("knnfast._parts.nearest.SLOTS_A_BLOCK", 2**14)
    data = np.random.default_rng(0).random((20_000, 2))
    tracemalloc.start()
    choose_k(data, data[:, 0] > 0.5, range(1, 51))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(data) * 50 * 16 / 4


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"ks": []}, ValueError, "ks is empty"),
        ({"ks": 3}, TypeError, "ks must list"),
        ({"ks": [0]}, ValueError, "ks"),
        ({"ks": [4]}, ValueError, "only 3 rows to train on"),
        ({"cv": 1}, ValueError, "cv must be from 2"),
        ({"cv": 5}, ValueError, "cv must be from 2 to the 4 rows"),
        ({"cv": []}, ValueError, "no .train, test. pairs"),
        ({"cv": [([0, 1], [4])]}, ValueError, r"cv\[0\] is not a pair"),
        ({"cv": [([0, 1], np.arange(0))]}, ValueError, "at least one row"),
        ({"labels": [0, 1, 1], "cv": 2}, ValueError, "labels has 3 entries for 4 rows"),
        ({"data": [[0], [1], [2], [np.nan]], "cv": 2}, ValueError, "row 3"),
        ({"data": [[0, 0]] * 3 + [[2, 0]], "cv": 2, "metric": "haversine"}, ValueError, "row 3"),
        ({"ks": [10**30]}, ValueError, "more than the rows of data"),
        ({"ks": range(1, 10**30)}, ValueError, "more than the rows of data"),
        ({"scoring": "squared_error"}, ValueError, "'classify', must be one of 'error'"),
        ({"scoring": "error", "task": "regress"}, ValueError, "one of 'squared_error'"),
        ({"task": "regress", "labels": [0, 1e200, 0, 0]}, OverflowError, "squared error"),
        ({"task": "cluster"}, ValueError, "task must be one of"),
        ({"task": "regress", "class_weight": "balanced"}, ValueError, "for classes"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=message):
        choose_k(**{"data": [[0], [1], [2], [3]], "labels": [0, 0, 1, 1], "ks": [1], **options})
