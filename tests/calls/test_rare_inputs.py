"""Tables and selections that take the kernels' rare branches, which scripts/coverage.sh lists."""

from unittest import mock

import numpy as np
import pytest

import knnfast
from knnfast import _select, reference

pytestmark = pytest.mark.sanitize


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("axis", [0, 2])
def test_the_largest_gap_does_not_hide_nan(side, axis):
    points = np.random.default_rng(0).random((2, 40, 3))
    points[side, 7, axis] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        knnfast.cdist(*points, "chebyshev")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("rows", [15, 16])
def test_bytes_in_less_than_a_block(metric, rows):
    a, b = np.random.default_rng(0).integers(0, 256, (2, rows, 40), "uint8")
    assert knnfast.cdist(a, b, metric).tolist() == reference.cdist(a, b, metric)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "i4", "f4", "i8", "f8"])
def test_a_long_line_of_each_format(dtype):
    line = np.random.default_rng(0).integers(0, 200, 500).astype(dtype)
    with mock.patch.object(_select, "LONGEST_WHOLE_LINE", 100):
        values, indices = knnfast.select_k(line, 20)
    assert (values.tolist(), indices.tolist()) == reference.select_k(line.tolist(), 20)
