"""The screen never changes an answer: with every tile, it equals the direct scan and the tree."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnfast._base.checks import as_points
from knnfast._base.metrics import resolve_metric
from knnfast._core.base import TARGETS
from knnfast._core.scan import tiles
from knnfast._engines import codes
from knnfast._engines.protocol import Search
from knnfast._engines.scan import ScanEngine
from knnfast._engines.tree import TreeEngine
from knnfast._parts.hits import pairs, within
from knnfast._parts.nearest import room_for_neighbors
from knnfast._parts.part import Part
from tests.awkward import instruction_set, outcome
from tests.engines.kinds import KINDS, clusters, one_wide_column

METRICS = ["euclidean", "euclidean", "sqeuclidean", "cosine", "manhattan"]


def nearest(engine, space, queries, k, radii=np.inf, mask=None):
    search = Search(space, queries, radii, mask)
    found = room_for_neighbors(search.size(engine), k)
    engine.nearest(search, found)
    return found


def screened_engines(data, space):
    """An engine for each tile, on the first instruction set that has it."""
    done = set()
    for target in TARGETS:
        with instruction_set(target):
            for tile in sorted(set(tiles()) - done):
                done.add(tile)
                with mock.patch.object(codes, "best_tile", lambda tile=tile: tile):
                    yield ScanEngine(data, space)


def assert_screens_agree(data, metric, search):
    data = as_points(data, "data")
    space = resolve_metric(metric, dims=data.shape[1])
    expected = outcome(lambda: search(TreeEngine(data, space), space))
    assert outcome(lambda: search(ScanEngine(data, space, queries=1), space)) == expected
    for engine in screened_engines(data, space):
        assert outcome(lambda engine=engine: search(engine, space)) == expected


def draw_case(kind, seed):
    rng = np.random.default_rng(seed)
    rows, dims = rng.choice([129, 515, 1100, 2500]), rng.choice([1, 3, 8, 16, 21, 48, 70, 93])
    points = as_points(KINDS[kind](rng, (rows + rng.choice([1, 5, 43]), dims)), "points")
    data, queries = points[:rows], points[rows:]
    if rng.random() < 0.3:
        queries = data[rng.integers(0, rows, len(queries))]
    mask = rng.random(rows) < rng.choice([0.02, 0.7]) if rng.random() < 0.3 else None
    return rng, data, queries, mask, str(rng.choice(METRICS))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32))
def test_nearest(kind, seed):
    rng, data, queries, mask, metric = draw_case(kind, [seed, *kind.encode()])
    k = int(rng.choice([1, 3, 16, 100]))
    assert_screens_agree(
        data,
        metric,
        lambda engine, space: nearest(engine, space, queries, k, mask=mask),
    )


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32))
def test_the_edge_of_a_radius(kind, seed):
    rng, data, queries, mask, metric = draw_case(kind, [seed, *kind.encode()])
    space, rank = resolve_metric(metric, dims=data.shape[1]), int(rng.choice([1, 20, 120]))
    found = nearest(ScanEngine(data, space, queries=1), space, queries, rank, 1e308)
    radii = np.minimum(found.distances[:, -1], 1e308)

    def search(engine, space):
        hits = within(
            [Part(engine)], Search(space, queries, radii, mask), len(queries), "by_distance"
        )
        return (*hits, *nearest(engine, space, queries, 5, radii, mask))

    assert_screens_agree(data, metric, search)


@pytest.mark.parametrize("kind", ["float32", "tight clusters", "grid", "rare outliers"])
def test_own_rows_and_pairs(kind):
    data = KINDS[kind](np.random.default_rng(0), (1100, 16))

    def search(engine, space):
        found = nearest(engine, space, None, 4)
        return (*found, pairs(engine, Search(space, None, float(np.median(found.distances)))))

    assert_screens_agree(data, "euclidean", search)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(
    ("kind", "dims"),
    [("float32", 10_000), ("a wide column", 10_000), ("extreme bytes", 32_768), ("uint8", 32_769)],
)
def test_very_many_columns(kind, dims, metric):
    points = KINDS[kind](np.random.default_rng(0), (132, dims))
    points[-1] = points.max()
    points[0] = points.min()
    assert_screens_agree(
        points[:130],
        metric,
        lambda engine, space: nearest(engine, space, points[129:], 3),
    )


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.startswith("float32")])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("nudge", [0, 1e-9])
def test_float32_estimates(kind, metric, nudge):
    rng = np.random.default_rng(0)
    for dims in (16, 48, 75, 200):
        points = KINDS[kind](rng, (604, dims))
        queries = points[600:].astype(float) * (1 + nudge)
        search = partial(nearest, queries=queries, k=5)
        assert_screens_agree(points[:600], metric, search)


@pytest.mark.parametrize("shift", [3, 1e3])
def test_queries_outside_the_data(shift):
    rng = np.random.default_rng(0)
    data, queries = rng.normal(size=(3000, 24)), rng.normal(size=(40, 24)) + shift
    assert_screens_agree(
        data, "euclidean", lambda engine, space: nearest(engine, space, queries, 7)
    )


def test_only_uneven_data_is_divided_into_cells():
    rng, space = np.random.default_rng(0), resolve_metric(None, None)

    def cells(points):
        return codes.encode(points, space, 1, queries=1000).cell_count

    assert cells(rng.normal(size=(5000, 32))) == 1
    assert cells(clusters(rng, (5000, 32), count=7)) >= 7
    assert cells(one_wide_column(1e3)(rng, (5000, 32))) > 10
