"""Trees with several levels, ordered batches and threads, against the table of all distances."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings

import knnfast
from knnfast import Index
from knnfast._core.base import TARGETS
from tests.awkward import cases, instruction_set, outcome
from tests.engines.tables import TABLES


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


@pytest.mark.sanitize
@pytest.mark.parametrize("table", TABLES)
def test_tables_that_repeat_their_values(table):
    rng = np.random.default_rng(0)
    points = TABLES[table](rng, 3100)
    data, queries = points[:3000], points[3000:]
    for turn, k in enumerate([1, 2, 7, 30, 90] * 3):
        options = [{}, {"p": 1}, {"p": np.inf}, {"p": 1.5}][turn % 4]
        mask = rng.random(len(data)) < 0.6 if turn % 2 else None
        with instruction_set(TARGETS[turn % len(TARGETS)]):
            split, leaf_size = ["spread", "variance", "cycle"][turn % 3], [16, 48][turn > 10]
            index = Index(data, algorithm="kd_tree", split=split, leaf_size=leaf_size, **options)
            found = index.knn(queries, k, mask=mask)
            own = index.knn(None, k, mask=mask)
        np.testing.assert_array_equal(found, by_table(data, queries, k, options, mask))
        table = knnfast.cdist(data[:200], data, **options)
        table[:, slice(0) if mask is None else ~mask] = np.inf
        np.fill_diagonal(table, np.inf)
        np.testing.assert_array_equal([part[:200] for part in own], knnfast.select_k(table, k))


def test_large_tables_are_built_alike_by_threads():
    data = TABLES["signed zeros"](np.random.default_rng(0), 300_000)
    expected = by_table(data, data[:40], 5, {})
    for workers in 1, 3:
        found = Index(data, algorithm="kd_tree", workers=workers).knn(data[:40], 5)
        np.testing.assert_array_equal(found, expected)


def test_a_tree_with_more_uneven_splits_than_it_can_follow():
    rng = np.random.default_rng(0)
    one_hot = np.eye(90)[rng.integers(90, size=4000)]
    strays = np.r_[np.zeros((32, 6)), np.eye(6), -np.eye(6)]
    stars = (10.0 * np.arange(100)[:, None, None] + strays).reshape(-1, 6)
    for data in one_hot, stars:
        found = Index(data, algorithm="kd_tree").knn(data[::50], 40)
        np.testing.assert_array_equal(found, by_table(data, data[::50], 40, {}))


def test_equal_sums_that_hide_a_difference():
    data = np.random.default_rng(0).integers(0, 3, (60, 2)) * [1, 1e-200]
    found = Index(data, algorithm="kd_tree").knn(data, 4)
    np.testing.assert_array_equal(found, by_table(data, data, 4, {}))


@pytest.mark.parametrize("table", ["counts", "rare flags"])
@pytest.mark.parametrize("bytes_afresh", [0, 2**30])
@pytest.mark.parametrize("count", [1, 9, 400])
def test_masks_that_follow_position(count, bytes_afresh, table, monkeypatch):
    monkeypatch.setattr("knnfast._engines.tree_masks.MOST_BYTES_AFRESH", bytes_afresh)
    monkeypatch.setattr("knnfast._parts.masked.worth_indexing_shown", lambda *_: False)
    data = TABLES[table](np.random.default_rng(0), 12_000)
    index, queries, height = Index(data, algorithm="kd_tree"), data[:count], data.sum(axis=1)
    distances = knnfast.cdist(queries, data)
    # A pruned tree is kept for a stricter mask, but must not serve a laxer one.
    for share in 0.5, 0.97, 0.2, 0:
        mask = height >= np.quantile(height, share)
        expected = by_table(data, queries, 4, {}, mask)
        np.testing.assert_array_equal(index.knn(queries, 4, mask=mask), expected)
        near = (distances <= 1) & mask
        np.testing.assert_array_equal(index.count(queries, 1, mask=mask), near.sum(axis=1))
        hits = index.radius(queries[:40], 1, mask=mask, order="row")
        np.testing.assert_array_equal(hits.indices, near[:40].nonzero()[1])
    nothing = np.zeros(len(data), bool)
    assert (index.knn(queries, 2, mask=nothing).indices == knnfast.MISSING).all()


def test_rows_count_only_the_shown_rows_around_them():
    data = np.random.default_rng(0).random((1500, 2))
    mask = data[:, 0] > 0.8
    near = (knnfast.cdist(data, data) <= 0.3) & mask & ~np.eye(len(data), dtype=bool)
    counts = Index(data, algorithm="kd_tree").count(None, 0.3, mask=mask)
    np.testing.assert_array_equal(counts, near.sum(axis=1))


def test_single_queries_where_the_rows_were_removed():
    data = np.random.default_rng(0).random((40_000, 2))
    index, live = Index(data, algorithm="kd_tree"), np.ones(len(data), bool)
    for edge in 0.2, 0.4:
        index.remove(np.flatnonzero(live & (data[:, 0] < edge)))
        live = data[:, 0] >= edge
        for query in data[:5] * [0.1, 1]:
            expected = by_table(data, query[None], 3, {}, live)
            np.testing.assert_array_equal(index.knn(query, 3), [part[0] for part in expected])


def test_heavy_flocks_are_split():
    data = np.random.default_rng(0).random((12_000, 60))
    index, queries = Index(data, algorithm="kd_tree", p=1.5), data[:40]
    near = knnfast.cdist(queries, data, p=1.5) <= 5
    np.testing.assert_array_equal(index.count(queries, 5), near.sum(axis=1))
    np.testing.assert_array_equal(index.radius(queries, 5, order="row").indices, near.nonzero()[1])


@pytest.mark.parametrize("own_rows", [False, True])
def test_a_huge_k_is_selected_from_all_the_distances(own_rows, monkeypatch):
    rng = np.random.default_rng(0)
    data, mask = rng.integers(0, 9, (150, 2)), rng.random(150) < 0.8
    index, queries = Index(data, algorithm="kd_tree"), None if own_rows else data[:5] + 0.5
    for options in {"mask": mask}, {"max_distance": 4}:
        expected = index.knn(queries, 130, **options)
        with monkeypatch.context() as patch:
            patch.setattr("knnfast._engines.tree.LONGEST_WHOLE_LINE", 0)
            np.testing.assert_array_equal(index.knn(queries, 130, **options), expected)


def test_near_copies_in_many_dimensions():
    data = np.random.default_rng(0).random((5000, 12))
    queries = data[:300] + 0.003
    found = Index(data, algorithm="kd_tree").knn(queries, 1)
    np.testing.assert_array_equal(found, by_table(data, queries, 1, {}))
