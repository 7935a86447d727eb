"""Another thread changes an argument during a call: the result is an answer or a clear error."""

import threading

import numpy as np
import pytest

import knnfast

pytestmark = pytest.mark.sanitize

CALLS = {
    "self knn": lambda index, points, mask: index.knn(None, 5, max_distance=1e-9, mask=mask),
    "self radius": lambda index, points, mask: index.radius(None, 1e-9, mask=mask),
    "pairs": lambda index, points, mask: index.pairs(0.02, mask=mask),
    "knn": lambda index, points, mask: index.knn(points, 5),
    "large k": lambda index, points, mask: index.knn(points[:300], 70),
    "radius": lambda index, points, mask: index.radius(points, 0.02),
    "build": lambda index, points, mask: knnfast.knn(points, k=2, algorithm=index.algorithm),
}


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("call", CALLS)
def test_the_only_errors_name_the_cause(call, algorithm):
    good = np.random.default_rng(0).random((3000, 3))
    index = knnfast.Index(good, algorithm=algorithm, workers=1)
    expected = index.knn(good, 5)
    points, mask, done = good.copy(), np.ones(len(good), bool), threading.Event()

    def spoil():
        while not done.is_set():
            points[:], mask[:] = np.nan, False
            points[:], mask[:] = good, True

    spoiler, errors = threading.Thread(target=spoil), []
    spoiler.start()
    try:
        for _ in range(15):
            try:
                CALLS[call](index, points, mask)
            except (ValueError, RuntimeError) as error:
                errors.append(str(error))
    finally:
        done.set()
        spoiler.join()
    assert [error for error in errors if "NaN" not in error and "changed" not in error] == []
    np.testing.assert_array_equal(index.knn(good, 5), expected)
