"""What searches accept, and the errors that name what they refuse."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import knnfast
from knnfast import Index, knn

DATA = np.random.default_rng(0).integers(0, 100, (60, 3)).astype(float)


def unaligned(array):
    shifted = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[:] = array
    return shifted


def read_only(array):
    copy = array.copy()
    copy.flags.writeable = False
    return copy


FORMS = {
    "lists": np.ndarray.tolist,
    "Fortran order": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed strides": lambda array: array[::-1].copy()[::-1],
    "big-endian": lambda array: array.astype(">f8"),
    "unaligned": unaligned,
    "read-only": read_only,
    "data frame": pd.DataFrame,
    "nullable frame": lambda array: pd.DataFrame(array).astype("Int64"),
    "nothing masked": np.ma.masked_invalid,
    "fractions": lambda array: [[Fraction(value) for value in row] for row in array],
    **{
        name: lambda array, name=name: array.astype(name)
        for name in ["f2", "f4", "longdouble", "i1", "u1", "i2", "i4", "i8", "u8", "object"]
    },
}


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_the_same_numbers_gives_the_same_answer(form, algorithm):
    expected = knn(DATA, DATA[:9], 4)
    np.testing.assert_equal(knn(form(DATA), form(DATA[:9]), 4, algorithm=algorithm), expected)
    np.testing.assert_equal(Index(form(DATA), algorithm=algorithm).knn(form(DATA[:9]), 4), expected)


@pytest.mark.parametrize("point", [[1, 2, 3], (1.0, 2.0, 3.0), np.array([1, 2, 3], "f4")])
def test_a_1d_query_is_one_point(point):
    index = Index(DATA)
    found = index.knn(point, 2)
    assert isinstance(found, knnfast.Neighbors)
    assert (found.distances.dtype, found.indices.dtype) == (np.float64, np.intp)
    np.testing.assert_equal(tuple(found), tuple(part[0] for part in index.knn([point], 2)))
    assert index.count(point, 1e3).shape == ()
    assert index.radius(point, 1e3).offsets.tolist() == [0, len(DATA)]


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_no_points_or_no_queries(algorithm):
    empty = Index(DATA[:0], algorithm=algorithm)
    assert empty.count(DATA[:2], np.inf).tolist() == [0, 0]
    assert empty.radius(DATA[:2], 1).offsets.tolist() == [0, 0, 0]
    assert empty.pairs(1).shape == (0, 2)
    assert empty.box(0, 1).tolist() == []
    assert Index(DATA, algorithm=algorithm).knn(DATA[:0], 3).indices.shape == (0, 3)


def test_an_empty_slot_cannot_be_used_as_an_index():
    distances, indices = knn([[0], [5]], [[1]], 2, max_distance=1)
    assert (distances.tolist(), indices.tolist()) == ([[1, np.inf]], [[0, knnfast.MISSING]])
    with pytest.raises(IndexError):
        np.zeros(2)[indices]


def spoiled(value, dtype=float):
    array = DATA.astype(dtype)
    array[7, 1] = array[30, 0] = value
    return array


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (spoiled(np.nan), ValueError, "has NaN in row 7, column 1"),
        (spoiled(np.nan, "f2"), ValueError, "has NaN in row 7"),
        (spoiled(-np.inf, "f4"), ValueError, "has an infinite value in row 7"),
        (spoiled(2**53 + 1, "i8"), ValueError, "cannot hold exactly in row 7"),
        (spoiled(2**64 - 1, "u8"), ValueError, "cannot hold exactly in row 7"),
        (spoiled(10**400, object), ValueError, "cannot hold exactly in row 7"),
        (spoiled(2**53 + 1, object).tolist(), ValueError, "cannot hold exactly in row 7"),
        (pd.DataFrame({"a": [0.5], "b": [2**53 + 1], "c": [1]}), ValueError, "exactly in row 0"),
        (spoiled(None, object), ValueError, "None, which is not a real number, in row 7"),
        (spoiled("1", object), ValueError, "'1', which is not a real number, in row 7"),
        (np.ma.masked_equal(spoiled(-1), -1), ValueError, "has a masked value in row 7"),
        (list(np.ma.masked_equal(spoiled(-1), -1)), ValueError, "masked value in row 7, column 1"),
        (DATA.astype(complex), TypeError, "is complex"),
        (DATA.astype(str), TypeError, "must hold real numbers"),
        ([[1, 2, 3], [1, 2]], ValueError, "not a rectangular array"),
    ],
)
def test_bad_points_are_named(bad, error, message):
    with pytest.raises(error, match=f"^data .*{message}"):
        Index(bad)
    with pytest.raises(error, match=f"^queries .*{message}"):
        Index(DATA).knn(bad)


def test_data_must_be_a_matrix():
    with pytest.raises(ValueError, match=r"^data .*must be 2-D"):
        Index(DATA[None])


def test_a_nan_does_not_hide_a_rounded_integer():
    with pytest.raises(ValueError, match="cannot hold exactly in row 1"):
        knnfast.select_k([np.nan, 2**53 + 1, 2**53], 1)


def test_large_integers_that_float64_holds_are_accepted():
    assert knn(np.array([[2**60], [0]]), [[2**59 + 2**10]]).indices.tolist() == [[0]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 61}, ValueError, "k is 61, but there are only 60"),
        ({"k": 60, "queries": None}, ValueError, "not its own neighbour"),
        ({"k": [0]}, TypeError, "k must be an integer"),
        ({"k": 2.0}, TypeError, "k must be an integer"),
        ({"k": True}, TypeError, "k must be an integer"),
        ({"queries": 10}, ValueError, "write k=10"),
        ({"queries": np.int64(10)}, ValueError, "write k=10"),
        ({"queries": {1.5}}, ValueError, "array of points, but is {1.5}$"),
        ({"max_distance": np.array(None)}, ValueError, "None, which is not a real number$"),
        ({"p": Fraction(1, 10**400)}, ValueError, "p must be above 0"),
        ({"queries": DATA[:, :2]}, ValueError, "has 2 columns, but the data has 3"),
        ({"metric": "nearness"}, ValueError, "metric must be one of"),
        ({"metric": "manhattan", "p": 2}, ValueError, "conflicts with"),
        ({"p": 0}, ValueError, "p must be above 0"),
        ({"p": np.nan}, ValueError, "p must be above 0"),
        ({"algorithm": "ball_tree"}, ValueError, "algorithm must be one of"),
        ({"split": "middle"}, ValueError, "split must be one of"),
        ({"leaf_size": 0}, ValueError, "leaf_size must be at least 1"),
        ({"workers": 0}, ValueError, "workers must be at least 1"),
        ({"max_distance": -1}, ValueError, "max_distance must not be negative"),
        ({"max_distance": np.nan}, ValueError, "max_distance must not be NaN"),
        ({"max_distance": [1, 2]}, ValueError, "one for each query"),
        ({"mask": [0, 1]}, TypeError, "mask must be boolean"),
        ({"mask": [True]}, ValueError, "one entry for each row"),
        ({"boxsize": -1}, ValueError, "boxsize must be finite"),
        ({"boxsize": 1, "metric": "cosine"}, ValueError, "boxsize works with the Lp metrics"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        knn(DATA, **{"queries": DATA[:5], **options})
