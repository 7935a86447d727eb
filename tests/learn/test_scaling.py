import numpy as np
import pytest

from knnfast.learn import Scaling, regress

scales = pytest.mark.parametrize("scale", ["minmax", "standard"])


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.uint8])
@pytest.mark.parametrize("shape", [(7, 2), (1500, 3), (9, 1100)])
def test_the_usual_formulas(shape, dtype):
    data = np.random.default_rng(0).uniform(0, 255, shape).astype(dtype)
    wide = data.astype(np.float64)
    minmax = (wide - wide.min(axis=0)) / np.ptp(wide, axis=0)
    standard = (wide - wide.mean(axis=0)) / wide.std(axis=0)
    assert np.array_equal(Scaling.fit(data, "minmax").apply(data), minmax)
    np.testing.assert_allclose(Scaling.fit(data, "standard").apply(data), standard, atol=1e-12)


@scales
def test_a_constant_column_changes_nothing(scale):
    options = {"k": 2, "scale": scale, "weights": "distance"}
    with_constant = regress([[0, 0.1], [1, 0.1], [5, 0.1]], [1, 2, 3], [4, 1e12], **options)
    assert with_constant == regress([[0], [1], [5]], [1, 2, 3], [4], **options)


@scales
@pytest.mark.parametrize("size", [2.0**-1000, 2.0**1000])
def test_the_size_of_the_numbers_does_not_matter(scale, size):
    data = np.array([[1.0], [2.0], [7.0]])
    scaled = Scaling.fit(data * size, scale).apply(data * size)
    assert np.array_equal(scaled, Scaling.fit(data, scale).apply(data))


def test_overflow_is_an_error():
    with pytest.raises(OverflowError, match="column 1"):
        Scaling.fit([[0, -1e308], [1, 1e308]], "minmax")
    with pytest.raises(OverflowError, match="queries"):
        Scaling.fit([[0], [1e-300]], "minmax").apply([[1e300]])
