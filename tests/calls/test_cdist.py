import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.spatial import distance

import knnfast
from knnfast import cdist, reference
from knnfast._core import base
from tests.awkward import cases, instruction_set, outcome

METRICS = [
    {},
    {"metric": "sqeuclidean"},
    {"metric": "cityblock"},
    {"metric": "chebyshev"},
    {"metric": "cosine"},
    {"p": 3},
    {"p": 1.5},
]
DTYPES = ["float64", "float32", "float16", "uint8"]


def points(rows, dims, dtype="float64", seed=0):
    return np.random.default_rng(seed).uniform(1, 256, (rows, dims)).astype(dtype)


@settings(max_examples=300)
@given(cases(rows=(1, 2, 8, 9, 16, 17, 40), queries=(None, 1, 5, 19), dims=(1, 2, 3, 7, 8, 17)))
def test_equals_the_reference_on_every_instruction_set(case):
    a, b = case.data if case.queries is None else case.queries, case.data
    space = {name: value for name, value in case.space.items() if name != "boxsize"}
    expected = outcome(lambda: reference.cdist(a, b, **space))
    for target in base.TARGETS:
        with instruction_set(target):
            assert outcome(lambda: cdist(a, b, **space)) == expected, target
            assert outcome(lambda: cdist(b, a, **space).T) == expected, target


@pytest.mark.parametrize("space", METRICS, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_selecting_from_the_table_is_a_search(space, dtype):
    queries, data = points(131, 37, dtype), points(500, 37, dtype, seed=1)
    found = knnfast.select_k(cdist(queries, data, **space), 20)
    np.testing.assert_array_equal(found, knnfast.knn(data, queries, 20, **space))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "cosine"])
@pytest.mark.parametrize(
    ("m", "n", "dims"),
    [
        (1, 30_001, 3),
        (30_001, 1, 9),
        (9001, 5, 4),
        (3, 2000, 130),
        (300, 777, 70),
        (19, 18, 20_001),
    ],
)
def test_every_patch_is_filled_whatever_the_shape_and_threads(metric, m, n, dims):
    a, b = points(m, dims), points(n, dims, "float32", seed=1)
    alone = cdist(a, b, metric, out=np.full((m, n), np.nan), workers=1)
    np.testing.assert_allclose(alone, distance.cdist(a, b, metric), rtol=1e-12, atol=1e-14)
    np.testing.assert_array_equal(cdist(a, b, metric, workers=3), alone)


@pytest.mark.sanitize
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock"])
@pytest.mark.parametrize(
    ("m", "n", "dims"),
    [(6, 16, 12), (263, 531, 13), (1, 70, 67), (70, 3, 130), (37, 33, 64), (3, 17, 32_768)],
)
def test_bytes_give_the_table_of_their_float64_values(metric, m, n, dims):
    rng = np.random.default_rng(2)
    a, b = rng.integers(0, 256, (m, dims), "uint8"), rng.integers(0, 256, (n, dims), "uint8")
    a[0], a[-1], b[0], b[-1] = 0, 255, 255, 0  # the largest sums, and the least
    expected = cdist(a.astype(float), b.astype(float), metric)
    for target in base.TARGETS:
        with instruction_set(target):
            np.testing.assert_array_equal(cdist(a, b, metric, workers=2), expected, target)


def test_bytes_whose_sums_pass_31_bits_are_exact():
    a, b = np.zeros((2, 40_000), "uint8"), np.full((16, 40_000), 255, "uint8")
    np.testing.assert_array_equal(cdist(a, b, "sqeuclidean"), 40_000 * 255**2)


@pytest.mark.parametrize("dims", [2, 3, 8, 21])
def test_one_row_of_cosines_is_a_row_of_the_table(dims):
    a, b = points(4, dims), points(600, dims, seed=1)
    b[[100, 300]] *= [[1e-200], [1e200]]  # their squares are out of range
    for target in base.TARGETS:
        with instruction_set(target):
            np.testing.assert_array_equal(cdist(a[:1], b, "cosine"), cdist(a, b, "cosine")[:1])


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(">f4"),
        np.ndarray.tolist,
    ],
)
def test_any_layout_gives_the_same_table(arrange):
    a, b = points(20, 5, "float32"), points(33, 5, "float32", seed=1)
    np.testing.assert_array_equal(cdist(arrange(a), arrange(b)), cdist(a, b))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_narrow_points_are_not_copied(dtype, metric):
    data = points(10_000, 128, dtype)
    tracemalloc.start()
    cdist(data[:1], data, metric)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 4


@pytest.mark.parametrize(("m", "n"), [(0, 3), (3, 0), (0, 0)])
def test_no_rows_give_an_empty_table(m, n):
    assert cdist(np.ones((m, 2)), np.ones((n, 2))).shape == (m, n)


