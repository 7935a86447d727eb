"""Inputs that other kNN libraries get wrong, through each interface.

Elsewhere: hardening/ has forks, Ctrl-C and layouts, scan/test_auto.py the choice of engine, and
neighbors/test_estimators.py a radius with no neighbour in it.
"""

import pickle
import time

import numpy as np
import pytest

import knnfast
from knnfast import reference


def by_index(algorithm):
    def prepare(data, p=2):
        return knnfast.Index(data, p=p, algorithm=algorithm).knn

    return prepare


def by_pickled_index(data, p=2):
    return pickle.loads(pickle.dumps(knnfast.Index(data, p=p))).knn


def by_scipy_interface(data, p=2):
    tree = knnfast.KDTree(data)
    return lambda queries, k: tree.query(queries, k if k != 1 else [1], p=p)


def by_sklearn_interface(data, p=2):
    pytest.importorskip("sklearn")
    from knnfast.neighbors import NearestNeighbors

    return NearestNeighbors(p=p).fit(data).kneighbors


def by_one_call(data, p=2):
    return lambda queries, k: knnfast.knn(data, queries, k, p=p)


def by_table(data, p=2):
    return lambda queries, k: knnfast.select_k(knnfast.cdist(queries, data, p=p), k)


# Each takes the data, and gives a function of the queries and k.
INDEXES = {
    "tree": by_index("kd_tree"),
    "scan": by_index("brute"),
    "pickled": by_pickled_index,
    "SciPy": by_scipy_interface,
    "scikit-learn": by_sklearn_interface,
}
INTERFACES = INDEXES | {"knn": by_one_call, "cdist": by_table}
each_index = pytest.mark.parametrize("prepare", INDEXES.values(), ids=INDEXES)
each_interface = pytest.mark.parametrize("prepare", INTERFACES.values(), ids=INTERFACES)
each_engine = pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_exact(prepare, data, queries, k, p=2):
    """The first answers are the reference's, and all are the start of a sorted table."""
    distances, indices = prepare(data, p)(queries, k)
    expected = reference.knn(data.tolist(), queries[:2].tolist(), k, p=p)
    assert [distances[:2].tolist(), indices[:2].tolist()] == list(expected)
    table = knnfast.cdist(queries, data, p=p)
    assert (indices == np.argsort(table, kind="stable")[:, :k]).all()
    assert (distances == np.take_along_axis(table, indices, 1)).all()


@each_interface
def test_a_column_of_timestamps_does_not_cancel(prepare, rng):
    points = rng.random((2200, 16))
    points[:, 0] = 1.7e9 + points[:, 0] * 86400
    assert_exact(prepare, points[:2000], points[2000:], 1)


@each_interface
def test_the_size_of_the_batch_changes_nothing(prepare, rng):
    points = (rng.random((6000, 32)) + 1000).astype("f4")
    data, queries = points[:1999], points[1999:]
    search = prepare(data)
    whole = np.array(search(queries, 1))
    for size in 1, 19, 3999:
        assert (np.array(search(queries[:size], 1)) == whole[:, :size]).all()
    assert_exact(prepare, data, queries[:50], 1)


@each_interface
def test_a_point_is_at_exactly_zero_from_itself(prepare, rng):
    data = rng.random((1000, 32))
    distances, indices = prepare(data)(data, 1)
    assert not distances.any()
    assert (indices[:, 0] == np.arange(1000)).all()


@each_interface
@pytest.mark.parametrize(("scale", "p"), [(1e4, 200), (1e-3, 100)])
def test_large_powers_neither_overflow_nor_vanish(prepare, scale, p, rng):
    points = rng.random((1100, 3)) * scale
    assert_exact(prepare, points[:1000], points[1000:], 1, p)


@each_interface
def test_huge_values(prepare):
    distances, indices = prepare([[1e200], [2e200], [3e200]])([[2.9e200]], 1)
    assert (distances.item(), indices.item()) == (3e200 - 2.9e200, 2)


@each_interface
def test_scales_that_no_one_factor_brings_into_range(prepare):
    distances, indices = prepare([[2e-200], [1e-200], [1e200]])([[0.0]], 3)
    assert (distances.tolist(), indices.tolist()) == ([[1e-200, 2e-200, 1e200]], [[1, 0, 2]])


