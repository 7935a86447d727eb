"""Whichever of a kernel's allocations fails, the call raises MemoryError or answers rightly."""

import ctypes
import itertools
import platform
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import knnfast
from tests.hardening.calls import CALLS
from tests.hardening.child import run_in_child


def watch_the_core(allocator):
    core = str(Path(knnfast.__file__).resolve().parent)
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions = line.split()[:2]
        if core in line and "x" in permissions:
            allocator.watch_code(*(ctypes.c_size_t(int(end, 16)) for end in span.split("-")))


def fail_each_allocation(call, countdown):
    """Returns how many allocations the call makes."""
    expected = call()
    for number in itertools.count(1):
        countdown.value = number
        try:
            result = call()
        except MemoryError:
            assert not countdown.value
        else:
            np.testing.assert_equal(result, expected)
        if countdown.value:
            countdown.value = 0
            return number - 1


def calls():
    rng = np.random.default_rng(0)
    uniform, wide = rng.random((640, 3)), rng.random((340, 40))
    clusters = rng.integers(1, 4, (1240, 1)) + 1e-6 * rng.random((1240, 16))
    for points in uniform, wide, clusters, (255 * wide).astype("uint8"), 1 + uniform.round():
        for call in CALLS.values():
            yield partial(call, points[40:], points[:40])
    line = rng.random(40_000)
    yield partial(knnfast.select_k, line, 20_000)
    yield partial(knnfast.select_k, rng.random(2**20 + 1, "float32"), 2**19 + 1)
    for algorithm in "kd_tree", "brute":
        index = knnfast.Index(line.reshape(-1, 2), algorithm=algorithm)
        yield partial(index.radius, np.full((9, 2), 0.5), 0.4)
        yield partial(index.knn, np.full((2, 2), 1e200), 3)
        yield partial(knnfast.knn, np.zeros((3000, 2)), uniform[:9, :2], 70, algorithm=algorithm)


def fail_each_call(library):
    allocator = ctypes.CDLL(library)
    watch_the_core(allocator)
    countdown = ctypes.c_long.in_dll(allocator, "countdown")
    assert sum(fail_each_allocation(call, countdown) for call in calls()) > 100


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not shutil.which("cc"), reason="needs glibc and cc"
)
def test_each_allocation_may_fail(tmp_path):
    source, library = Path(__file__).with_name("failing_malloc.c"), str(tmp_path / "failing.so")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    run_in_child(fail_each_call, library, LD_PRELOAD=library, KNNFAST_NUM_THREADS="1")
