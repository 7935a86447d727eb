"""`auto` on data where one engine is several times faster than the other."""

import numpy as np
import pytest

import knnfast
from knnfast._base.metrics import resolve_metric
from knnfast._engines.choose import best_algorithm, filled_dimension

EUCLIDEAN = resolve_metric("euclidean", dims=3)


def noise(rows, dims):
    return np.random.default_rng(0).normal(size=(rows, dims))


def flat(rows, filled, dims):
    return noise(rows, filled) @ np.random.default_rng(1).normal(size=(filled, dims))


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (lambda: noise(10_000, 3), {}, "kd_tree"),
        (lambda: noise(10_000, 15), {}, "brute"),
        (lambda: noise(500, 100), {}, "brute"),
        (lambda: noise(100_000, 10), {"metric": "chebyshev"}, "kd_tree"),
        (lambda: flat(100_000, 2, 16), {}, "kd_tree"),
        (lambda: flat(20_000, 3, 50), {"p": 3}, "kd_tree"),
        (lambda: noise(5000, 2) / 10, {"metric": "haversine"}, "kd_tree"),
    ],
)
def test_the_choice(data, options, expected):
    assert knnfast.Index(data(), **options).algorithm == expected


def test_few_queries_get_no_tree():
    assert best_algorithm(noise(100_000, 3), EUCLIDEAN, 1, 1) == "brute"
    assert best_algorithm(noise(100_000, 3), EUCLIDEAN, 10_000, 1) == "kd_tree"


@pytest.mark.parametrize("filled", [1, 2, 4, 8])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_the_probe_finds_the_filled_dimension(filled, metric):
    found = filled_dimension(flat(30_000, filled, 30), resolve_metric(metric, dims=30))
    assert found == pytest.approx(filled, rel=0.35)


@pytest.mark.parametrize("scale", [0, 1e-320, 1e307])
@pytest.mark.filterwarnings("error")
def test_the_probe_takes_any_scale(scale):
    data = scale * noise(3000, 12)
    assert knnfast.Index(data).knn(data[0]).indices.tolist() == [0]
