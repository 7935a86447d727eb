"""Orders and spacings that make other trees deep, and other selections quadratic.

The checks of cost tell n log n from n squared, which differ a thousandfold here. They count CPU
time, so that a busy machine does not matter.
"""

import time

import numpy as np
import pytest

import knnfast
from knnfast._base.metrics import resolve_metric
from knnfast._core.tree import Batch
from knnfast._engines.protocol import Search
from knnfast._engines.tree import TreeEngine
from tests.engines.tables import TABLES

ROWS = 2**17
MUCH_SLOWER = 30


def median_of_three_killer(n):
    """Musser's sequence."""
    half = n // 2
    first = np.arange(1, half + 1)
    return np.concatenate([np.where(first % 2, first, half + first - 1), 2 * first])


def lowest_where_sampled(n):
    """The lowest values are at the places that select.c samples for its pivots."""
    values, sample = np.arange(n, 2 * n), np.arange(256)
    step = n // 256
    values[sample * step + ((sample * 0x9E37 & 0xFFFF) * step >> 16)] = sample
    return values


LINES = {
    "sorted": np.arange,
    "reversed": lambda n: np.arange(n)[::-1],
    "all equal": np.ones,
    "all but one equal": lambda n: np.arange(n) == n // 2,
    "two values": lambda n: np.arange(n) % 2,
    "sawtooth": lambda n: np.arange(n) % 512,
    "organ pipe": lambda n: np.abs(np.arange(n) - n // 2),
    "exponential": lambda n: 2.0 ** np.linspace(-500, 500, n),
    "adjacent floats": lambda n: 1 + np.arange(n) * 2.0**-52,
    "median-of-three killer": median_of_three_killer,
    "lowest where sampled": lowest_where_sampled,
}
SHAPES = {name: np.outer(line(ROWS), [1.0, 1.0]) for name, line in LINES.items()}
SHAPES["grid"] = np.column_stack(np.divmod(np.arange(ROWS), 256)).astype(float)
SHAPES |= {name: make(np.random.default_rng(0), ROWS) for name, make in TABLES.items()}
RANDOM = np.random.default_rng(0).random((ROWS, 2))


def cost(call, *arguments, **options):
    began = time.process_time()
    call(*arguments, **options, workers=1)
    return max(time.process_time() - began, 1 / 64)  # a tick of the clock on Windows


@pytest.mark.parametrize("split", ["spread", "variance", "cycle"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_tree_is_built_and_searched_in_n_log_n(shape, split):
    data, options = SHAPES[shape], {"algorithm": "kd_tree", "split": split, "k": 3}
    usual = cost(knnfast.knn, RANDOM, RANDOM[::8], **options)
    assert cost(knnfast.knn, data, data[::8], **options) < MUCH_SLOWER * usual
    few = data[:: ROWS // 8]
    expected = knnfast.select_k(knnfast.cdist(few, data), 3)
    np.testing.assert_equal(tuple(knnfast.knn(data, few, **options)), tuple(expected))


@pytest.mark.sanitize
@pytest.mark.parametrize("shape", SHAPES)
def test_a_query_measures_few_leaves(shape):
    """An impatient tree gives up after a few times the work of a query among uniform points."""
    data = np.ascontiguousarray(SHAPES[shape][:: ROWS // 2**14 - 1][: 2**14])
    metric = resolve_metric(None, None, data.shape[1])
    tree = TreeEngine(data, metric).tree
    assert sorted(tree.rows[: 4 * len(data)].view(np.int32)) == list(range(len(data)))
    queries = data[::64].copy()
    found = np.empty((len(queries), 3), np.intp), np.empty((len(queries), 3))
    request = Search(metric, queries).request("nearest", *found)
    assert tree.impatient(256, 3).search(request, Batch(queries), None, 0, 256) == 256


@pytest.mark.sanitize
@pytest.mark.parametrize("line", LINES)
def test_selection_is_not_quadratic(line):
    values = LINES[line](ROWS).astype(float)
    for k in 100, ROWS // 2:
        usual = cost(knnfast.select_k, RANDOM[:, 0], k)
        assert cost(knnfast.select_k, values, k) < MUCH_SLOWER * usual
        assert (knnfast.select_k(values, k).indices == np.argsort(values, kind="stable")[:k]).all()
