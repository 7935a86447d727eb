"""Components, DBSCAN's clusters and spanning trees, against the reference and across engines."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.sparse import csr_array

from knnfast import Index, reference
from knnfast._core.base import TARGETS
from knnfast._parts.components import clusters
from knnfast._parts.spanning import spanning_tree
from tests.awkward import cases, instruction_set, outcome
from tests.metrics.spaces import SPACES, points_for

ALGORITHMS = ["kd_tree", "brute"]
OWN_ROWS = cases(rows=(1, 2, 17, 40, 150), queries=(None,), dims=(1, 2, 3, 5))


@pytest.fixture(autouse=True, scope="module")
def a_scan_builds_no_tree():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("knnfast._parts.spanning.MOST_WALKED_DIMS", 0)
        yield


def indexes(case):
    """An index of each engine, on each instruction set in turn."""
    for target in TARGETS:
        with instruction_set(target):
            leaf_size = case.rng.choice([16, 16, 48])
            yield Index(case.data, **case.space, algorithm="kd_tree", leaf_size=leaf_size)
    yield Index(case.data, **case.space, algorithm="brute")


def some_radius(case):
    """A distance that occurs, so that the edge of the radius is tested."""
    try:
        found = Index(case.data, **case.space).knn(case.data, k=min(len(case.data), 12))
    except OverflowError:
        return 1e300
    return float(case.rng.choice(found.distances.ravel()))


def some_mask(case):
    return case.rng.random(len(case.data)) < 0.7 if case.rng.random() < 0.4 else None


def inside(index, r=math.inf, workers=None):
    snapshot, search, _ = index._search(None, r, None, workers)
    return snapshot._first.engine, search


def blobs(rows, dims, seed=0):
    """Groups of very different sizes and densities, in noise, with some repeated rows."""
    rng = np.random.default_rng(seed)
    which = rng.geometric(0.3, rows) % 9
    spreads = np.array([3, 0.01, 0.1, 0.03, 0.3, 0.001, 0.1, 0, 0.05])[which, None]
    return (3 * rng.normal(size=(9, dims))[which] + spreads * rng.normal(size=(rows, dims))).round(
        3
    )


@settings(max_examples=35)
@given(OWN_ROWS)
def test_components_equal_the_reference(case):
    r, mask = some_radius(case), some_mask(case)
    expected = reference.components(case.data, r, mask=mask, **case.space)
    for index in indexes(case):
        assert index.components(r, mask=mask).tolist() == expected


@settings(max_examples=35)
@given(OWN_ROWS)
def test_clusters_equal_the_reference(case):
    r, min_samples = some_radius(case), int(case.rng.choice([1, 2, 4, 9, 35]))
    eighths = case.rng.integers(case.rng.choice([-4, 0]), 16, len(case.data)) / 8
    weights = eighths if case.rng.random() < 0.5 else None
    expected = reference.dbscan(case.data, r, min_samples, weights, **case.space)
    for index in indexes(case):
        labels, is_core = clusters(*inside(index, r), min_samples, weights)
        assert (np.flatnonzero(is_core).tolist(), labels.tolist()) == expected


@settings(max_examples=35)
@given(OWN_ROWS)
def test_spanning_tree_equals_the_reference(case):
    mask = some_mask(case)
    expected = outcome(lambda: reference.spanning_tree(case.data, mask=mask, **case.space))
    for index in indexes(case):
        assert outcome(lambda: index.spanning_tree(mask=mask)) == expected  # noqa: B023


@settings(max_examples=35)
@given(OWN_ROWS)
def test_mutual_reachability_equals_the_reference(case):
    least = min(int(case.rng.choice([2, 3, 5, 12, 36])), len(case.data))
    expected = outcome(lambda: reference.spanning_tree(case.data, min_samples=least, **case.space))
    for index in indexes(case):
        assert outcome(lambda: spanning_tree(*inside(index), least)) == expected  # noqa: B023


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_removed_and_added_rows(algorithm):
    data = blobs(120, 2)
    index, live = Index(data[:90], algorithm=algorithm), np.arange(120) % 7 > 0
    index.add(data[90:])
    index.remove(np.flatnonzero(~live))
    for mask in None, np.arange(120) % 3 > 0:
        shown = live if mask is None else live & mask
        labels = reference.components(data, 0.2, mask=shown)
        assert index.components(0.2, mask=mask).tolist() == labels
        tree = reference.spanning_tree(data, mask=shown)
        assert outcome(lambda: index.spanning_tree(mask=mask)) == list(tree)  # noqa: B023


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_no_rows(algorithm):
    index = Index(np.empty((0, 2)), algorithm=algorithm)
    assert index.components(1).shape == (0,)
    assert index.spanning_tree().pairs.shape == (0, 2)
    index.add(np.ones((3, 2)))
    assert index.components(1, mask=[False] * 3).tolist() == [-1] * 3
    assert index.spanning_tree(mask=[False] * 3).distances.shape == (0,)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dims", "space"), [(2, {}), (3, {"boxsize": 7}), (6, {"metric": "cosine"})]
)
def test_engines_and_threads_agree_on_crowds(dims, space):
    data = blobs(3000, dims)
    weights = np.random.default_rng(0).choice([0.1, 0.1, 0.3], len(data))

    def answers(algorithm, workers):
        index = Index(data, algorithm=algorithm, **space)
        found = [spanning_tree(*inside(index, workers=workers), least) for least in (1, 6, 50)]
        for r in 0.0, 0.004, 0.3, 50.0:
            found.append(index.components(r, workers=workers))
            found.append(clusters(*inside(index, r, workers), 60, None))
            found.append(clusters(*inside(index, r, workers), 4, weights))
        return found

    expected = answers("kd_tree", 1)
    np.testing.assert_equal(answers("kd_tree", 4), expected)
    np.testing.assert_equal(answers("brute", 2), expected)


@pytest.mark.parametrize("name", [*SPACES, "jaccard"])
def test_other_metrics_equal_the_reference(name):
    rng = np.random.default_rng(0)
    space = SPACES[name](rng, 4) if name in SPACES else {"metric": name}
    data = points_for(space, "mostly zeros" if name == "jaccard" else "decimal grid", rng, (60, 4))
    index, mask = Index(data, **space), rng.random(60) < 0.8
    pairs, distances = reference.spanning_tree(data, **space)
    assert outcome(index.spanning_tree) == [pairs, distances]
    expected = reference.components(data, distances[40], mask=mask, **space)
    assert index.components(distances[40], mask=mask).tolist() == expected


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_sparse_rows_give_the_same(metric):
    data = blobs(900, 12).clip(0) * (np.arange(900) % 50 > 0)[:, None]
    weights, mask = np.full(900, 0.1), np.arange(900) % 5 > 0

    def answers(index):
        tree = index.spanning_tree(mask=mask)
        engine, search = inside(index, r := tree.distances[600])
        found = [clusters(engine, search, 3, each) for each in (None, weights)]
        return [*found, tree, index.components(r), spanning_tree(engine, search, 40)]

    np.testing.assert_equal(answers(Index(csr_array(data), metric)), answers(Index(data, metric)))


def test_rows_with_no_distance_between_them_make_a_forest():
    data = [[0, math.nan], [math.nan, 5], [2, math.nan], [math.nan, 6], [math.nan, math.nan]]
    assert Index(data, "nan_euclidean").spanning_tree().pairs.tolist() == [[1, 3], [0, 2]]


def test_only_an_edge_of_the_tree_overflows():
    assert Index([[-1e308], [0], [1e308]]).spanning_tree().distances.tolist() == [1e308, 1e308]
    with pytest.raises(OverflowError):
        Index([[-1e308], [1e308]]).spanning_tree()


@pytest.mark.parametrize("r", [-1, math.nan, [1, 2]])
def test_a_bad_radius_is_refused(r):
    with pytest.raises(ValueError, match="r "):
        Index([[0], [1]]).components(r)
