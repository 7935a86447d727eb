"""What another thread might do between the steps of a search, done here at a fixed moment."""

import numpy as np
import pytest
from knnfast._metrics import resolve_metric
from knnfast._scan import ScanEngine
from knnfast._tree import TreeEngine

from knnfast import _queries

pytestmark = pytest.mark.sanitize
MEASURE = resolve_metric(None, None)
DATA = np.random.default_rng(0).random((700, 3))


@pytest.mark.parametrize("engine", [TreeEngine, ScanEngine])
@pytest.mark.parametrize(
    ("search", "k_or_radius"),
    [(_queries.nearest, 1), (_queries.count, 0.1), (_queries.within, 0.1)],
)
def test_a_query_is_spoiled_after_its_check(engine, search, k_or_radius):
    queries = DATA[:9].copy()
    queries[4, 1] = np.nan
    with pytest.raises(RuntimeError, match="changed"):
        search(engine(DATA, MEASURE), MEASURE, queries, k_or_radius)


def change_after_counting(monkeypatch, change):
    make_room = _queries._Room.offsets

    def change_and_make_room(room, counts):
        change()
        return make_room(room, counts)

    monkeypatch.setattr(_queries._Room, "offsets", change_and_make_room)


@pytest.mark.parametrize("radius", [0, 2], ids=["fewer hits", "more hits"])
def test_a_radius_changes_after_its_hits_are_counted(monkeypatch, radius):
    radii = np.full(9, 0.3)
    change_after_counting(monkeypatch, lambda: radii.fill(radius))
    with pytest.raises(RuntimeError, match="changed"):
        _queries.within(ScanEngine(DATA, MEASURE), MEASURE, DATA[:9], radii)


@pytest.mark.parametrize("engine", [TreeEngine, ScanEngine])
def test_a_query_is_spoiled_after_its_hits_are_counted(monkeypatch, engine):
    queries = DATA[:9].copy()
    change_after_counting(monkeypatch, lambda: queries.fill(np.nan))
    with pytest.raises(RuntimeError, match="changed"):
        _queries.within(engine(DATA, MEASURE), MEASURE, queries, 0.3)


def test_the_data_is_spoiled_before_its_tree_is_built():
    lowest_nan = np.full(DATA.shape, -1).view(float)  # its sketch is the least integer
    rows = TreeEngine(lowest_nan, MEASURE).tree.rows[: 4 * len(DATA)].view(np.int32)
    assert sorted(rows) == list(range(len(DATA)))
