import enum
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knnfast import knn, reference
from knnfast.learn import (
    Classifier,
    class_probabilities,
    classify,
    find_neighbors,
    regress,
)
from tests.learn import tables

LINE = [[0], [1], [2], [3]]
ks = st.integers(1, 9)
sample_weights = st.sampled_from([None, np.resize([1, 0, 2.5, 0.1], 24)])
class_weights = st.sampled_from([None, "balanced", {0: 3.0}, {1: 0.3, 2: 2}])


@given(
    tables.seeds,
    ks,
    tables.searches,
    tables.weights,
    sample_weights,
    class_weights,
    st.sampled_from(["first", "nearest"]),
    st.sampled_from([1, 30, 1000]),
)
def test_votes_equal_the_reference(seed, k, search, weights, by_row, by_class, ties, slots):
    data, labels, queries = tables.small_table(seed)
    options = {**search, "weights": weights, "sample_weight": by_row, "class_weight": by_class}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("knnfast._parts.nearest.SLOTS_A_BLOCK", slots)
        for asked in (queries, None):
            given = (data, labels, asked, k)
            expected = reference.classify(*given, ties=ties, **options)
            assert classify(*given, ties=ties, **options).tolist() == expected
            found = tuple(part.tolist() for part in class_probabilities(*given, **options))
            assert found == reference.class_probabilities(*given, **options)


@given(tables.seeds, ks, tables.searches, tables.weights, sample_weights)
def test_means_equal_the_reference(seed, k, search, weights, by_row):
    data, _, queries = tables.small_table(seed)
    targets = np.random.default_rng(seed).normal(size=len(data))
    options = {**search, "weights": weights, "sample_weight": by_row}
    expected = reference.regress(data, targets, queries, k, **options)
    assert regress(data, targets, queries, k, **options).tolist() == expected


def test_columns_are_predicted_separately():
    data, first, queries = tables.small_table(0)
    labels = np.column_stack([first, first[::-1] % 2])
    options = {"class_weight": "balanced"}
    predicted = classify(data, labels, queries, **options)
    classes, shares = class_probabilities(data, labels, queries, **options)
    means = regress(data, labels, queries)
    for number, column in enumerate(labels.T):
        assert np.array_equal(predicted[:, number], classify(data, column, queries, **options))
        assert np.array_equal(means[:, number], regress(data, column, queries))
        alone = class_probabilities(data, column, queries, **options)
        assert np.array_equal(classes[number], alone[0])
        assert np.array_equal(shares[number], alone[1])


def test_the_share_is_the_winners_probability():
    data, labels, queries = tables.small_table(1)
    model = Classifier(labels, weights="distance")
    neighbors = find_neighbors(data, queries, 5)
    votes = model.vote(neighbors)
    assert np.array_equal(votes.labels, model.predict(neighbors))
    assert np.array_equal(votes.shares, model.probabilities(neighbors).max(axis=1))


@pytest.mark.parametrize("scale", [None, "standard"])
def test_one_point_gets_one_answer(scale):
    assert classify(LINE, list("abcd"), [2.1], 1, scale=scale) == "c"
    assert regress(LINE, [0, 10, 20, 30], [2.1], 2, scale=scale).tolist() == 25
    assert class_probabilities(LINE, [0, 0, 1, 1], [0], 2, scale=scale)[1].tolist() == [1, 0]


@pytest.mark.parametrize("weights", ["uniform", "distance", tables.squared_inverse])
def test_no_queries_get_no_answers(weights):
    given = (LINE, [0, 0, 1, 1], np.empty((0, 1)), 2)
    assert classify(*given, weights=weights, scale="minmax").shape == (0,)
    assert regress(*given, weights=weights).shape == (0,)
    assert class_probabilities(*given, weights=weights)[1].shape == (0, 2)


def test_tied_votes():
    assert classify(LINE, list("zaaz"), [0], 4) == "a"
    assert classify(LINE, list("zaaz"), [0], 4, ties="nearest") == "z"
    assert classify([*LINE, [4]], list("mzaaz"), [0], 5, ties="nearest") == "z"


