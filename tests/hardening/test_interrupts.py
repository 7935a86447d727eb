"""Ctrl-C stops a long call promptly, and leaves no thread working.

Delays are in CPU time, so that a busy machine does not lengthen them.
"""

import os
import signal
import time

import numpy as np
import pytest

import knnfast
from tests.hardening.threads import threads_at_work

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs interval timers")

PROMPT = 0.2  # seconds
WATCHED = 0.35  # of each call


@pytest.fixture(scope="module")
def calls():
    points = np.random.default_rng(0).random((6_000_000, 3), "float32")
    wide, line = points.reshape(-1, 60), points.ravel()
    tree = knnfast.Index(points[:1_000_000], algorithm="kd_tree")
    slow_tree = knnfast.Index(wide[:50_000], p=2.5, algorithm="kd_tree")
    scan = knnfast.Index(wide, algorithm="brute")
    return {
        "build": lambda workers: knnfast.Index(points, algorithm="kd_tree", workers=workers),
        "tree": lambda workers: tree.knn(points, 3, workers=workers),
        "tree with huge k": lambda workers: tree.knn(points[:24], 500_000, workers=workers),
        "tree in many dimensions": lambda workers: slow_tree.knn(wide[-999:], workers=workers),
        "scan": lambda workers: scan.knn(wide, workers=workers),
        "scan with huge k": lambda workers: scan.knn(wide[:64], 200_000, workers=workers),
        "count": lambda workers: tree.count(points, 0.3, workers=workers),
        "radius": lambda workers: tree.radius(points[:1_000_000], 0.015, workers=workers),
        "cdist": lambda workers: knnfast.cdist(wide[:30], wide, p=2.5, workers=workers),
        "select_k": lambda workers: knnfast.select_k(line, 9_000_000, workers=workers),
    }


def longest_delay(call, seconds):
    """Repeat a call, press Ctrl-C after ``seconds``, and give the longest that a signal waited."""
    ticks = [time.thread_time()]

    def tick(number, frame):
        ticks.append(time.thread_time())
        if ticks[-1] - ticks[0] > seconds and signal.setitimer(signal.ITIMER_REAL, 0)[1]:
            signal.raise_signal(signal.SIGINT)

    def repeat():
        while ticks[-1] - ticks[0] < 10 * seconds + 2:
            call()

    handlers = {signal.SIGALRM: tick, signal.SIGINT: signal.default_int_handler}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
        with pytest.raises(KeyboardInterrupt):
            repeat()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in before.items():
            signal.signal(number, handler)
    assert not threads_at_work()
    return np.diff([*ticks, time.thread_time()]).max()


NAMES = ["build", "tree", "tree with huge k", "tree in many dimensions", "scan", "scan with huge k"]
NAMES += ["count", "radius", "cdist", "select_k"]


@pytest.mark.parametrize("name", NAMES)
def test_a_signal_never_waits_long(calls, name):
    # A virtual machine can stall on fresh memory, but a kernel that is deaf is deaf every time.
    assert any(longest_delay(lambda: calls[name](1), WATCHED) < PROMPT for _ in range(4))


@pytest.mark.parametrize("name", NAMES)
def test_the_other_threads_stop_too(calls, name):
    def cost_of_stopping():
        began = time.process_time()
        longest_delay(lambda: calls[name](2), 0.03)
        return time.process_time() - began

    assert any(cost_of_stopping() < 2 * (0.03 + PROMPT) for _ in range(4))


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_an_interrupted_index_still_answers(algorithm):
    data = np.random.default_rng(0).random((50_000, 6))
    index = knnfast.Index(data, algorithm=algorithm, workers=2)
    expected = index.knn(data[:99], 5)
    longest_delay(lambda: index.knn(k=30), 0.03)
    assert np.array_equal(index.knn(data[:99], 5), expected)
