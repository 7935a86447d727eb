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
from knnfast._engines.scan import ScanEngine
from knnfast._engines.tree import TreeEngine
from knnfast._parts import hits as hits_module
from tests.awkward import instruction_set, outcome
from tests.engines.kinds import KINDS, clusters, one_wide_column

METRICS = ["euclidean", "euclidean", "sqeuclidean", "cosine", "manhattan"]


def screened_engines(data, measure):
    """An engine for each tile, on the first instruction set that has it."""
    done = set()
    for target in TARGETS:
        with instruction_set(target):
            for tile in sorted(set(tiles()) - done):
                done.add(tile)
                with mock.patch.object(codes, "best_tile", lambda tile=tile: tile):
                    yield ScanEngine(data, measure)


def assert_screens_agree(data, metric, search):
    data, measure = as_points(data, "data"), resolve_metric(metric, None)
    expected = outcome(lambda: search(TreeEngine(data, measure), measure))
    assert outcome(lambda: search(ScanEngine(data, measure, queries=1), measure)) == expected
    for engine in screened_engines(data, measure):
        assert outcome(lambda engine=engine: search(engine, measure)) == expected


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
        lambda engine, measure: hits_module.nearest(engine, measure, queries, k, mask=mask),
    )


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32))
def test_the_edge_of_a_radius(kind, seed):
    rng, data, queries, mask, metric = draw_case(kind, [seed, *kind.encode()])
    measure, rank = resolve_metric(metric, None), int(rng.choice([1, 20, 120]))
    found = hits_module.nearest(ScanEngine(data, measure, queries=1), measure, queries, rank, 1e308)
    radii = np.minimum(found.distances[:, -1], 1e308)

    def search(engine, measure):
        hits = hits_module.within(engine, measure, queries, radii, mask)
        return (*hits, *hits_module.nearest(engine, measure, queries, 5, radii, mask))

    assert_screens_agree(data, metric, search)


@pytest.mark.parametrize("kind", ["float32", "tight clusters", "grid", "rare outliers"])
def test_own_rows_and_pairs(kind):
    data = KINDS[kind](np.random.default_rng(0), (1100, 16))

    def search(engine, measure):
        found = hits_module.nearest(engine, measure, None, 4)
        return (*found, hits_module.pairs(engine, measure, float(np.median(found.distances))))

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
        lambda engine, measure: hits_module.nearest(engine, measure, points[129:], 3),
    )


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.startswith("float32")])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("nudge", [0, 1e-9])
def test_float32_estimates(kind, metric, nudge):
    rng = np.random.default_rng(0)
    for dims in (16, 48, 75, 200):
        points = KINDS[kind](rng, (604, dims))
        queries = points[600:].astype(float) * (1 + nudge)
        search = partial(hits_module.nearest, queries=queries, k=5)
        assert_screens_agree(points[:600], metric, search)


@pytest.mark.parametrize("shift", [3, 1e3])
def test_queries_outside_the_data(shift):
    rng = np.random.default_rng(0)
    data, queries = rng.normal(size=(3000, 24)), rng.normal(size=(40, 24)) + shift
    assert_screens_agree(
        data, "euclidean", lambda engine, measure: hits_module.nearest(engine, measure, queries, 7)
    )


def test_only_uneven_data_is_divided_into_cells():
    rng, measure = np.random.default_rng(0), resolve_metric(None, None)

    def cells(points):
        return codes.encode(points, measure, 1, queries=1000).cell_count

    assert cells(rng.normal(size=(5000, 32))) == 1
    assert cells(clusters(rng, (5000, 32), count=7)) >= 7
    assert cells(one_wide_column(1e3)(rng, (5000, 32))) > 10
