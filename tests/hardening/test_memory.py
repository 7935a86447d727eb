"""Failed allocations are errors like any other, and nothing leaks."""

import contextlib
import ctypes
import gc
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import knnfast
from tests.hardening.calls import CALLS
from tests.hardening.child import run_in_child

LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
pytestmark = pytest.mark.skipif(not hasattr(LIBC, "mallinfo2"), reason="needs glibc 2.33")

# Every buffer of a page or more then takes new address space, so that each can be made to fail.
EACH_BUFFER_MAPPED = "glibc.malloc.mmap_threshold=4096:glibc.malloc.top_pad=0"
EACH_BUFFER_MAPPED += ":glibc.malloc.arena_max=1"


@contextlib.contextmanager
def address_space_left(size):
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def starve(call):
    """Give a call more and more room. It must fail cleanly until it gives the right answer."""
    np.setbufsize(16)  # NumPy 2.4 itself crashes if it cannot allocate a ufunc's buffer
    expected, room, failures = call(), 4096, 0
    while True:
        try:
            with address_space_left(room):
                result = call()
        except (MemoryError, SystemError):  # NumPy's indexing may fail without saying why
            room, failures = room + max(room // 6, 4096), failures + 1
        else:
            np.testing.assert_equal(result, expected)
            return failures


def starve_each_call():
    rng = np.random.default_rng(0)
    failures = 0
    for dims in 3, 20:
        data, queries = rng.random((4000, dims)), rng.random((70, dims))
        for call in CALLS.values():
            failures += starve(lambda: call(data, queries))  # noqa: B023
    assert failures > 100


def starve_an_index(algorithm):
    data = np.random.default_rng(0).random((30_000, 3))
    index = knnfast.Index(data, algorithm=algorithm, workers=1)
    before = index.knn(data[:50], 5)
    assert starve(lambda: index.knn(data[:2], 20_000))
    assert starve(lambda: index.knn(data[:300], 100))
    assert starve(lambda: index.radius(data[:50], 0.4))
    assert starve(lambda: pickle.loads(pickle.dumps(index)).knn(data[0]))
    with pytest.raises(MemoryError), address_space_left(2**16):
        index.add(data)
    assert len(index) == index.rows_issued == len(data)
    np.testing.assert_equal(index.knn(data[:50], 5), before)


def starve_new_threads():
    """A stack is kept from the last thread, so the next starts but has no memory to run in."""
    values = np.random.default_rng(0).random((200, 20_000))
    expected = knnfast.select_k(values, 1, workers=2)
    for room in range(0, 2**17, 4096):
        with contextlib.suppress(MemoryError), address_space_left(room):
            assert np.array_equal(knnfast.select_k(values, 1, workers=2), expected)


def test_a_thread_that_has_no_memory_is_not_waited_for():
    run_in_child(starve_new_threads, GLIBC_TUNABLES=EACH_BUFFER_MAPPED)


def test_every_call_survives_a_failed_allocation():
    run_in_child(starve_each_call, GLIBC_TUNABLES=EACH_BUFFER_MAPPED, KNNFAST_NUM_THREADS="1")


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_an_index_still_answers_after_a_failed_allocation(algorithm):
    run_in_child(starve_an_index, algorithm, GLIBC_TUNABLES=EACH_BUFFER_MAPPED)


class Heap(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in ["arena", "_1", "_2", "_3", "mapped", "_5", "_6", "in_use", "_8", "_9"]
    )


def bytes_allocated():
    gc.collect()
    sys._clear_type_cache()  # it keeps up to 4,096 names alive
    LIBC.mallinfo2.restype = Heap
    heap = LIBC.mallinfo2()
    return heap.mapped + heap.in_use


def assert_no_leak(name, call, times, *arrays):
    """Caches stop growing, so it is enough that one round adds less than the smallest block."""
    references = [sys.getrefcount(array) for array in arrays]
    for _ in range(5):
        before = bytes_allocated()
        for _ in range(times):
            call(*arrays)
        if (growth := bytes_allocated() - before) < min(16 * times, 2**14):
            break
    else:
        raise AssertionError(f"{times} calls of {name} leak {growth} bytes")
    assert [sys.getrefcount(array) for array in arrays] == references, name


def refused(error, call):
    def attempt(*arrays):
        with pytest.raises(error):
            call(*arrays)

    return attempt


def look_for_leaks():
    gc.freeze()  # collections are then quick
    data, queries = np.random.default_rng(0).random((2, 130, 3))
    tree, scan = (knnfast.Index(data, algorithm=name) for name in ("kd_tree", "brute"))
    assert_no_leak("knn", tree.knn, 1_000_000, queries[0])
    assert_no_leak("scan", scan.knn, 100_000, queries[0])
    assert_no_leak("cdist", knnfast.cdist, 100_000, data[:2], queries[:2])
    for name, call in CALLS.items():
        assert_no_leak(name, call, 40, data, queries[:9])
    for call in tree.knn, scan.knn, lambda far: knnfast.cdist(far, data):
        assert_no_leak("overflow", refused(OverflowError, call), 40, np.full((9, 3), 1.7e308))
        assert_no_leak("NaN", refused(ValueError, call), 40, np.full((9, 3), np.nan))


def test_a_million_calls_leak_nothing():
    run_in_child(look_for_leaks, PYTHONMALLOC="malloc")