@pytest.mark.parametrize("space", METRICS, ids=str)
@pytest.mark.parametrize("dtype", DTYPES[:3])
@pytest.mark.parametrize(("bad", "fault"), [(np.nan, "NaN"), (-np.inf, "an infinite value")])
def test_a_value_that_is_not_finite_is_named(space, dtype, bad, fault):
    for rows, others, row, column in (
        (150, 1, 149, 0),
        (150, 1, 70, 8),
        (150, 140, 131, 8),
        (1, 0, 0, 3),
    ):
        spoilt, clean = points(rows, 9, dtype), points(others, 9, dtype)
        spoilt[row, column] = bad
        for target in base.TARGETS:
            with instruction_set(target):
                with pytest.raises(
                    ValueError, match=f"a has {fault} in row {row}, column {column}"
                ):
                    cdist(spoilt, clean, **space)
                with pytest.raises(
                    ValueError, match=f"b has {fault} in row {row}, column {column}"
                ):
                    cdist(clean, spoilt, **space)


@pytest.mark.parametrize(
    ("a", "b", "options", "error", "message"),
    [
        ([1, 2], [[1, 2]], {}, ValueError, "a must be 2-D"),
        ([[1, 2]], [[1, 2, 3]], {}, ValueError, "a has 2 columns, but b has 3"),
        ([[1]], [[1j]], {}, TypeError, "b must hold real numbers"),
        ([[1]], [[2**53 + 1]], {}, ValueError, "cannot hold exactly"),
        ([[1]], [[1]], {"metric": "nearness"}, ValueError, "metric must be one of"),
        ([[1]], [[1]], {"metric": ["cosine"]}, ValueError, "metric must be one of"),
        ([[1]], [[1]], {"p": 0}, ValueError, "p must be above 0"),
        ([[1]], [[1]], {"p": True}, TypeError, "p must be a number"),
        ([[1]], [[1]], {"workers": 0}, ValueError, "workers must be at least 1"),
        ([[48, 2]], [[0, 0]], {"metric": "haversine"}, ValueError, "a has a latitude beyond"),
        ([[0, 0, 0]], [[0, 0, 0]], {"metric": "haversine"}, ValueError, "needs 2 columns"),
        ([[1e308]], [[-1e308]], {}, OverflowError, "too large for float64"),
        (np.full((1, 2), 1e308), np.zeros((1, 2)), {"p": 0.5}, OverflowError, "too large"),
        ([[1, 1, 1]], [[0, 0, 0]] * 100, {"p": 0.001}, OverflowError, "too large"),
        ([[1e200]], [[0]], {"metric": "sqeuclidean"}, OverflowError, "too large for float64"),
    ],
)
def test_bad_input_is_refused(a, b, options, error, message):
    with pytest.raises(error, match=message):
        cdist(a, b, **options)


def test_a_table_that_cannot_fit_is_refused():
    rows = np.broadcast_to(1.0, (2**28, 1))
    with pytest.raises(MemoryError):
        cdist(rows, rows)


def test_out_is_filled_and_returned_and_nothing_around_it():
    a, b, memory = points(7, 3), points(19, 3, seed=1), np.full(7 * 19 + 40, -1.0)
    out = memory[20:-20].reshape(7, 19)
    assert cdist(a, b, out=out) is out
    np.testing.assert_array_equal(out, cdist(a, b))
    assert (memory == -1).sum() == 40


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        ([[0, 0, 0]] * 2, TypeError, "must be a NumPy array"),
        (np.zeros((3, 2)), ValueError, r"must have shape \(2, 3\)"),
        (np.zeros((2, 3), "float32"), ValueError, "must be float64"),
        (np.zeros((2, 3), np.dtype(float).newbyteorder()), ValueError, "native byte order"),
        (np.zeros((2, 3), order="F"), ValueError, "C-ordered"),
        (np.zeros(49, "uint8")[1:].view(float).reshape(2, 3), ValueError, "aligned"),
        (np.frombuffer(bytes(48)).reshape(2, 3), ValueError, "read-only"),
    ],
)
def test_an_unfit_out_is_refused(out, error, message):
    with pytest.raises(error, match=message):
        cdist(points(2, 4), points(3, 4), out=out)


def test_out_may_not_overlap_the_points():
    square, other = points(3, 3), points(3, 3, seed=1)
    with pytest.raises(ValueError, match="out overlaps a"):
        cdist(square, other, out=square)
    with pytest.raises(ValueError, match="out overlaps b"):
        cdist(other, square.T, out=square)
    np.testing.assert_array_equal(square, points(3, 3))
