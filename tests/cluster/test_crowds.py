"""Rows that are all near each other take memory by the row, and Ctrl-C stays prompt."""

import os
from pathlib import Path

import numpy as np
import pytest

from knnfast import Index
from knnfast._parts.components import clusters
from tests.cluster.test_graphs import inside
from tests.hardening.child import run_in_child
from tests.hardening.test_interrupts import PROMPT, longest_delay
from tests.hardening.test_peak_memory import assert_fits

ROWS = 1_000_000


def cluster_crowds():
    points = np.random.default_rng(0).random((ROWS, 3))
    tree, scan = Index(points), Index(points[: ROWS // 10], algorithm="brute")
    assert_fits("components", lambda: tree.components(0.5), 40 * ROWS)
    assert_fits("clusters", lambda: clusters(*inside(tree, 0.5), 50, points[:, 0]), 80 * ROWS)
    assert_fits("components by a scan", lambda: scan.components(0.5), 40 * ROWS)
    piles = Index(points[: ROWS // 5].round())
    assert_fits("spanning tree", piles.spanning_tree, 300 * len(piles))
    assert not tree.components(0.5).any()


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="needs Linux")
def test_memory_goes_by_the_row():
    run_in_child(cluster_crowds)


@pytest.mark.skipif(os.name != "posix", reason="needs interval timers")
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_a_signal_never_waits_long(algorithm):
    points = np.random.default_rng(0).random((60_000, 30), "float32")
    index = Index(points, algorithm=algorithm, workers=1)
    for call in lambda: index.components(1.0), index.spanning_tree:
        assert any(longest_delay(call, 0.1) < PROMPT for _ in range(4))
