"""What another thread might do between the steps of a search, done here at a fixed moment."""

import numpy as np
import pytest

from knnfast._base.metrics import resolve_metric
from knnfast._engines.protocol import Search
from knnfast._engines.scan import ScanEngine
from knnfast._engines.tree import TreeEngine
from knnfast._parts import hits, nearest
from knnfast._parts.part import Part

pytestmark = pytest.mark.sanitize
both_engines = pytest.mark.parametrize("engine", [TreeEngine, ScanEngine])
METRIC = resolve_metric("euclidean", dims=3)
DATA = np.random.default_rng(0).random((700, 3))
SEARCHES = {
    "nearest": lambda *asked: nearest.fill_nearest(nearest.room_for_neighbors(9, 1), *asked),
    "count": lambda *asked: hits.count(*asked, 9),
    "within": lambda *asked: hits.within(*asked, 9, "by_distance"),
}


def assert_change_is_noticed(goal, engine, queries, radii):
    with pytest.raises(RuntimeError, match="changed"):
        SEARCHES[goal]([Part(engine(DATA, METRIC))], Search(METRIC, queries, radii))


@both_engines
@pytest.mark.parametrize("goal", SEARCHES)
def test_a_query_is_spoiled_after_its_check(engine, goal):
    queries = DATA[:9].copy()
    queries[4, 1] = np.nan
    assert_change_is_noticed(goal, engine, queries, 0.1)


def change_after_counting(monkeypatch, change):
    monkeypatch.setattr(hits, "MOST_QUERIES_AT_ONCE", 0)
    monkeypatch.setattr(hits, "_require_room", lambda *_: change())


@both_engines
@pytest.mark.parametrize("radius", [0, 2], ids=["fewer hits", "more hits"])
def test_a_radius_changes_before_its_hits_are_found_again(monkeypatch, engine, radius):
    radii = np.full(9, 0.3)
    monkeypatch.setattr(hits, "MOST_WAITING_BYTES", 0)
    change_after_counting(monkeypatch, lambda: radii.fill(radius))
    assert_change_is_noticed("within", engine, DATA[:9], radii)


def test_a_query_is_spoiled_before_its_logged_hits_are_measured(monkeypatch):
    queries = DATA[:9].copy()
    change_after_counting(monkeypatch, lambda: queries.fill(np.nan))
    assert_change_is_noticed("within", TreeEngine, queries, 0.3)


def test_the_data_is_spoiled_before_its_tree_is_built():
    lowest_nan = np.full(DATA.shape, -1).view(float)  # its sketch is the least integer
    rows = TreeEngine(lowest_nan, METRIC).tree.rows[: 4 * len(DATA)].view(np.int32)
    assert sorted(rows) == list(range(len(DATA)))
