"""Searches that take the kernels' rare branches, which scripts/coverage.sh lists."""

import numpy as np
import pytest

import knnfast
from knnfast import Index, reference
from knnfast._base.metrics import resolve_metric
from knnfast._core.base import TARGETS
from knnfast._core.ranges import Histogram
from knnfast._core.tree import Batch
from knnfast._engines.protocol import Search
from knnfast._engines.scan import ScanEngine
from knnfast._engines.tree import TreeEngine
from knnfast._parts.hits import count
from knnfast._parts.part import Part
from tests.awkward import instruction_set, outcome

pytestmark = pytest.mark.sanitize
ENGINES = {"kd_tree": TreeEngine, "brute": ScanEngine}
both_engines = pytest.mark.parametrize("algorithm", ENGINES)


@pytest.fixture(params=TARGETS)
def rng(request):
    with instruction_set(request.param):
        yield np.random.default_rng(0)


def assert_knn_is_right(index, data, queries, k, metric=None, p=None, **limits):
    expected = outcome(lambda: reference.knn(data, queries, k, metric=metric, p=p, **limits))
    assert outcome(lambda: index.knn(queries, k, **limits)) == expected


@both_engines
def test_opposite_directions_are_no_more_than_2_apart(rng, algorithm):
    data = rng.normal(size=(30, 3))
    index = Index(data, metric="cosine", algorithm=algorithm)
    assert_knn_is_right(index, data, -data, 30, "cosine")


@both_engines
@pytest.mark.parametrize("r", [np.pi, 4])
def test_a_radius_of_pi_reaches_the_antipodes(rng, algorithm, r):
    data = rng.uniform([-1.5, 0], [1.5, 3], (60, 2))
    antipodes = data * [-1, 1] - [0, np.pi]
    index = Index(data, metric="haversine", algorithm=algorithm)
    expected = outcome(lambda: reference.radius(data, antipodes, r, metric="haversine"))
    assert outcome(lambda: index.radius(antipodes, r)) == expected
    assert_knn_is_right(index, data, antipodes, 60, "haversine", max_distance=r)


@pytest.mark.parametrize(("p", "reach"), [(2, 1e-200), (2, 1e200), (2, 0), (200, 0.5), (1e6, 0.5)])
def test_a_bound_is_guessed_only_between_sums_of_one_kind(rng, p, reach):
    data = np.vstack([np.zeros((30, 2)), rng.random((170, 2))])
    limits = np.tile([np.inf, reach], 10)
    index = Index(data, p=p, algorithm="kd_tree")
    assert_knn_is_right(index, data, data[20:40], 25, p=p, max_distance=limits)


def test_waves_prefetch_a_large_float32_tree(rng):
    data, queries = np.split(rng.random((70_009, 8), "float32"), [70_000])
    expected = knnfast.select_k(knnfast.cdist(queries, data), 3)
    found = Index(data, algorithm="kd_tree").knn(queries, 3)
    np.testing.assert_equal(tuple(found), tuple(expected))


def test_hundreds_of_hits_leave_out_the_query(rng):
    data = rng.random((300, 1))
    hits = Index(data, algorithm="brute").radius(None, 1)
    others = reference.radius(data, data[:1], 1, mask=np.arange(300) > 0)
    assert np.diff(hits.offsets).tolist() == [299] * 300
    assert (hits.indices[:299].tolist(), hits.distances[:299].tolist()) == others[1:]


@pytest.mark.parametrize("spread", [1e-4, 1])
def test_hidden_rows_start_no_pair_in_the_screen(rng, spread):
    data = rng.normal(size=(4, 20))[rng.integers(0, 4, 1100)] + spread * rng.random((1100, 20))
    mask, r = rng.random(1100) < 0.8, 1.3 * spread
    near = np.triu(knnfast.cdist(data, data) <= r, 1) & mask & mask[:, None]
    assert near.any()
    found = Index(data, algorithm="brute").pairs(r, mask=mask)
    np.testing.assert_equal(found, np.argwhere(near))


def test_float32_rows_too_long_to_estimate(rng):
    data, queries = np.split(rng.random((4, 32_769), "float32"), [3])
    assert_knn_is_right(Index(data, algorithm="brute"), data, queries, 1)


def test_counting_pairs_goes_on_after_a_pause(rng):
    """Wide rows use up a call's budget of work with its first groups of queries."""
    a, b = rng.random((2, 100, 2**14), "float32")
    table = knnfast.cdist(a, b)
    radii = np.quantile(table, [0.3, 0.6])
    metric = resolve_metric(None, dims=a.shape[1])
    tree = TreeEngine(a, metric).tree
    bins = Histogram(tree, metric, radii, None, None, False)
    batch, stops = Batch(b), [0]
    while stops[-1] < len(b):
        stops.append(bins.fill(batch, stops[-1], len(b)))
    assert len(stops) > 2
    assert bins.totals().cumsum().tolist() == [(table <= r).sum() for r in radii]


@pytest.mark.parametrize("queries", [1, 4, 7])
def test_a_scan_that_is_its_own_check_finds_nan(rng, queries):
    data = rng.random((2000, 20))
    data[5, 3] = np.nan
    with pytest.raises(ValueError, match="row 5"):
        knnfast.knn(data, rng.random((queries, 20)), algorithm="brute")


@both_engines
def test_a_negative_radius_has_no_own_row_to_leave_out(rng, algorithm):
    metric, engine = resolve_metric(None, dims=2), ENGINES[algorithm]
    assert not count(
        [Part(engine(rng.random((40, 2)), metric))], Search(metric, None, -1.0), 40
    ).any()


@both_engines
@pytest.mark.usefixtures("rng")
def test_a_hit_too_far_to_report(algorithm):
    with pytest.raises(OverflowError):
        Index([[-1.7e308], [1.7e308]], algorithm=algorithm).radius(None, np.inf)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_estimates_for_each_dtype(rng, dtype, metric):
    data, queries = np.split(rng.integers(0, 256, (101, 70)).astype(dtype), [100])
    assert_knn_is_right(Index(data, metric, algorithm="brute"), data, queries, 2, metric)
