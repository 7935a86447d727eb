"""Tables equal the twins bit for bit, and searches equal what the tables say."""

import zlib
from functools import partial

import numpy as np
import pytest

import knnfast
from knnfast import MISSING, Index, reference
from knnfast._core.base import TARGETS
from knnfast._engines.formulas import direct, proxies
from tests.awkward import KINDS, instruction_set, outcome
from tests.metrics.spaces import SPACES, points_for, table_by

CODED = ["inner_product", "nan_euclidean"]


def seeded(*words):
    return np.random.default_rng(zlib.crc32(repr(words).encode()))


@pytest.mark.parametrize("name", SPACES)
def test_tables_equal_the_twins_on_every_instruction_set(name):
    for kind in KINDS:
        rng = seeded(name, kind)
        dims = rng.choice([1, 2, 3, 6, 9])
        space = SPACES[name](rng, dims)
        b = points_for(space, kind, rng, (19, dims))
        expected = outcome(partial(table_by, reference.cdist, b[:5], b, space))
        for target in TARGETS:
            with instruction_set(target):
                found = outcome(partial(table_by, knnfast.cdist, b[:5], b, space))
            np.testing.assert_equal(found, expected, f"{kind} on {target}")


@pytest.mark.parametrize("name", SPACES)
def test_searches_equal_the_twins(name):
    rng = seeded(name)
    space = SPACES[name](rng, 3)
    data, mask = points_for(space, "decimal grid", rng, (40, 3)), rng.random(40) < 0.8
    index, options = Index(data, **space), {"mask": mask, **space}
    r = float(np.nanmedian(table_by(knnfast.cdist, data, data, space)))
    assert outcome(lambda: index.knn(k=5, mask=mask)) == [*reference.knn(data, k=5, **options)]
    assert outcome(lambda: index.radius(None, r, mask=mask)) == [
        *reference.radius(data, None, r, **options)
    ]
    assert index.pairs(r, mask=mask).tolist() == reference.pairs(data, r, **options)


def check_against_table(rng, space, data, queries, **options):
    try:
        table = table_by(knnfast.cdist, data if queries is None else queries, data, space)
    except OverflowError:
        return
    mask = rng.random(len(data)) < 0.7 if rng.random() < 0.3 else None
    if mask is not None:
        table[:, ~mask] = np.nan
    if queries is None:
        np.fill_diagonal(table, np.nan)
    index, k = Index(data, **space, **options), int(rng.choice([1, 7, 40]))
    distances, rows = knnfast.select_k(table, k)
    rows[np.isnan(distances)], distances[np.isnan(distances)] = MISSING, np.inf
    found = index.knn(queries, k, mask=mask)
    np.testing.assert_array_equal(found.indices, rows)
    np.testing.assert_array_equal(found.distances, distances)

    if queries is not None and mask is None:  # the short way
        np.testing.assert_equal(tuple(index.knn(queries[-3:], k)), (distances[-3:], rows[-3:]))

    radii = distances[:, k // 2]
    near = index.knn(queries, k, max_distance=radii, mask=mask)
    np.testing.assert_array_equal(
        near.indices, np.where(distances <= radii[:, None], rows, MISSING)
    )
    is_hit = table <= radii[:, None]
    np.testing.assert_array_equal(index.count(queries, radii, mask=mask), is_hit.sum(axis=1))
    hits = index.radius(queries, radii, order="row", mask=mask)
    np.testing.assert_array_equal(hits.indices, np.nonzero(is_hit)[1])
    np.testing.assert_array_equal(hits.distances, table[is_hit])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CODED)
def test_codes_lose_no_row(name, target):
    for kind in KINDS:
        rng, space = seeded(name, kind, target), {"metric": name}
        points = points_for(space, kind, rng, (1600, rng.choice([1, 3, 8, 21])))
        with instruction_set(target):
            check_against_table(rng, space, points[:1581], points[1578:])


@pytest.mark.parametrize("name", [name for name in SPACES if name not in CODED])
def test_no_row_is_lost(name, monkeypatch):
    monkeypatch.setattr(proxies, "SECONDS_OF_OVERHEAD", 0)
    monkeypatch.setattr(proxies, "SECONDS_TO_NOMINATE", 0)
    monkeypatch.setattr(proxies.ProxyEngine, "_repays_proxies", lambda *_: True)
    for kind in KINDS:
        rng = seeded(name, kind)
        space = SPACES[name](rng, dims := rng.choice([2, 3, 12]))
        points = points_for(space, kind, rng, (230, dims))
        algorithm = rng.choice(["kd_tree", "brute"])
        data, queries = (points[:70], None) if rng.random() < 0.3 else (points[:210], points[205:])
        check_against_table(rng, space, data, queries, algorithm=str(algorithm))


@pytest.mark.sanitize
@pytest.mark.parametrize("name", [*CODED, "mahalanobis", "canberra"])
def test_own_rows_in_small_chunks_on_threads(name, monkeypatch):
    monkeypatch.setattr(direct, "HITS_A_GROUP", 2**9)
    monkeypatch.setattr(proxies, "VALUES_AT_ONCE", 2**11)
    rng = seeded(name)
    space = SPACES[name](rng, 5)
    for kind in "float32", "duplicates":
        check_against_table(rng, space, points_for(space, kind, rng, (600, 5)), None, workers=2)


@pytest.mark.parametrize("name", [*CODED, "mahalanobis", "weighted p=2"])
@pytest.mark.parametrize("scale", [0, 1e-200, 1e9, 1e120, 1e200])
def test_queries_far_from_the_data(name, scale):
    rng = seeded(name, scale)
    space = SPACES[name](rng, 6)
    check_against_table(rng, space, rng.normal(size=(1100, 6)), scale * rng.normal(size=(70, 6)))


def test_long_rows_end_a_search_for_products_early_and_lose_nothing():
    rng = seeded("lengths")
    data = rng.normal(size=(6000, 24)) * rng.lognormal(size=(6000, 1))
    check_against_table(rng, {"metric": "inner_product"}, data, rng.normal(size=(50, 24)))


@pytest.mark.parametrize("metric", ["canberra", "braycurtis"])
def test_ratios_take_the_tree_only_where_neighbours_are_near(metric):
    rng = seeded(metric)
    data = rng.normal(size=(4000, 40))
    assert Index(data, metric).algorithm == "brute"
    assert Index(data[:, :2], metric).algorithm == "kd_tree"
    check_against_table(rng, {"metric": metric}, data[:, :2], rng.normal(size=(90, 2)))