@each_engine
def test_a_reported_distance_is_inside_that_radius(algorithm, rng):
    index, queries = knnfast.Index(rng.random((1000, 3)), algorithm=algorithm), rng.random((500, 3))
    radii, nearest = (column[:, 0] for column in index.knn(queries))
    for each in index, pickle.loads(pickle.dumps(index)):
        assert each.radius(queries, radii).indices.tolist() == nearest.tolist()
        assert (each.count(queries, radii) == 1).all()
        assert (each.knn(queries, max_distance=radii).indices[:, 0] == nearest).all()
        assert not each.count(queries, np.nextafter(radii, 0)).any()


@each_interface
def test_ties_go_to_the_lower_row(prepare, rng):
    points = rng.integers(0, 2, (5000, 20))
    assert_exact(prepare, points[:4900], points[4900:], 5)


def test_tied_predictions_do_not_change_with_threads_or_batches(rng):
    points, labels = rng.integers(0, 2, (5000, 20)), rng.integers(0, 3, 4000)
    data, queries = points[:4000], points[4000:]
    whole = knnfast.classify(data, labels, queries, workers=1)
    assert (knnfast.classify(data, labels, queries, workers=3) == whole).all()
    assert (knnfast.classify(data, labels, queries[:7]) == whole[:7]).all()


def cpu_seconds(call, *arguments):
    """The least of three. Times below a tick of the clock on Windows are not told apart."""
    seconds = []
    for _ in range(3):
        began = time.process_time()
        call(*arguments)
        seconds.append(time.process_time() - began)
    return max(min(seconds), 1 / 64)


@each_index
def test_duplicates_give_the_first_rows(prepare):
    data = np.full((100_000, 3), -1.0)
    distances, indices = prepare(data)(data[:50], 5)
    assert not distances.any()
    assert (indices == np.arange(5)).all()


def test_duplicates_are_not_all_measured(rng):
    equal, spread = np.full((100_000, 3), -1.0), rng.random((100_000, 3))
    costs = [cpu_seconds(knnfast.Index(data).knn, spread[:20_000], 5) for data in (equal, spread)]
    assert costs[0] < 20 * costs[1]  # measuring them all costs a thousand times as much


@each_interface
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("share", [0, 0.01])
def test_a_value_that_is_not_finite_is_refused(prepare, bad, share, rng):
    good, spoilt = rng.random((2, 1000, 3))
    spoilt[rng.random(spoilt.shape) < share] = spoilt[0, 1] = bad
    # scikit-learn's own messages name no row, and programs match them.
    message = "NaN|infinity" if prepare is by_sklearn_interface else "row 0"
    for data, queries in (spoilt, good), (good, spoilt):
        with pytest.raises(ValueError, match=message):
            prepare(data)(queries, 1)


@each_interface
@pytest.mark.parametrize("k", [0, [0], -1, 4])
def test_k_out_of_range(prepare, k):
    search = prepare([[0.0], [1.0], [2.0]])
    if prepare is by_scipy_interface and k == 4:
        assert np.array(search([[0.0]], k)).tolist() == [[[0, 1, 2, np.inf]], [[0, 1, 2, 3]]]
    else:
        with pytest.raises((TypeError, ValueError)):
            search([[0.0]], k)


@each_engine
def test_large_k_is_not_quadratic(algorithm, rng):
    data, queries = rng.random((100_000, 3)), rng.random((400, 3))
    search = by_index(algorithm)(data)
    table = knnfast.cdist(queries[:3], data)
    assert (search(queries[:3], 10_000).indices == np.argsort(table)[:, :10_000]).all()
    # As many results each way, so a quadratic search would take a hundred times as long.
    assert cpu_seconds(search, queries[:20], 10_000) < 20 * cpu_seconds(search, data[:2000], 100)


@each_interface
def test_the_columns_of_a_data_frame(prepare, rng):
    frame = pytest.importorskip("pandas").DataFrame({name: rng.random(300) for name in "xyz"})
    assert_exact(prepare, frame.to_numpy(), frame.to_numpy()[::7], 3)


@each_index
def test_changing_the_callers_array_changes_nothing(prepare, rng):
    data, queries = rng.random((2, 1000, 3))
    expected, search = knnfast.knn(data, queries, 3), prepare(data)
    data[:] = 0
    assert np.array_equal(search(queries, 3), expected)


@each_engine
def test_a_point_on_the_edge_of_a_periodic_box_is_wrapped(algorithm):
    found = knnfast.knn(np.mod([[-1e-17], [0.5]], 1.0), [0.0], 2, boxsize=1, algorithm=algorithm)
    assert (found.distances.tolist(), found.indices.tolist()) == ([0, 0.5], [0, 1])
