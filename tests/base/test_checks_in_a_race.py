"""What the checks make of an array that another thread writes to between two of their steps."""

from unittest import mock

import numpy as np
import pytest

import knnfast
from knnfast import _cdist, _index, _knn
from knnfast._base import checks

DATA = np.random.default_rng(0).random((300, 3))


def test_a_bad_value_that_is_gone_at_the_second_look():
    index, queries = knnfast.Index(DATA), DATA * np.nan

    def see_it_then_lose_it(*_):
        queries[:] = DATA
        return False

    with (
        mock.patch.object(checks.base, "all_finite", see_it_then_lose_it),
        pytest.raises(RuntimeError, match="queries were changed during the search"),
    ):
        index.count(queries, 0.1)


def test_cdist_does_not_take_a_passing_nan_for_an_overflow():
    a = DATA * np.nan
    with (
        mock.patch.object(_cdist, "_check_values", side_effect=lambda *_: a.fill(1)),
        pytest.raises(RuntimeError, match="a or b were changed during the search"),
    ):
        knnfast.cdist(a, DATA)


def test_add_keeps_the_values_that_it_checked():
    index, points = knnfast.Index(DATA[:0]), DATA.copy()
    with mock.patch.object(_index, "check_domain", side_effect=lambda *_: points.fill(np.nan)):
        index.add(points)
    np.testing.assert_array_equal(index.data, DATA)


def test_an_error_from_elsewhere_ends_a_scan_that_checks_as_it_goes():
    with (
        mock.patch.object(_knn, "as_few_points", return_value=None),
        mock.patch.object(_knn, "scan_can_check", return_value=True),
        mock.patch.object(_knn, "ScanEngine", side_effect=RuntimeError("time is up")),
        pytest.raises(RuntimeError, match="time is up"),
    ):
        knnfast.knn(DATA, DATA[0])
