"""How a scan is run: in place, from a file, on threads, and when it is interrupted."""

import os
import signal
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest

import knnfast
from knnfast import _knn
from knnfast._engines import scan as scan_module
from knnfast._parts import mapped as mapped_module
from tests.awkward import outcome


def by_tree(*arguments, **options):
    return outcome(lambda: knnfast.knn(*arguments, algorithm="kd_tree", **options))


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """Put an array in a file, and make parts and batches so small that there are several."""
    monkeypatch.setattr(_knn, "VALUES_A_PASS", 0)
    monkeypatch.setattr(mapped_module, "VALUES_A_PART", 3000)

    def save(array):
        np.save(tmp_path / "data.npy", array)
        return np.load(tmp_path / "data.npy", mmap_mode="r")

    return save


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64", ">f8"])
@pytest.mark.parametrize("space", [{}, {"metric": "cosine"}, {"p": 3, "boxsize": 2.5}])
@pytest.mark.parametrize("own_rows", [False, True])
def test_a_file_gives_the_same_answer(mapped, dtype, space, own_rows):
    rng = np.random.default_rng(0)
    data = rng.integers(1, 4, (900, 5)).astype(dtype)
    queries = None if own_rows else rng.integers(1, 4, (400, 5))
    radii = rng.random(900 if own_rows else 400) * 2
    for limits in ({}, {"mask": rng.random(900) < 0.5, "max_distance": radii}):
        found = outcome(
            lambda limits=limits: knnfast.knn(mapped(data), queries, 3, **limits, **space)
        )
        assert found == by_tree(data, queries, 3, **limits, **space)


@pytest.mark.parametrize("queries", [np.ones((0, 5)), np.ones(5), np.ones((20, 5)), None])
def test_a_bad_value_in_a_file_is_named_by_its_row(mapped, queries):
    data = np.ones((900, 5))
    data[777, 2] = np.nan
    with pytest.raises(ValueError, match="data has NaN in row 777, column 2"):
        knnfast.knn(mapped(data), queries)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("queries", [0, 1, 3, 50])
def test_a_bad_value_is_refused_however_few_the_queries(dtype, metric, bad, queries):
    data = np.ones((3000, 40), dtype)
    data[2999, 39] = bad
    for limits in ({}, {"max_distance": 0.0}, {"mask": np.arange(3000) < 10}):
        with pytest.raises(ValueError, match=r"data has .* in row 2999, column 39"):
            knnfast.knn(data, np.ones((queries, 40)), metric=metric, **limits)


def test_a_large_array_is_checked_on_threads():
    data = np.ones((150_000, 32), "float32")
    data[[70_001, 149_000], 3] = np.nan
    with pytest.raises(ValueError, match="data has NaN in row 70001, column 3"):
        knnfast.Index(data, workers=2)


def test_a_file_is_not_loaded_whole(tmp_path):
    data = np.lib.format.open_memmap(tmp_path / "data.npy", "w+", "int32", (400_000, 32))
    data[123_456] = 1
    assert peak_bytes(lambda: knnfast.knn(data, np.ones((20, 32)))) < data.nbytes / 2
    assert knnfast.knn(data, np.ones(32)).indices.tolist() == [123_456]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_memory(metric):
    data = np.random.default_rng(0).random((20_000, 64), dtype="float32")
    limit = 1.25 * data.nbytes + 16 * len(data)
    assert peak_bytes(lambda: knnfast.Index(data, metric, algorithm="brute")) < limit
    assert peak_bytes(lambda: knnfast.knn(data, data[0], metric=metric)) < 50_000


def test_an_index_owns_its_points():
    data = np.random.default_rng(0).random((500, 20))
    index, query = knnfast.Index(data, algorithm="brute"), data[7].copy()
    data[:] = 0
    assert outcome(lambda: index.knn(query)) == [[0.0], [7]]


@pytest.mark.parametrize("spread", [1, 1e-3])
@pytest.mark.parametrize("p", [2, 3])
def test_threads_that_split_the_data(monkeypatch, spread, p):
    monkeypatch.setattr(scan_module, "SECONDS_WORTH_A_THREAD", 1e-9)
    monkeypatch.setattr(scan_module, "usable_cpus", lambda: 7)
    monkeypatch.setattr(scan_module, "ROWS_A_NEIGHBOUR_TO_DIVIDE", 1)
    rng = np.random.default_rng(0)
    points = rng.integers(0, 2, (4, 12))[rng.integers(0, 4, 3005)]
    points = points + spread * rng.integers(0, 2, points.shape)
    data, queries, mask = points[:3000], points[3000:], rng.random(3000) < 0.8
    scan, tree = (knnfast.Index(data, p=p, algorithm=name) for name in ("brute", "kd_tree"))
    for workers in (2, 7):
        found = outcome(lambda workers=workers: scan.knn(queries, 9, mask=mask, workers=workers))
        assert found == outcome(lambda: tree.knn(queries, 9, mask=mask))
        counts = scan.count(queries, 2 * spread, workers=workers)
        assert counts.tolist() == tree.count(queries, 2 * spread).tolist()


def test_an_overflow_in_one_part_is_not_an_error(monkeypatch):
    monkeypatch.setattr(scan_module, "SECONDS_WORTH_A_THREAD", 1e-9)
    monkeypatch.setattr(scan_module, "usable_cpus", lambda: 2)
    data = np.repeat([[1e308], [-1e308]], [1000, 2000], axis=0)
    assert knnfast.knn(data, [1e308], algorithm="brute", workers=2).indices.tolist() == [0]


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot send itself SIGINT")
@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_stops_a_group_of_queries(request, workers):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    data = np.random.default_rng(0).random((400_000, 64), dtype="float32")
    index = knnfast.Index(data, p=2.5)  # a group takes several seconds
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    began = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        index.knn(data[:512], workers=workers)
    assert time.process_time() - began < 2
    assert index.knn(data[5]).indices.tolist() == [5]
