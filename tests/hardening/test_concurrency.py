"""Threads share an index, and processes inherit or receive one."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import knnfast
from knnfast._engines.settings import Settings
from tests.hardening.child import PATIENCE, run_in_child

ENGINES = {"kd_tree": 3, "brute": 24}  # and the columns that suit them


def threaded_index(algorithm):
    data = np.random.default_rng(0).random((20_000, ENGINES[algorithm]))
    return knnfast.Index(data, algorithm=algorithm, workers=2), data[:1500] + 0.01


@pytest.mark.sanitize
@pytest.mark.parametrize("algorithm", ENGINES)
def test_many_threads_search_one_index(algorithm):
    index, queries = threaded_index(algorithm)
    mask = np.arange(len(index)) % 2 == 0

    def search(index, turn):
        some = queries[turn : turn + 30 * turn + 1]
        nearest = index.knn(some, 1 + 3 * turn, mask=mask if turn % 2 else None)
        radii = nearest.distances[:, -1]
        return nearest, index.radius(some, radii), index.count(some, radii), index.knn(some[0])

    together = threading.Barrier(12)

    def search_together(turn):
        together.wait()
        return search(index, turn)

    with ThreadPoolExecutor(12) as pool:
        found = list(pool.map(search_together, range(12)))
    alone = threaded_index(algorithm)[0]
    np.testing.assert_equal(found, [search(alone, turn) for turn in range(12)])


def fork_during_searches():
    """Whatever lock a search takes, some of these children are born while it is held."""
    for algorithm in ENGINES:
        index, queries = threaded_index(algorithm)
        index.remove(index.add(queries)[::2])
        expected, done = index.knn(queries, 5), threading.Event()

        def keep_searching(index=index, queries=queries, done=done):
            while not done.is_set():
                index.knn(queries, 5)

        threading.Thread(target=keep_searching, daemon=True).start()
        for _ in range(5):
            if not (child := os.fork()):
                signal.alarm(PATIENCE // 2)
                os._exit(not np.array_equal(index.knn(queries, 5), expected))
            assert os.waitpid(child, 0)[1] == 0
        done.set()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_answers():
    run_in_child(fork_during_searches)


def fork_during_a_rebuild():
    index, queries = threaded_index("kd_tree")
    index.add(queries)
    building, forked, build = threading.Event(), threading.Event(), Settings.build

    def slow_build(*arguments, **options):
        Settings.build = build
        building.set()
        forked.wait()
        return build(*arguments, **options)

    Settings.build = slow_build
    threading.Thread(target=index.knn, args=(queries,), daemon=True).start()
    assert building.wait(PATIENCE // 2)
    if not (child := os.fork()):
        signal.alarm(PATIENCE // 2)
        os._exit(index.knn(queries[0]).indices.tolist() != [20_000])
    forked.set()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_rebuild_answers():
    run_in_child(fork_during_a_rebuild)


def search_in_a_pool(method):
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        for algorithm in ENGINES:
            index, queries = threaded_index(algorithm)
            expected = index.knn(queries, 5)
            np.testing.assert_equal(
                list(pool.map(index.knn, [queries] * 2, [5, 5])), [expected] * 2
            )


# joblib adds its own to these once it is imported.
START_METHODS = [each for each in multiprocessing.get_all_start_methods() if "loky" not in each]


@pytest.mark.parametrize("method", START_METHODS)
def test_a_process_pool_answers_after_threads_in_the_parent(method):
    run_in_child(search_in_a_pool, method)