def test_exact_matches_take_all_the_weight():
    assert regress([[0], [0], [1e-300]], [1, 2, 99], [0], 3, weights="distance") == 1.5


def test_subnormal_distances_can_be_inverted():
    assert regress([[1e-320], [-1e-320]], [1, 3], [0], 2, weights="distance") == 2


def test_balancing_lets_a_small_class_win():
    data, labels = np.arange(20.0)[:, None], ["rare"] * 2 + ["common"] * 18
    assert classify(data, labels, [0]) == "common"
    assert classify(data, labels, [0], class_weight="balanced") == "rare"


@pytest.mark.parametrize("option", [{"sample_weight": [0, 1, 1, 1]}, {"class_weight": {"a": 0}}])
def test_rows_without_weight_are_not_searched(option):
    assert classify(LINE, list("abcd"), [0], 1, weights="distance", **option) == "b"


Color = enum.Enum("Color", "RED GREEN")


@pytest.mark.parametrize(
    "labels",
    [
        [True, False, False, True],
        [-5, 10**12, 3, 3],
        np.array([-128, 127, 0, 0], np.int8),
        np.array([2**64 - 1, 2**64 - 3, 2**64 - 1, 2**64 - 1], np.uint64),
        [0.5, 1.5, 0.5, -1.0],
        ["007", "7", "猫", ""],
        [b"x", b"y", b"x", b"z"],
        [1, "1", None, 2.5],
        [1, "1", 1, "one"],
        [(1, 2), (3,), (1, 2), ()],
        [Color.GREEN, Color.RED, Color.RED, Color.GREEN],
        np.array(["2020", "2021", "2020", "1999"], "datetime64[Y]"),
        pd.Series(list("abca"), index=[3, 2, 1, 0], dtype="category"),
    ],
)
def test_labels_of_any_type_come_back_unchanged(labels):
    assert list(classify(LINE, labels, LINE, 1)) == list(labels)


@pytest.mark.parametrize("dtype", ["i2", ">i8", "f8", "S5", "U7", object])
def test_thousands_of_classes_are_numbered_in_sorted_order(dtype):
    labels = np.random.default_rng(0).integers(-4000, 4000, 20_000).astype(dtype)[::2]
    classes, codes = np.unique(labels, return_inverse=True)
    model = Classifier(labels)
    assert np.array_equal(model.classes, classes)
    assert np.array_equal(model.codes[0], codes)


def test_equal_labels_with_different_bytes_are_one_class():
    assert len(Classifier([0.0, -0.0]).classes) == 1
    assert len(Classifier(np.array(["ab", "".join("ab")], object)).classes) == 1


def test_an_empty_slot_is_refused():
    with pytest.raises(IndexError, match="leave no slot empty"):
        Classifier(list("abcd")).predict(knn(LINE, LINE, 2, max_distance=0.5))


def test_sums_beyond_float64_are_refused():
    with pytest.raises(OverflowError, match="targets"):
        regress(LINE, [1e308] * 4, LINE, 2)
    with pytest.raises(OverflowError, match="sample_weight"):
        classify(LINE, list("abcd"), LINE, 2, sample_weight=[1e308] * 4)


def test_threads_share_the_vote_without_changing_it():
    rng = np.random.default_rng(0)
    labels, rows = rng.integers(0, 4, 1000), rng.integers(0, 1000, (50_000, 8))
    expected = (labels[rows][..., None] == np.arange(4)).mean(axis=1)
    model, neighbors = Classifier(labels, workers=3), (np.ones(rows.shape), rows)
    assert np.array_equal(model.probabilities(neighbors), expected)
    assert np.array_equal(model.predict(neighbors), expected.argmax(axis=1))


