"""The short ways give what the long ones do."""

import numpy as np
import pytest

import knnfast
from knnfast import Index, KDTree
from knnfast._base.checks import as_array

PIXELS = np.random.default_rng(0).integers(0, 30, (300, 2))


def assert_same(found, expected):
    assert type(found) is type(expected)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("metric", [None, "manhattan", "cosine"])
@pytest.mark.parametrize("dims", [2, 9])
@pytest.mark.parametrize("asked", [None, 0, slice(0), slice(2), slice(40), slice(100)], ids=str)
def test_a_whole_small_search(metric, dims, asked):
    data = np.round(np.random.default_rng(dims).random((100, dims)), 1)
    queries = None if asked is None else data[::-1][asked] + 0.05
    expected = knnfast.knn(data, queries, 4, metric=metric, algorithm="brute")
    assert_same(knnfast.knn(data, queries, 4, metric=metric), expected)
    for mask in data[:, 0] > 0.5, np.arange(100) < 3, data[:, 0] > 1:
        expected = knnfast.knn(data, queries, 4, metric=metric, mask=mask, algorithm="brute")
        assert_same(knnfast.knn(data, queries, 4, metric=metric, mask=mask), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": np.array([[0.0], [np.nan]])}, "data has NaN in row 1"),
        ({"queries": np.array([[np.inf]])}, "queries has an infinite value"),
        ({"queries": np.array([2**53 + 1])}, "cannot hold exactly"),
        ({"queries": [np.int64(2**53 + 1)]}, "cannot hold exactly"),
        ({"data": np.array([[0], [2**53 + 1]])}, "cannot hold exactly in row 1"),
        ({"mask": np.ones(3, bool)}, "one entry for each row"),
        ({"queries": np.zeros((99, 2))}, "has 2 columns"),
        ({"k": 3}, "only 2 points"),
        ({"k": 2, "queries": None}, "not its own neighbour"),
        ({"workers": 0}, "workers"),
        ({"split": "best"}, "split"),
    ],
)
def test_a_small_search_is_checked(arguments, message):
    with pytest.raises(ValueError, match=message):
        knnfast.knn(**{"data": np.zeros((2, 1)), "queries": np.zeros((1, 1)), **arguments})


@pytest.mark.parametrize(
    "form", [np.asarray, tuple, np.uint8, lambda x: x.astype(">i2"), lambda x: list(np.float32(x))]
)
def test_an_integer_point(form):
    point, index, tree = PIXELS[7], Index(PIXELS), KDTree(PIXELS)
    assert_same(index.knn(form(point), 9), index.knn(point * 1.0, 9, max_distance=99))
    assert tree.query_ball_point(form(point), 3) == tree.query_ball_point([point] * 2, 3)[0]
    assert tree.query([point.tolist()], 2)[1].shape == (1, 2)


@pytest.mark.parametrize("order", ["distance", "row"])
@pytest.mark.parametrize("radius", [0, 0.4, 2.5, 50])
def test_a_radius_around_one_point(order, radius):
    index, everyone = Index(PIXELS), np.ones(300, bool)
    for point in PIXELS[3], PIXELS[3] + 0.5:
        expected = index.radius(point, radius, order=order, mask=everyone)
        assert_same(index.radius(point, radius, order=order), expected)
        assert_same([index.count(point, radius)], [expected.offsets[1]])


@pytest.mark.parametrize("radius", [0.0, 1.0, 2.5, np.inf])
def test_a_small_search_within_a_distance(radius):
    data = PIXELS * 1.0
    for queries in data[3], data[:20] + 1, None:
        expected = knnfast.knn(data, queries, 5, max_distance=radius, algorithm="brute")
        assert_same(knnfast.knn(data, queries, 5, max_distance=radius), expected)
        assert_same(Index(data).knn(queries, 5, max_distance=radius), expected)
    far = np.array([[-1e308], [1e308]])
    assert knnfast.knn(far, far[0], 2, max_distance=1.0).indices.tolist() == [0, knnfast.MISSING]


@pytest.mark.parametrize("dims", [2, 12])
def test_a_small_tree_answers_the_same_each_time(dims):
    data = np.random.default_rng(0).random((50, dims))
    queries, expected = data[:9].copy(), tuple(knnfast.knn(data, data[:9], 3, algorithm="brute"))
    tree = KDTree(data)
    data[:] = 0
    for _ in range(2):
        assert_same(tree.query(queries, 3), expected)


def test_adding_and_searching_one_point_at_a_time():
    points = np.round(np.random.default_rng(1).random((900, 3)), 1)
    index, live = Index(points[:2]), np.ones(900, bool)
    for row, point in enumerate(points[2:], 2):
        assert index.add(point if row % 7 else point.tolist()) == row
        if row % 400 == 50:
            index.remove(row - 9)
            live[row - 9] = False
        queries = point if row % 3 else points[:2]
        expected = knnfast.knn(points[: row + 1], queries, 3, mask=live[: row + 1])
        assert_same(index.knn(queries, 3), expected)
    np.testing.assert_array_equal(index.data, points[live])


def test_a_frame_of_mixed_dtypes_is_not_read_as_objects():
    frame = pytest.importorskip("pandas").DataFrame({"a": [0.5, 2], "b": [True, False], "c": 3})
    assert as_array(frame, "data").dtype == np.float64
    assert Index(frame).data.tolist() == [[0.5, 1, 3], [2, 0, 3]]
    with pytest.raises(ValueError, match="cannot hold exactly in row 0, column 2"):
        Index(frame.assign(c=2**53 + 1))
