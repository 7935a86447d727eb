"""`auto` on data where one engine is several times faster than the other."""

import itertools
import math

import numpy as np
import pytest

import knnfast
from knnfast._base.metrics import resolve_metric
from knnfast._engines import auto, costs, near_first
from knnfast._engines.auto import AutoEngine
from knnfast._engines.choose import best_algorithm, filled_dimension
from knnfast._engines.protocol import Search
from knnfast._engines.scan import ScanEngine
from knnfast._engines.tree import TreeEngine
from knnfast._parts.nearest import room_for_neighbors

EUCLIDEAN = resolve_metric("euclidean", dims=3)


def noise(rows, dims):
    return np.random.default_rng(0).normal(size=(rows, dims))


def flat(rows, filled, dims):
    return noise(rows, filled) @ np.random.default_rng(1).normal(size=(filled, dims))


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (lambda: noise(10_000, 3), {}, "kd_tree"),
        (lambda: noise(10_000, 15), {}, "brute"),
        (lambda: noise(500, 100), {}, "brute"),
        (lambda: noise(100_000, 10), {"metric": "chebyshev"}, "kd_tree"),
        (lambda: flat(100_000, 2, 16), {}, "kd_tree"),
        (lambda: noise(800, 64).repeat(25, axis=0) + 0.02 * noise(20_000, 64), {}, "brute"),
        (lambda: noise(140_000, 8).clip(1.5) - 1.5, {}, "kd_tree"),
        (lambda: flat(20_000, 3, 50), {"p": 3}, "kd_tree"),
        (lambda: noise(5000, 2) / 10, {"metric": "haversine"}, "kd_tree"),
    ],
)
def test_the_choice(data, options, expected):
    assert knnfast.Index(data(), **options).algorithm == expected


def test_few_queries_get_no_tree():
    assert best_algorithm(noise(100_000, 3), EUCLIDEAN, 1, 1) == "brute"
    assert best_algorithm(noise(100_000, 3), EUCLIDEAN, 10_000, 1) == "kd_tree"


@pytest.mark.parametrize("filled", [1, 2, 4, 8])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_the_probe_finds_the_filled_dimension(filled, metric):
    found = filled_dimension(flat(30_000, filled, 30), resolve_metric(metric, dims=30))
    assert found == pytest.approx(filled, rel=0.35)


@pytest.mark.parametrize("scale", [0, 1e-320, 1e307])
@pytest.mark.filterwarnings("error")
def test_the_probe_takes_any_scale(scale):
    data = scale * noise(3000, 12)
    assert knnfast.Index(data).knn(data[0]).indices.tolist() == [0]


def engines_of(index):
    return set(index._store.state.segments[0].engine._engines)


@pytest.fixture
def rigged(monkeypatch):
    """Every search is reviewed, builds are free, and the other engine wins each trial."""
    monkeypatch.setattr(auto, "LEAST_PATIENCE", -1.0)
    monkeypatch.setattr(costs, "QUERIES_WORTH_A_PROBE", 1)
    monkeypatch.setattr(AutoEngine, "_price", lambda *_: -math.inf)
    times, timed = (8.0**-n for n in itertools.count(20)), AutoEngine._trial
    monkeypatch.setattr(AutoEngine, "_trial", lambda *given: min(timed(*given), next(times)))
    monkeypatch.setattr(costs, "best_scan_seconds", lambda *_: 0)
    monkeypatch.setattr(costs, "tree_seconds_to_measure", lambda *_: 0)


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"p": 0.3}, {"boxsize": 3}], ids=str)
@pytest.mark.parametrize("scale", [1, 0, 1e-320, 1e150])
@pytest.mark.filterwarnings("error")
def test_a_change_of_engine_changes_no_answer(rigged, options, scale):
    data, queries = np.split(scale * noise(340, 24), [300])
    radius = knnfast.knn(data, queries[0], 9, **options).distances[-1]
    index, scan = (knnfast.Index(data, algorithm=name, **options) for name in ("auto", "brute"))
    for search in 2 * [
        lambda each: each.knn(queries, 3, mask=data[:, 0] >= 0),
        lambda each: each.knn(k=2, max_distance=np.full(300, radius)),
        lambda each: each.knn(queries[:0], 2),
        lambda each: each.radius(queries, radius),
        lambda each: each.count(None, radius),
        lambda each: [each.pairs(radius)],
    ]:
        np.testing.assert_equal(tuple(search(index)), tuple(search(scan)))


