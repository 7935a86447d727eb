"""The metrics that count columns: tables equal the twins, and searches what the tables say."""

import pickle
import tracemalloc

import numpy as np
import pytest

import knnfast
from knnfast import Index, reference
from knnfast._core.base import TARGETS
from tests.awkward import instruction_set, outcome
from tests.metrics.test_searches import check_against_table, seeded

BOOLEAN = ["hamming", "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
METRICS = [*BOOLEAN, "bit_hamming", "bit_jaccard"]
CATEGORIES = {
    "booleans": np.array([False, True]),
    "bytes": np.array([0, 1, 2, 255], np.uint8),
    "zeros": np.array([0.0, -0.0]),
    "signs": np.array([-1, 1], np.int8),
    "halves": np.array([0, 0.5, 1, 3], np.float16),
    "large codes": np.array([0, 1, 256, 2**31 - 1]),
    "too large": np.array([0, 1, 2**31, 2**32, 2**52 + 1]),
    "extremes": np.array([0, 5e-324, 1, 1 + 2**-52, -1e308, 1e308]),
}


def rows_for(metric, rng, count, columns, shares=(0, 0.03, 0.5, 0.5, 0.9, 1)):
    truths = rng.random((count, columns)) < rng.choice(shares, (count, 1))
    return np.packbits(truths, axis=1) if metric.startswith("bit_") else truths


@pytest.mark.sanitize
@pytest.mark.parametrize("metric", [*METRICS, "matching", "sokalmichener"])
def test_tables_equal_the_twins_on_every_instruction_set(metric):
    for columns, count in (1, 3), (21, 70), (32, 9), (77, 9), (1030, 7):
        b = rows_for(metric, seeded(metric, columns), count, columns)
        expected = reference.cdist(b[:5], b, metric)
        for target in TARGETS:
            with instruction_set(target):
                assert knnfast.cdist(b[:5], b, metric).tolist() == expected, target


@pytest.mark.parametrize("metric", BOOLEAN)
def test_tables_are_scipys(metric):
    distance = pytest.importorskip("scipy.spatial.distance")
    rng = seeded(metric)
    a, b = rows_for(metric, rng, 19, 45), rows_for(metric, rng, 8300, 45)
    expected = np.nan_to_num(distance.cdist(a, b, metric))  # two empty rows are at 0
    np.testing.assert_allclose(knnfast.cdist(a, b, metric), expected, rtol=1e-15)


@pytest.mark.parametrize("metric", METRICS)
def test_searches_equal_the_tables_on_every_instruction_set(metric):
    for target in TARGETS:
        for columns, shares in (6, [0.3]), (70, [0, 0.03, 0.5, 1]), (300, [0.004]), (1100, [0.4]):
            rng = seeded(metric, target, columns)
            points = rows_for(metric, rng, 1111, columns, shares)
            with instruction_set(target):
                queries = points[-11:] if rng.random() < 0.8 else None
                check_against_table(
                    rng, {"metric": metric}, points[: 1102 if queries is not None else 530], queries
                )


@pytest.mark.sanitize
@pytest.mark.parametrize("metric", METRICS)
def test_searches_equal_the_twins(metric):
    rng = seeded(metric)
    data, mask = rows_for(metric, rng, 24, 11), rng.random(24) < 0.8
    index, options = Index(data, metric), {"mask": mask, "metric": metric}
    r = float(np.median(knnfast.cdist(data, data, metric)))
    assert outcome(lambda: index.knn(k=5, mask=mask)) == [*reference.knn(data, k=5, **options)]
    assert outcome(lambda: index.knn(data[:3], 4)) == [
        *reference.knn(data, data[:3], 4, metric=metric)
    ]
    assert index.pairs(r, mask=mask).tolist() == reference.pairs(data, r, **options)


@pytest.mark.parametrize("metric", ["bit_hamming", "jaccard"])
def test_pairs_of_many_stripes(metric):
    data = rows_for(metric, seeded(metric), 1100, 24, [0.4])
    table = knnfast.cdist(data, data, metric)
    r = np.quantile(table, 0.02)
    assert Index(data, metric).pairs(r).tolist() == np.argwhere(np.triu(table <= r, 1)).tolist()


@pytest.mark.sanitize
@pytest.mark.parametrize("held", CATEGORIES)
def test_hamming_compares_values_whatever_the_queries_hold(held):
    rng = seeded(held)
    data = rng.choice(CATEGORIES[held], (70, 37))
    for target in TARGETS:
        with instruction_set(target):
            index = Index(data, "hamming")
            np.testing.assert_array_equal(index.data, data)
            for values in CATEGORIES.values():
                queries = rng.choice(values, (5, 37))
                expected = (queries.astype(float)[:, None] != data.astype(float)).mean(axis=2)
                np.testing.assert_array_equal(knnfast.cdist(queries, data, "hamming"), expected)
                np.testing.assert_array_equal(index.knn(queries, 3), knnfast.select_k(expected, 3))
            assert outcome(lambda: index.knn(k=2)) == outcome(  # noqa: B023
                lambda: knnfast.knn(data, k=2, metric="hamming", mask=np.ones(70, bool))
            )


@pytest.mark.parametrize("held", CATEGORIES)
def test_any_value_but_zero_is_true(held):
    data = seeded(held).choice(CATEGORIES[held], (9, 40))
    expected = knnfast.cdist(data != 0, data != 0, "dice")
    np.testing.assert_array_equal(knnfast.cdist(data, data, "dice"), expected)
    np.testing.assert_array_equal(Index(data, "dice").data, data)


def test_packed_boolean_and_sparse_forms_agree():
    sparse = pytest.importorskip("scipy.sparse")
    truths = rows_for("jaccard", seeded("forms"), 300, 100)
    packed, compressed = np.packbits(truths, axis=1), sparse.csr_array(truths)
    expected = knnfast.knn(truths, truths[:20], 9, metric="jaccard")
    for data, queries, metric in [
        (packed, packed[:20], "bit_jaccard"),
        (packed.astype(int), packed[:20].tolist(), "bit_jaccard"),
        (compressed, truths[:20], "jaccard"),
        (truths, compressed[:20], "jaccard"),
    ]:
        np.testing.assert_array_equal(knnfast.knn(data, queries, 9, metric=metric), expected)


@pytest.mark.parametrize("metric", ["hamming", "russellrao", "bit_jaccard"])
def test_updates_and_saving(metric, tmp_path):
    data = rows_for(metric, seeded(metric), 400, 50).astype(np.uint8)
    data[350:] *= 3  # which the first segment has no codes for
    index = Index(data[:0], metric)
    for start, stop in (0, 340), (340, 399), (399, 400):
        index.add(data[start:stop])
        index.knn(data[0])
    index.remove(np.arange(0, 400, 7))
    live = np.arange(400) % 7 > 0
    expected = knnfast.knn(data, data[345:355], 6, metric=metric, mask=live)
    index.save(path := tmp_path / "index.npz")
    for each in index, knnfast.load(path), pickle.loads(pickle.dumps(index)):
        np.testing.assert_array_equal(each.knn(data[345:355], 6), expected)
        np.testing.assert_array_equal(each.knn(data[345], 6).indices, expected.indices[0])
        np.testing.assert_array_equal(each.data, data[live])


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "bit_hamming"])
def test_an_index_takes_little_more_than_its_bits(metric):
    data = rows_for(metric, seeded(metric), 20_000, 64)
    Index(data[:9], metric)
    tracemalloc.start()
    try:
        index = Index(data, metric)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert len(index) * 8 <= held <= 1.25 * len(index) * 8


