"""A search takes its output, plus 64 MB, plus 16 MB a thread."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest

import knnfast
from knnfast import Index
from tests.hardening.child import run_in_child

pytestmark = pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="needs Linux")
ALLOWED = (64 + 16) * 2**20


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def assert_fits(name, search, allowed=ALLOWED):
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    found = search()
    output = found.nbytes if isinstance(found, np.ndarray) else sum(each.nbytes for each in found)
    assert (extra := resident("VmHWM") - before - output) <= allowed, f"{name} took {extra:,}"


def search_a_changed_tree():
    rng = np.random.default_rng(0)
    points = rng.random((600_000, 3))
    index, mask = Index(points), rng.random(len(points) + 5) < 0.1
    index.add(points[:5])
    assert_fits("radius after add", lambda: index.radius(points[:10_000], 0.08))
    index.remove(5)
    index.knn()
    assert_fits("radius", lambda: index.radius(points, 0.021))
    assert_fits("pairs", lambda: index.pairs(0.025))
    assert_fits("self search", lambda: index.knn(k=20))
    assert_fits("masked self search", lambda: index.knn(k=20, mask=mask))


def search_unconverted_arrays():
    rng = np.random.default_rng(0)
    data = rng.integers(-99, 99, (400_000, 64), "i1")
    assert_fits("int8 data", lambda: knnfast.knn(data, data[:20], 1))
    index, queries = Index(data[:200]), np.asfortranarray(data[:250_000], float)
    assert_fits("Fortran queries", lambda: index.knn(queries, 1))
    assert_fits("their radius", lambda: index.radius(queries, 1))
    tree = knnfast.KDTree(np.arange(5000.0)[:, None])
    assert_fits("one rank", lambda: tree.query(-np.arange(1.0, 5001)[:, None], k=[2000]))


def search_with_many_workers():
    rng = np.random.default_rng(0)
    index, queries = Index(rng.normal(size=(100_000, 32))), rng.normal(size=(500, 32))
    assert_fits("64 workers", lambda: index.knn(queries, 1000, workers=64), 2 * ALLOWED)


@pytest.mark.parametrize(
    "searches", [search_a_changed_tree, search_unconverted_arrays, search_with_many_workers]
)
def test_working_memory_is_bounded(searches):
    run_in_child(searches, KNNFAST_NUM_THREADS="1", PYTHON_CPU_COUNT="4", MALLOC_PERTURB_="0")
