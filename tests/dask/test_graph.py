"""The graph's answers and errors, on Dask's scheduler for one thread."""

import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings

import knnfast
from knnfast._base import threads
from knnfast._engines import settings as settings_module
from knnfast._parts import shards
from tests.awkward import cases, outcome

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
lazy_knn = pytest.importorskip("knnfast.dask").knn

POINTS = np.random.default_rng(0).random((60, 3))


def computed(*arguments, **options):
    found = lazy_knn(*arguments, **options)
    results = dask.compute(*found, scheduler="synchronous")
    assert [(a.shape, a.dtype) for a in found] == [(a.shape, a.dtype) for a in results]
    return results


def in_any_form(rng, array):
    """NumPy's, or cut at random places on every axis. Some chunks are empty."""
    if array is None or rng.random() < 0.25:
        return array
    cuts = [np.sort(rng.integers(0, n + 1, rng.choice([0, 1, 5]))) for n in np.shape(array)]
    chunks = [np.diff([0, *at, n]).tolist() for at, n in zip(cuts, np.shape(array), strict=True)]
    return da.from_array(np.asarray(array), tuple(map(tuple, chunks)))


@settings(max_examples=100)
@given(cases(rows=(2, 17, 130)))
def test_the_answer_is_that_of_one_machine(case):
    rng, rows = case.rng, len(case.data)
    k = min(int(rng.choice([1, 3, 40])), rows - (case.queries is None))
    options = {"algorithm": str(rng.choice(["auto", "kd_tree", "brute"])), **case.space}
    limits = {}
    if rng.random() < 0.3:
        limits["mask"] = rng.random(rows) < 0.6
    edges = outcome(lambda: knnfast.knn(case.data, case.queries, k, **options).distances)
    if rng.random() < 0.4 and edges is not OverflowError:
        radii = np.array(edges)[:, k // 2]
        limits["max_distance"] = radii if rng.random() < 0.5 else radii[0]
    expected = outcome(lambda: knnfast.knn(case.data, case.queries, k, **options, **limits))
    arrays = in_any_form(rng, case.data), in_any_form(rng, case.queries)
    limits = {name: in_any_form(rng, limit) for name, limit in limits.items()}
    assert outcome(lambda: computed(*arrays, k, **options, **limits)) == expected


@pytest.mark.parametrize("queries", [POINTS[7], POINTS[:0]], ids=["one point", "none"])
@pytest.mark.parametrize("form", [np.asarray, da.from_array])
def test_shapes_of_queries(queries, form):
    found = computed(da.from_array(POINTS, 7), form(queries), 2)
    np.testing.assert_array_equal(found, knnfast.knn(POINTS, queries, 2), strict=True)


def test_numpy_input_is_cut_to_dasks_chunk_size():
    with dask.config.set({"array.chunk-size": "480B"}):
        assert lazy_knn(POINTS).indices.chunks == ((20, 20, 20), (1,))
        assert lazy_knn(POINTS, POINTS[:12], 6).indices.chunks == ((5, 5, 2), (6,))


def test_a_query_array_that_is_the_data_finds_itself():
    data = da.from_array(POINTS, 25)
    with_itself, without = dask.compute(lazy_knn(data, data).indices, lazy_knn(data).indices)
    assert with_itself.ravel().tolist() == list(range(60))
    np.testing.assert_array_equal(without, knnfast.knn(POINTS).indices)


def test_searches_that_differ_in_one_option_do_not_share_tasks():
    data = da.from_array(POINTS, 25)
    variants = [{}, {"p": 1}, {"p": 3}, {"boxsize": 1}, {"boxsize": 0.5}, {"max_distance": 0.1}]
    found = dask.compute(*(lazy_knn(data, **options).distances for options in variants))
    np.testing.assert_array_equal(found, [knnfast.knn(POINTS, **each)[0] for each in variants])
    assert lazy_knn(data).indices.name == lazy_knn(data).indices.name


def test_rows_are_numbered_past_32_bits_and_nothing_is_computed_early():
    data = da.zeros((2**33, 2), chunks=(2**30, 2))
    assert lazy_knn(data, k=3).indices.shape == (2**33, 3)
    shard = shards.index_shard(POINTS, None, settings_module.Settings(3), 2**33)
    assert shard.nearest(POINTS[5:6], np.inf, 1, "queries", 0).indices.tolist() == [[2**33 + 5]]


@pytest.mark.parametrize("queries", [None, POINTS, da.from_array(POINTS, 9)])
def test_each_shard_is_indexed_once(queries):
    with mock.patch.object(
        settings_module, "build_engine", wraps=settings_module.build_engine
    ) as build:
        computed(da.from_array(POINTS, ((10, 20, 30), (2, 1))), queries, 4)
    assert sorted(len(call.args[0]) for call in build.call_args_list) == [10, 20, 30]


def tiles(side, rows, dims=2):
    corners = np.indices((side, side)).reshape(2, -1).T.repeat(rows, axis=0)
    points = np.random.default_rng(0).random((len(corners), dims))
    points[:, :2] += corners
    return np.floor(1000 * points / side) / 1000  # which makes ties


@pytest.mark.parametrize("chunk_size", ["128MiB", "30kB"], ids=["one party", "several"])
@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize(
    "options",
    [{}, {"boxsize": 1, "p": 1}, {"metric": "haversine"}, {"metric": "sqeuclidean"}],
    ids=str,
)
def test_a_query_goes_only_to_shards_within_its_bound(options, own, chunk_size):
    data, asked, nearest = tiles(4, 200), [], shards.Shard.nearest
    queries = None if own else np.random.default_rng(1).uniform(-0.05, 1.05, (1000, 2))

    def counted(*arguments):
        found = nearest(*arguments)
        asked.append(len(found.indices))
        return found

    with (
        mock.patch.object(shards.Shard, "nearest", counted),
        dask.config.set({"array.chunk-size": chunk_size}),
    ):
        blocks = None if own else da.from_array(queries, (300, 2))
        found = computed(da.from_array(data, (200, 2)), blocks, 4, **options)
    np.testing.assert_array_equal(found, knnfast.knn(data, queries, 4, **options))
    assert sum(asked) < 2 * len(found[0])


def test_more_shards_than_a_route_has_bits():
    data = tiles(9, 12)
    found = computed(da.from_array(data, (12, 2)), None, 14)
    np.testing.assert_array_equal(found, knnfast.knn(data, None, 14))


def test_a_task_starts_no_threads_unless_asked(monkeypatch):
    monkeypatch.setenv("KNNFAST_NUM_THREADS", "8")
    data = da.from_array(np.random.default_rng(0).random((40_000, 3)), 20_000)
    for workers, expected in (None, 1), (2, 2):
        with mock.patch.object(threads, "_Job", wraps=threads._Job) as job:
            computed(data, k=10, workers=workers)
        assert max(call.args[3] for call in job.call_args_list) == expected


@pytest.mark.parametrize("options", [{"metric": "cosine"}, {"boxsize": 0.5, "p": 3}])
def test_a_shard_that_is_sent_or_spilled_answers_the_same(options):
    shard = shards.index_shard(
        POINTS, POINTS[:, 0] < 0.7, settings_module.Settings(3, **options), 9
    )
    answers = [
        each.nearest(None, np.inf, 5, "data", 0)
        for each in (shard, pickle.loads(pickle.dumps(shard)))
    ]
    np.testing.assert_array_equal(*answers)
    assert dask.sizeof.sizeof(shard) > POINTS.nbytes


def test_an_overflow_raises_only_if_it_is_in_the_answer():
    data = da.from_array(np.array([[-1e308], [1e308]]), 1)
    assert computed(data, [[1e308]], 1)[1].tolist() == [[1]]
    with pytest.raises(OverflowError):
        lazy_knn(data, [[1e308]], 2).indices.compute()


def test_a_bad_value_is_named_by_its_row_in_the_whole():
    bad = POINTS.copy()
    bad[47, 2] = np.nan
    with pytest.raises(ValueError, match="data has NaN in row 47, column 2"):
        computed(da.from_array(bad, 10))
    with pytest.raises(ValueError, match="queries has NaN in row 47, column 2"):
        computed(POINTS, da.from_array(bad, 10))


LAZY = da.from_array(POINTS, 10)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"k": 60}, ValueError, "not its own neighbour"),
        ({"queries": LAZY, "k": 61}, ValueError, "only 60 points"),
        ({"queries": 5}, ValueError, "k=5"),
        ({"queries": LAZY[:, :2]}, ValueError, "queries has 2 columns, but the data has 3"),
        ({"data": LAZY[:, 0]}, ValueError, r"data must be 2-D.*\(60,\)"),
        ({"data": LAZY * 1j}, TypeError, "complex"),
        ({"data": LAZY[LAZY[:, 0] > 0.5]}, ValueError, "compute_chunk_sizes"),
        ({"mask": LAZY[:, 0]}, TypeError, "mask must be boolean"),
        ({"mask": LAZY[1:, 0] > 0}, ValueError, "one entry for each row"),
        ({"max_distance": LAZY[1:, 0]}, ValueError, "one for each query"),
        ({"max_distance": -1}, ValueError, "negative"),
        ({"metric": "unheard of"}, ValueError, "metric must be one of"),
        ({"workers": 0}, ValueError, "workers"),
    ],
)
def test_bad_arguments_are_refused_before_any_computing(arguments, error, message):
    with pytest.raises(error, match=message):
        lazy_knn(**{"data": LAZY, **arguments})