def test_many_classes_need_no_table():
    n = 20_000
    rows = np.arange(3 * n).reshape(n, 3) % n
    model = Classifier(np.arange(n))
    tracemalloc.start()
    predicted = model.predict((np.ones((n, 3)), rows))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(predicted, rows.min(axis=1))
    assert peak < 10 * rows.nbytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [0, 1]}, "labels has 2 entries for 4 rows"),
        ({"labels": "abcd"}, r"shape is \(\)"),
        ({"labels": [0, 1, np.nan, 1]}, "missing value in row 2"),
        ({"labels": ["a", np.nan, "b", "b"]}, "missing value in row 1"),
        ({"labels": pd.array(["a", "b", "b", None], "string")}, "missing value in row 3"),
        ({"labels": np.ma.masked_equal([0, 9, 1, 1], 9)}, "missing value in row 1"),
        ({"sample_weight": [1, 1]}, "sample_weight has 2 entries"),
        ({"sample_weight": [1, -1, 1, 1]}, "negative in row 1"),
        ({"sample_weight": [1, 1, np.nan, 1]}, "sample_weight.*row 2"),
        ({"sample_weight": [0, 0, 0, 1]}, "only 1 rows of non-zero weight"),
        ({"class_weight": "even"}, "'balanced', but is 'even'"),
        ({"class_weight": {"0": 2}}, "'0', which is not among the labels"),
        ({"class_weight": {0: -2}}, "the weight -2"),
        ({"weights": "inverse"}, "'distance', but is 'inverse'"),
        ({"weights": np.ones(4)}, "weights, unless it is a function"),
        ({"weights": np.sum}, "one weight for each distance"),
        ({"weights": np.zeros_like}, r"for the distances \[0. 1.\]"),
        ({"weights": np.negative}, "at least 0"),
        ({"ties": "last"}, "ties must be one of"),
        ({"scale": "unit"}, "scale must be one of"),
        ({"scale": "minmax", "metric": "haversine"}, "latitudes"),
        ({"scale": "minmax", "queries": [[0, 1]]}, "queries has 2 columns, but the data has 1"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        classify(**{"data": LINE, "labels": [0, 0, 1, 1], "queries": LINE, "k": 2, **options})


def test_a_missing_target_is_named():
    with pytest.raises(ValueError, match=r"targets.*row 1"):
        regress(LINE, [0, np.nan, 1, 1], LINE, 2)


def test_a_target_that_would_be_rounded_is_named():
    with pytest.raises(ValueError, match=r"targets.*exactly in row 1"):
        regress(LINE, [0.5, 2**53 + 1, 1, 1], LINE, 2)


@pytest.mark.parametrize("labels", [[2**63 + 1, 2**63 + 2, 5, 6], [2**53, 2**53 + 1, 0.5, 1]])
def test_large_integer_labels_stay_apart(labels):
    assert classify(LINE, labels, LINE, 1).tolist() == labels


@pytest.mark.parametrize("weight", [5e-324, 1e308])
def test_the_size_of_a_function_s_weights_does_not_matter(weight):
    options = {"queries": [0], "k": 4, "weights": lambda d: np.full_like(d, weight)}
    assert regress(LINE, [0.25] * 4, **options) == 0.25
    assert class_probabilities(LINE, list("abbb"), **options)[1].tolist() == [0.25, 0.75]
    assert classify(LINE, list("abbb"), **options, sample_weight=[0.25] * 4) == "b"


@pytest.mark.parametrize(
    "options",
    [{"class_weight": {"b": 1e308}}, {"class_weight": "balanced", "sample_weight": [5e-324] * 4}],
)
def test_class_weights_beyond_float64_are_refused(options):
    with pytest.raises(OverflowError, match="class_weight"):
        class_probabilities(LINE, list("abbb"), LINE, 4, **options)


def test_batches_overflow_only_where_one_search_would(monkeypatch):
    monkeypatch.setattr("knnfast._parts.nearest.SLOTS_A_BLOCK", 1)
    line = [[1e308], [1e308], [0], [0], [-1e308]]
    means = regress(line, [1, 2, 3, 4, 5], None, 2, sample_weight=[1, 0, 1, 1, 0])
    assert means.tolist() == [3.5, 2, 2.5, 2, 3.5]
    with pytest.raises(OverflowError, match="a distance"):
        regress(line, [1, 2, 3, 4, 5], None, 3)
