"""Zones, prefixes, products and hidden copies change no answer, with any tile."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import knnfast
from knnfast._base.checks import as_points
from knnfast._base.metrics import resolve_metric
from knnfast._engines import codes, copies, prefix, scan, zones
from knnfast._engines.protocol import Search
from knnfast._parts.hits import pairs, within
from knnfast._parts.part import Part
from tests.awkward import outcome
from tests.engines.kinds import KINDS, low_rank
from tests.engines.test_screen import assert_screens_agree, nearest
from tests.hardening.calls import forced

METRICS = ["euclidean", "euclidean", "sqeuclidean", "cosine"]


def draw_search(rng, data, queries, metric):
    """Every goal, with radii that end exactly on a row."""
    k = int(rng.choice([1, 3, 15]))
    mask = rng.random(len(data)) < rng.choice([0.05, 0.7]) if rng.random() < 0.3 else None
    space = resolve_metric(metric, dims=data.shape[1])
    direct = scan.ScanEngine(data, space, queries=1)
    lone = [nearest(direct, space, query[None], k, 1e308).distances[0, -1] for query in queries]
    radii = np.minimum(lone, 1e308)

    def search(engine, space):
        near = Search(space, queries, radii, mask)
        engine.count(near, counts := np.empty(len(queries), np.intp))
        hits = within([Part(engine)], near, len(queries), "by_distance")
        return (counts, *hits, *nearest(engine, space, queries, k, mask=mask))

    return search


def draw_points(kind, rng, rows, dims, queries):
    points = as_points(KINDS[kind](rng, (rows + queries, dims)), "points")
    return points[:rows], points[-queries:] if rng.random() < 0.7 else points[:queries]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**32))
def test_zones_and_prefixes(kind, seed):
    rng = np.random.default_rng([seed, *kind.encode()])
    rows, dims = rng.choice([130, 300, 600]), rng.choice([2, 5, 16, 37, 70, 131])
    data, queries = draw_points(kind, rng, rows, dims, rng.choice([1, 9, 19]))
    metric = str(rng.choice(METRICS))
    shapes = [(2, 0), (40, 0), (100, 0), (0, 8), (0, 32), (25, 8), (7, 16)]
    with forced(*shapes[rng.integers(len(shapes))]):
        assert_screens_agree(data, metric, draw_search(rng, data, queries, metric))


@pytest.mark.sanitize
@pytest.mark.parametrize("shape", [(30, 0), (0, 8), (30, 8), (600, 0)])
@pytest.mark.parametrize("kind", ["low rank", "grid", "duplicates"])
def test_own_rows_and_pairs(kind, shape):
    data = KINDS[kind](np.random.default_rng(0), (700, 24))

    def search(engine, space):
        found = nearest(engine, space, None, 30 if shape[0] == 600 else 4)
        return (*found, pairs(engine, Search(space, None, float(np.median(found.distances)))))

    with forced(*shape):
        assert_screens_agree(data, "euclidean", search)


@pytest.mark.parametrize("shape", [(60, 0), (0, 8), (60, 8)])
@pytest.mark.parametrize("filled", [1, 2])
def test_bounds_that_are_tight(shape, filled):
    """On a line, a gap or a prefix is the whole distance, so any slack that is missing shows."""
    rng = np.random.default_rng(filled)
    points = np.zeros((1200, 16))
    points[:, :filled] = rng.integers(0, 128, (1200, filled))
    points[:, filled : 2 * filled] = points[:, :filled]
    data, queries = points[:1000], points[1000:]
    with forced(*shape):
        assert_screens_agree(data, "euclidean", draw_search(rng, data, queries, "euclidean"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("has_codes", [False, True])
def test_products(kind, has_codes):
    """Without codes, a scan starts with 16 bits. With them, it takes long queries to bytes."""
    rng = np.random.default_rng([has_codes, *kind.encode()])
    dims = rng.choice([96, 128, 150] if has_codes else [16, 33, 64])
    data, queries = draw_points(kind, rng, 520, dims, rng.choice([12, 12, 33]))
    metric = str(rng.choice(METRICS))
    if has_codes and float(np.abs(queries).max()) < 1e300:
        queries = queries.astype(float) * rng.choice([30, -30])
    with mock.patch.object(scan, "encode", codes.encode if has_codes else lambda *_: None):
        assert_screens_agree(data, metric, draw_search(rng, data, queries, metric))


@pytest.mark.sanitize
@pytest.mark.parametrize("dims", [40, 100])
def test_products_of_own_rows(dims):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(500, dims)) * rng.lognormal(sigma=3, size=(500, 1))

    def search(engine, space):
        found = nearest(engine, space, None, 3)
        return (*found, pairs(engine, Search(space, None, float(np.median(found.distances)))))

    assert_screens_agree(data, "euclidean", search)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan"])
@pytest.mark.parametrize("highest", [1, 100, 255])
@pytest.mark.parametrize("stray", [0, 0.5, 0.3, 1e-170, -1, 256])
def test_exact_codes(metric, highest, stray):
    """One value that the sample misses, in the data or in a query, must be measured after all."""
    rng = np.random.default_rng(0)
    points = rng.integers(0, highest + 1, (1510, 9)).astype(float)
    points[1500:, 0], points[700:703] = 0, points[1500:1503]
    for row in 701, 1501:
        changed = points.copy()
        changed[row, 0] = stray
        data, queries = changed[:1500], changed[1500:]
        with forced():
            assert_screens_agree(data, metric, draw_search(rng, data, queries, metric))


def test_the_stretch_of_axes_is_bounded_closely():
    rng = np.random.default_rng(0)
    square = np.rint(400 * np.linalg.qr(rng.normal(size=(300, 60)))[0].T)
    for axes in square, square[[0, 0, 1]], rng.integers(-127, 128, (9, 4)).astype(float):
        assert prefix._longest_stretch(axes) >= np.linalg.norm(axes, 2)
    assert prefix._longest_stretch(square) < 1.005 * np.linalg.norm(square, 2)
    assert prefix._longest_stretch(np.zeros((7, 8))) >= 1


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "uint8"])
def test_copies_are_found_by_value(dtype):
    rng = np.random.default_rng(0)
    values = np.eye(11)[rng.integers(0, 11, 2000)] * rng.integers(0, 2, (2000, 1))
    data = np.where(values, values, rng.choice([0.0, -0.0], values.shape)).astype(dtype)
    found = copies.find_copies(data)
    assert found.first_few(3).sum() == 3 * 12
    assert found.first_few(2, np.arange(2000) >= 1000)[1000:].sum() == 2 * 12
    assert copies.find_copies(rng.integers(0, 256, (2000, 11)).astype(dtype)) is None


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_hidden_copies_change_no_answer(metric):
    rng = np.random.default_rng(0)
    data = (rng.random((1500, 20)) < 0.04).astype("float32")
    mask = rng.random(1500) < 0.5

    def answers(algorithm):
        index = knnfast.Index(data, metric, algorithm=algorithm)
        calls = [(None, 4, None), (None, 4, mask), (data[:50], 9, mask), (data[3], 2, None)]
        return [
            outcome(lambda q=q, k=k, shown=shown: index.knn(q, k, mask=shown))
            for q, k, shown in calls
        ]

    assert answers("brute") == answers("kd_tree")


def test_only_data_with_structure_gets_zones_and_a_prefix():
    rng, space = np.random.default_rng(0), resolve_metric(None, None)
    noise = rng.standard_normal((8200, 200), "float32")
    plain = codes.encode(noise, space, 1, np.inf)
    assert (plain.zone_count, plain.tiled.axes) == (0, 200)
    data = low_rank(rng, noise.shape).astype("float32")
    shaped = codes.encode(data, space, 1, np.inf)
    assert shaped.zone_count >= zones.LEAST_ZONES
    assert shaped.tiled.axes == 32
    assert codes.encode(data, space, 1, queries=100).zone_count == 0
    assert codes.encode(noise.reshape(-1, 8200), space, 1, np.inf) is None

    index = knnfast.Index(data, algorithm="brute")
    by_tree = knnfast.knn(data, data[:300] + 0.1, 5, algorithm="kd_tree")
    assert outcome(lambda: index.knn(data[:300] + 0.1, 5, workers=2)) == outcome(lambda: by_tree)
    assert index.knn(data[0] + 0.1, 5).indices.tolist() == by_tree.indices[0].tolist()
