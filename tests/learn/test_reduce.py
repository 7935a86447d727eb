import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnfast import reference
from knnfast.learn import _reduce, classify, condense, edit
from tests.learn import tables


@settings(max_examples=50)
@given(tables.seeds, st.integers(1, 5), tables.searches, tables.weights)
def test_editing_equals_the_reference(seed, k, search, weights):
    data, labels, _ = tables.small_table(seed, n_classes=6)
    kept = edit(data, labels, k, weights=weights, **search)
    assert kept.tolist() == reference.edit(data, labels, k, weights=weights, **search)
    assert set(labels[kept]) == set(labels)


@settings(max_examples=50)
@given(tables.seeds, tables.searches, st.sampled_from([1, 7, 256]))
def test_condensing_equals_the_reference_whatever_the_block(seed, search, block):
    data, labels, _ = tables.small_table(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_reduce, "SMALLEST_BLOCK", block)
        patch.setattr(_reduce, "BLOCK_PER_ROOT", 0)
        kept = condense(data, labels, **search)
    assert kept.tolist() == reference.condense(data, labels, **search)
    assert set(labels[kept]) == set(labels)


@pytest.mark.parametrize(
    "options", [{}, {"scale": "minmax"}, {"scale": "standard"}, {"metric": "cosine"}]
)
def test_the_condensed_rows_classify_all_the_rows(options):
    data = np.random.default_rng(0).normal(size=(700, 3)) * [1, 1, 20]
    labels = data[:, 0] * data[:, 1] > 0
    kept = condense(data, labels, **options)
    assert len(kept) < len(data) * 0.75
    assert np.array_equal(classify(data[kept], labels[kept], data, 1, **options), labels)


def test_conflicting_duplicates_do_not_pile_up():
    assert condense(np.zeros((50, 2)), np.arange(50) % 2).tolist() == [0, 1]


def test_condensing_letter(data_dir):
    data, labels, _, _ = tables.official_split(data_dir / "letter.npz")
    kept = condense(data, labels)
    assert len(kept) < len(data) / 5
    assert np.array_equal(classify(data[kept], labels[kept], data, 1), labels)


@pytest.mark.parametrize("reduce", [edit, condense])
def test_labels_must_be_one_column_of_the_right_length(reduce):
    with pytest.raises(ValueError, match="labels has 2 columns"):
        reduce(np.eye(5), np.ones((5, 2)))
    with pytest.raises(ValueError, match="labels has 4 entries for 5 rows"):
        reduce(np.eye(5), np.ones(4))


@pytest.mark.parametrize(
    ("metric", "data", "kept"),
    [
        ("cosine", [[1, 0], [0, 1], [0, 0], [2, 1]], [0, 1, 2]),
        ("inner_product", [[1, 0], [0, 1], [0.2, 0.1], [2, 1]], [0, 1, 2]),
        ("nan_euclidean", [[1, np.nan], [2, np.nan], [np.nan, 5], [1, np.nan]], [0, 1, 2]),
    ],
)
def test_condensing_ends_when_a_row_is_not_its_own_nearest(metric, data, kept):
    assert condense(data, [0, 1, 1, 0], metric=metric).tolist() == kept
    assert reference.condense(data, [0, 1, 1, 0], metric=metric) == kept
