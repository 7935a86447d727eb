"""Trees with several levels, ordered batches and threads, against the table of all distances."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings

import knnfast
from knnfast import Index
from knnfast._core.base import TARGETS
from tests.awkward import cases, instruction_set, outcome


def by_table(data, queries, k, options, mask=None):
    table = knnfast.cdist(data if queries is None else queries, data, **options)
    if queries is None:
        np.fill_diagonal(table, np.inf)
    if mask is not None:
        table[:, ~mask] = np.inf
    distances, indices = knnfast.select_k(table, k)
    return distances, np.where(distances == np.inf, knnfast.MISSING, indices)


@settings(max_examples=60)
@given(cases(rows=(1100, 2049, 9000), queries=(None, 40, 150), dims=(1, 2, 3, 4, 6)))
def test_knn_equals_selection_from_the_table(case):
    case.space.pop("boxsize", None)
    data = case.data[:700] if case.queries is None else case.data
    k = int(case.rng.choice([1, 3, 12, 13, 40, 63, 64, 100, 600]))
    mask = case.rng.random(len(data)) < case.rng.choice([0.01, 0.9]) if k % 3 == 0 else None
    if outcome(lambda: knnfast.cdist(data[:50], data, **case.space).size) is OverflowError:
        return
    expected = by_table(data, case.queries, k, case.space, mask)
    for target in TARGETS:
        with instruction_set(target):
            split = str(case.rng.choice(["spread", "variance", "cycle"]))
            index = Index(data, algorithm="kd_tree", split=split, **case.space)
            found = index.knn(case.queries, k, mask=mask, workers=int(case.rng.integers(1, 4)))
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("k", [1, 10, 100])
def test_the_answer_does_not_depend_on_batches_or_threads(k, monkeypatch):
    rng = np.random.default_rng(0)
    data = rng.integers(0, 300, (150_000, 3)) / 7  # too large for the cache, and full of ties
    queries = rng.integers(-20, 320, (3000, 3)) / 7
    whole = Index(data, algorithm="kd_tree", workers=1).knn(queries, k)
    np.testing.assert_array_equal(
        [part[:30] for part in whole], by_table(data, queries[:30], k, {})
    )

    monkeypatch.setattr("knnfast._parts.part.SLAB_VALUES", 4000)
    index = Index(data, algorithm="kd_tree", leaf_size=48, workers=3)
    np.testing.assert_array_equal(index.knn(queries, k), whole)
    for row in range(0, len(queries), 100):
        np.testing.assert_array_equal(index.knn(queries[row], k), [part[row] for part in whole])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_tree_takes_its_points_and_16_bytes_each(dtype):
    data = np.random.default_rng(0).random((200_000, 3)).astype(dtype)
    allowed = data.nbytes + 16 * len(data)
    tracemalloc.start()
    try:
        index = Index(data, algorithm="kd_tree")
        at_rest, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(index) == len(data)
    assert data.nbytes < at_rest <= allowed
    assert peak <= 2 * allowed


@pytest.mark.parametrize("own_rows", [False, True])
@pytest.mark.parametrize("shown", [0, 3, 40])
def test_a_mask_that_shows_few_rows(shown, own_rows):
    rng = np.random.default_rng(0)
    data = rng.integers(0, 4, (900, 3))
    queries, mask = None if own_rows else data[:200], rng.permutation(len(data)) < shown
    expected = by_table(data, queries, 5, {}, mask)
    np.testing.assert_array_equal(knnfast.knn(data, queries, 5, mask=mask), expected)
    np.testing.assert_array_equal(Index(data).knn(queries, 5, mask=mask), expected)


@pytest.mark.parametrize("k", [1, 5, 70])
def test_repeated_queries_on_a_table_of_few_values(k):
    data = np.random.default_rng(0).integers(0, 3, (2000, 2))
    index = Index(data, algorithm="kd_tree")
    for queries in (None, data[:500], data[:500] + 0.25):
        np.testing.assert_array_equal(index.knn(queries, k), by_table(data, queries, k, {}))