@pytest.mark.filterwarnings("error")
def test_a_review_raises_no_overflow_of_its_own(rigged):
    data = 1e308 * np.sign(noise(300, 24)).repeat(2, axis=0)
    index = knnfast.Index(data)
    for _ in range(3):
        assert index.knn(data, 2, mask=np.ones(600, bool)).distances.max() == 0
        assert index.knn(k=1).distances.max() == 0
        with pytest.raises(OverflowError):
            index.knn(data, 3)


@pytest.mark.parametrize("blur", [1e-4, 1])
def test_a_draft_gives_way_to_either_engine(monkeypatch, blur):
    monkeypatch.setattr(costs, "worth_a_draft", lambda *_: True)
    monkeypatch.setattr(auto, "NEAR_COPIES_LEAD", 1)
    data = noise(5000, 16)
    queries = data[:2000] + blur * data[:-2001:-1]
    found = knnfast.knn(data, queries)
    np.testing.assert_array_equal(found, knnfast.knn(data, queries, algorithm="brute"))


def set_clock(monkeypatch, call=2e-5, **seconds):
    """A probe takes so long on each engine, and each search takes ``call``."""
    real = AutoEngine._time

    def modelled(self, engine, *others):
        return seconds[engine.algorithm], real(self, engine, *others)[1]

    monkeypatch.setattr(AutoEngine, "_time", modelled)
    monkeypatch.setattr(auto, "perf_counter", itertools.count(step=call).__next__)


def test_near_copies_get_a_tree_and_other_queries_do_not(monkeypatch):
    set_clock(monkeypatch, brute=3e-6, kd_tree=3e-7)
    data = noise(30_000, 16)
    index = knnfast.Index(data)
    index.knn(noise(33_000, 16)[30_000:], 5)
    assert engines_of(index) == {"brute"}
    for _ in range(3):
        assert index.knn(data[:20_000] + 1e-4).indices.ravel().tolist() == list(range(20_000))
    assert engines_of(index) == {"brute", "kd_tree"}


@pytest.mark.parametrize("bound", [0.0, 3.0, 99.0])
@pytest.mark.parametrize("radii", [math.inf, 3.5, np.linspace(-1, 6, 50)])
def test_any_bound_for_the_tree_gives_the_same_answer(monkeypatch, bound, radii):
    monkeypatch.setattr(near_first, "SLOTS_AT_ONCE", 200)
    data, metric = noise(300, 16).repeat(2, axis=0), resolve_metric("euclidean", dims=16)
    search = Search(metric, noise(325, 16)[275:], radii, mask=data[:, 0] < 1)
    scan, found, expected = ScanEngine(data, metric), *(room_for_neighbors(50, 2) for _ in "ab")
    near_first.nearest_near_first(TreeEngine(data, metric), scan, bound, search, found)
    scan.nearest(search, expected)
    np.testing.assert_array_equal(found, expected)


def test_small_balls_one_at_a_time_get_a_tree(monkeypatch):
    set_clock(monkeypatch, brute=2e-5, kd_tree=1e-6)
    data = noise(30_000, 16)
    index = knnfast.Index(data)
    assert all(index.count(point + 1e-4, 0.01) == 1 for point in data[:3000])
    assert engines_of(index) == {"brute", "kd_tree"}


def test_queries_from_new_groups_get_a_scan(monkeypatch):
    set_clock(monkeypatch, call=0.06, brute=3e-6, kd_tree=1e-4)
    groups = np.repeat(noise(400, 64), 25, axis=0) + 0.02 * noise(10_000, 64)
    metric = resolve_metric("euclidean", dims=64)
    engine = AutoEngine(TreeEngine(groups, metric), metric, lambda _, x: ScanEngine(x, metric))
    for _ in range(3):
        engine.nearest(Search(metric, noise(1000, 64)[400:]), room_for_neighbors(600, 10))
    assert set(engine._engines) == {"brute", "kd_tree"}


def test_pairs_are_counted_whatever_engine_was_chosen():
    rng = np.random.default_rng(0)
    data = np.zeros((1100, 1000))
    data[np.arange(1100), rng.integers(0, 1000, 1100)] = 1
    counts = knnfast.KDTree(data).count_neighbors(knnfast.KDTree(data[:3]), [0.5, 2])
    assert counts.tolist() == [(data @ data[:3].T).sum(), 3300]
