"""Known results on public data. The two UCI rows are the accuracies published with the data."""

import numpy as np
import pytest

from knnfast.learn import classify
from tests.learn.tables import official_split

PERCENT_RIGHT_FROM_K_1 = {
    "optdigits": [98.00, 97.38, 97.83, 97.61, 97.89, 97.77, 97.66, 97.66, 97.72, 97.55, 97.89],
    "pendigits": [97.74, 97.37, 97.80, 97.66, 97.60, 97.57, 97.54, 97.54, 97.46, 97.48, 97.34],
}


def percent_right(predicted, truth):
    return round(100 * np.mean(predicted == truth), 2)


@pytest.mark.parametrize("name", PERCENT_RIGHT_FROM_K_1)
def test_published_accuracies(data_dir, name):
    data, labels, queries, truth = official_split(data_dir / f"{name}.npz")
    found = [percent_right(classify(data, labels, queries, k), truth) for k in range(1, 12)]
    assert found == PERCENT_RIGHT_FROM_K_1[name]


@pytest.mark.parametrize(
    ("k", "held_out", "scale", "errors"),
    [(7, 50, "minmax", 1), (7, 50, None, 14), (7, 100, "minmax", 4), (3, 100, "minmax", 5)],
)
def test_dating(data_dir, k, held_out, scale, errors):
    table = np.loadtxt(data_dir / "datingTestSet.txt", dtype=str)
    data, labels = table[:, :3].astype(float), table[:, 3]
    predicted = classify(data[held_out:], labels[held_out:], data[:held_out], k, scale=scale)
    assert np.count_nonzero(predicted != labels[:held_out]) == errors
