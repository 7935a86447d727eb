"""Hits are the same however they are cut into slabs, chunks and parts."""

import numpy as np
import pytest

import knnfast
from knnfast import Index
from knnfast._engines import scan
from knnfast._parts import hits, nearest, part
from tests.parts.histories import segments_kept

pytestmark = pytest.mark.sanitize
both_engines = pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
POINTS = np.random.default_rng(0).integers(0, 9, (1500, 3))


def expected_hits(table, is_hit, order):
    queries, rows = np.nonzero(is_hit)
    distances = table[queries, rows]
    ranks = np.lexsort((rows, distances, queries) if order == "distance" else (rows, queries))
    return np.append(0, is_hit.sum(axis=1).cumsum()), rows[ranks], distances[ranks]


@pytest.fixture(params=[0, 20_000, 2**30], ids=["none wait", "some wait", "all wait"])
def small_pieces(request, monkeypatch):
    monkeypatch.setattr(hits, "MOST_WAITING_BYTES", request.param)
    monkeypatch.setattr(part, "SLAB_VALUES", 1600)
    monkeypatch.setattr(scan, "HITS_A_GROUP", 2000)
    monkeypatch.setattr(nearest, "SLOTS_A_BLOCK", 500)
    monkeypatch.setattr("knnfast._base.checks.VALUES_A_PASS", 100)


@both_engines
@pytest.mark.parametrize("order", ["distance", "row"])
@pytest.mark.usefixtures("small_pieces")
def test_a_changed_index(algorithm, order):
    queries, live = np.asfortranarray(POINTS[:330]), np.arange(1500) % 7 > 0
    table, radii = knnfast.cdist(queries, POINTS), np.arange(330) % 6.0
    with segments_kept():
        index = Index(POINTS[:1100], algorithm=algorithm, workers=2)
        index.add(POINTS[1100:])
        index.remove(np.flatnonzero(~live))
        found = index.radius(queries, radii, order=order)
    is_hit = (table <= radii[:, None]) & live
    np.testing.assert_equal(tuple(found), expected_hits(table, is_hit, order))


@both_engines
@pytest.mark.usefixtures("small_pieces")
def test_own_rows_after_removals(algorithm):
    live, table = np.arange(1500) % 7 > 0, knnfast.cdist(POINTS, POINTS)
    index = Index(POINTS, algorithm=algorithm, workers=2)
    index.remove(np.flatnonzero(~live))
    may_meet = live & live[:, None] & ~np.eye(1500, dtype=bool)
    is_hit = (table <= 4) & may_meet
    np.testing.assert_equal(tuple(index.radius(None, 4)), expected_hits(table, is_hit, "distance"))
    np.testing.assert_equal(index.pairs(4), np.argwhere(np.triu(is_hit)))
    for mask in live, np.arange(1500) % 20 == 1:
        distances, rows = knnfast.select_k(np.where(may_meet & mask, table, np.inf), 3)
        rows[~live] = knnfast.MISSING
        np.testing.assert_equal(tuple(index.knn(None, 3, mask=mask)), (distances, rows))


def test_a_flock_that_finds_too_much_to_log():
    line = np.random.default_rng(0).permutation(300_000)[:, None]
    found = Index(line, algorithm="kd_tree").radius([[0], [1e9], [-1]], 1e6)
    assert found.offsets.tolist() == [0, 300_000, 300_000, 600_000]
    np.testing.assert_equal(found.indices, np.tile(line.argsort(axis=None), 2))


@pytest.mark.parametrize("dtype", ["i1", "f8"])
def test_a_bad_value_in_queries_that_are_converted_later(monkeypatch, dtype):
    monkeypatch.setattr("knnfast._base.checks.VALUES_A_PASS", 100)
    queries = np.asfortranarray(POINTS[:, :2] % 2, dtype)
    queries[1234, 0] = np.nan if dtype == "f8" else -128
    with pytest.raises(ValueError, match="row 1234, column 0"):
        Index([[0, 0]], "haversine").knn(queries)
