"""What a suite is written with: its family, its line-up, and ways to compare answers."""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

OURS = "knnfast"
REFERENCE = "reference"


@dataclass(frozen=True)
class Family:
    """A suite's title, its target ratios (geometric mean, worst case) and what it times."""

    title: str
    mean: float | None
    worst: float | None
    method: str


def lineup(workloads, contenders, reference=()):
    """Run a test for each workload name and each contender name, a workload at a time.

    The contender called "reference" runs only on the workloads named in ``reference``.
    """
    cases = [
        pytest.param(workload, contender, id=f"{_slug(workload)}-{_slug(contender)}")
        for workload in workloads
        for contender in contenders
        if contender != REFERENCE or workload in reference
    ]
    return pytest.mark.parametrize(("workload", "contender"), cases)


def _slug(name):
    """Spell a name so that ``-k`` can select it: "bunny, k=10" becomes "bunny_k10"."""
    return re.sub(r"[^\w.-]+", "_", name.replace("=", "")).strip("_")


def close(rtol=1e-9, atol=0.0):
    """A check that two answers agree to within rounding."""
    return partial(np.testing.assert_allclose, rtol=rtol, atol=atol)


def mostly_equal(share):
    """A check that at least ``share`` of the entries match: peers break ties in their own ways."""

    def check(answer, expected):
        assert np.shape(answer) == np.shape(expected)
        assert np.mean(np.asarray(answer) == np.asarray(expected)) >= share

    return check