@pytest.mark.parametrize("value", [-1, 256, 0.5])
def test_packed_rows_must_be_bytes(value):
    good, bad = [[1, 2]], np.array([[1, 2], [3, value]])
    index = Index(good, "bit_hamming")
    for call in index.knn, index.add, lambda x: knnfast.cdist(good, x, "bit_jaccard"):
        with pytest.raises(ValueError, match=r"not a byte.*np\.packbits.* row 1, column 1"):
            call(bad)


def test_rows_of_too_many_bits_are_refused():
    with pytest.raises(ValueError, match="134,217,728 bits, but the limit is 134,217,696"):
        Index(np.empty((0, 2**24), np.uint8), "bit_hamming")


@pytest.mark.parametrize("metric", ["bit_hamming", "bit_jaccard"])
def test_rows_too_wide_for_a_whole_group_of_queries(metric):
    data = rows_for(metric, seeded(metric), 45, 70_000)
    truths = np.unpackbits(data, axis=1)
    differ = np.array([(truths != row).sum(axis=1) for row in truths])
    either = np.array([(truths | row).sum(axis=1) for row in truths]).clip(1)
    expected = differ if metric == "bit_hamming" else differ / either
    np.testing.assert_array_equal(knnfast.cdist(data, data, metric), expected)
    check_against_table(seeded(metric), {"metric": metric}, data, None)


def test_categories_of_several_stripes_and_runs():
    rng = seeded("categories")
    for levels in 2, 5:  # the queries have one more
        data, queries = rng.integers(0, levels, (1100, 250)), rng.integers(0, levels + 1, (9, 250))
        queries[::2] %= levels
        expected = (queries[:, None] != data).mean(axis=2)
        np.testing.assert_array_equal(knnfast.cdist(queries, data, "hamming"), expected)
        for asked in queries, queries, None:
            check_against_table(rng, {"metric": "hamming"}, data, asked)


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "russellrao", "bit_hamming"])
def test_the_interfaces_agree(metric):
    neighbors = pytest.importorskip("knnfast.neighbors")
    dask = pytest.importorskip("dask.array")
    from knnfast.dask import knn

    data, labels = rows_for(metric, seeded(metric), 90, 40), np.arange(90) % 3
    expected = knnfast.knn(data, data[:7], 4, metric=metric)
    spread = knn(dask.from_array(data, (32, -1)), data[:7], 4, metric=metric)
    np.testing.assert_array_equal([each.compute(scheduler="sync") for each in spread], expected)
    predicted = knnfast.classify(data, labels, data[:7], 1, metric=metric)
    np.testing.assert_array_equal(predicted, labels[expected.indices[:, 0]])
    if metric in BOOLEAN:
        model = neighbors.NearestNeighbors(n_neighbors=4, metric=metric).fit(data)
        assert model.backend_ == "knnfast"
        np.testing.assert_array_equal(model.kneighbors(data[:7]), expected)
        np.testing.assert_array_equal(
            neighbors.BallTree(data, metric=metric).query(data[:7], 4), expected
        )


@pytest.mark.parametrize("metric", ["jaccard", "bit_hamming"])
def test_bits_are_not_scaled(metric):
    with pytest.raises(ValueError, match="scaling would change the bits"):
        knnfast.classify([[0, 1], [1, 0]], [0, 1], [[0, 1]], 1, metric=metric, scale="minmax")
