import pickle

import numpy as np
import pytest
from sklearn import neighbors as theirs

from knnfast import reference
from knnfast._base.kernels import SHAPES
from knnfast._core.base import TARGETS
from knnfast.neighbors import BallTree, KDTree, KernelDensity
from tests.awkward import instruction_set

each_kernel = pytest.mark.parametrize("kernel", SHAPES)
RNG = np.random.default_rng(0)
DATA = RNG.normal(size=(700, 3)) * RNG.choice([0.1, 1], (700, 1))
QUERIES = np.r_[RNG.normal(size=(9, 3)), DATA[:2], [[9, 9, 9], [1e3, 0, 0], [1e9, 0, 0]]]
WEIGHTS = 10 ** RNG.uniform(-40, 3, 700) * (RNG.random(700) < 0.8)


def assert_right_to_rounding(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-14, atol=1e-11)


@pytest.mark.sanitize
@each_kernel
@pytest.mark.parametrize(
    ("dims", "bandwidth", "weights"), [(1, 0.05, WEIGHTS), (2, 5, None), (3, 0.4, WEIGHTS)]
)
def test_it_equals_the_reference_with_the_same_bits_on_every_cpu(kernel, dims, bandwidth, weights):
    data, queries, found = DATA[:, :dims], QUERIES[:, :dims], []
    for target in TARGETS:
        with instruction_set(target):
            model = KernelDensity(kernel=kernel, bandwidth=bandwidth)
            found.append(model.fit(data, sample_weight=weights).score_samples(queries).tolist())
    assert found == found[:1] * len(found)
    assert_right_to_rounding(
        found[0], reference.log_density(data, queries, bandwidth, kernel, weights)
    )


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
@pytest.mark.parametrize(
    "space",
    [
        {"metric": "manhattan"},
        {"metric": "chebyshev"},
        {"metric": "haversine"},
        {"p": 1.5},
        {"p": 3},
    ],
)
def test_other_metrics(kernel, space):
    data, queries = DATA[:300, :2] / 3, QUERIES[:11, :2] / 3
    found = BallTree(data, **space).kernel_density(queries, 0.2, kernel, rtol=0, return_log=True)
    expected = reference.log_density(data, queries, 0.2, kernel, **space)
    assert_right_to_rounding(found - np.log(300), expected)


@each_kernel
@pytest.mark.parametrize(("scale", "bandwidth"), [(1e-200, 1e-200), (1e200, 1e200), (1e160, 1e99)])
def test_any_scale(kernel, scale, bandwidth):
    data, queries = DATA[:40] * scale, QUERIES[:12] * scale
    found = KernelDensity(kernel=kernel, bandwidth=bandwidth).fit(data).score_samples(queries)
    assert_right_to_rounding(found, reference.log_density(data, queries, bandwidth, kernel))


@each_kernel
@pytest.mark.parametrize(("atol", "rtol"), [(0, 0.3), (0, 1e-6), (1e-3, 0), (1e-5, 1e-3)])
def test_tolerances_are_honoured(kernel, atol, rtol):
    data, queries = np.split(np.random.default_rng(1).normal(size=(20_200, 2)), [20_000])
    exact, rough = (
        np.exp(KernelDensity(kernel=kernel, bandwidth=0.7, **more).fit(data).score_samples(queries))
        for more in ({}, {"atol": atol, "rtol": rtol})
    )
    assert (np.abs(rough - exact) <= atol + (rtol + 1e-13) * exact).all()


def test_threads_batches_and_pickles_change_nothing(monkeypatch):
    model = KernelDensity(bandwidth=0.3, rtol=1e-3).fit(DATA, sample_weight=WEIGHTS)
    monkeypatch.setenv("KNNFAST_NUM_THREADS", "3")
    together = model.score_samples(DATA)
    model = pickle.loads(pickle.dumps(model))
    assert [model.score_samples([point])[0] for point in DATA[::20]] == together[::20].tolist()


@each_kernel
def test_a_density_in_the_plane_integrates_to_one(kernel):
    grid = np.indices((600, 600)).reshape(2, -1).T / 20 - 14.975
    density = KDTree([[0, 0]]).kernel_density(grid, 1, kernel)
    assert density.sum() / 400 == pytest.approx(1, abs=0.01)


@each_kernel
@pytest.mark.parametrize("bandwidth", ["scott", "silverman", 1.5])
def test_it_agrees_with_scikit_learn_in_the_bulk(kernel, bandwidth):
    options = {"kernel": kernel, "bandwidth": bandwidth}
    ours, peer = KernelDensity(**options).fit(DATA), theirs.KernelDensity(**options).fit(DATA)
    np.testing.assert_allclose(ours.score_samples(DATA[:30]), peer.score_samples(DATA[:30]), 1e-8)


def test_the_edge_of_a_tophat_is_outside():
    assert KDTree([[0.0]]).kernel_density(
        [[0.3], [np.nextafter(0.3, 0)]], 0.3, "tophat"
    ) == pytest.approx([0, 1 / 0.6])


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        (None, {"h": 0}, "h must be above 0"),
        (None, {"h": 1, "kernel": "box"}, "kernel must be one of"),
        (None, {"h": 1, "rtol": -1}, "rtol must not be negative"),
        ([1, -1], {"h": 1}, "sample_weight must be finite and not negative"),
    ],
)
def test_bad_arguments_are_named(weights, options, message):
    with pytest.raises(ValueError, match=message):
        KDTree([[0], [1]], sample_weight=weights).kernel_density([[0]], **options)


@each_kernel
@pytest.mark.parametrize("weights", [[1e300, 1e-300], [1e10, 1e-310], [1, 1e-290]])
def test_the_lightest_point_counts_where_it_is_alone(kernel, weights):
    data = np.array([[0.0], [9e3]])
    found = KDTree(data, sample_weight=weights).kernel_density(data, 1, kernel, return_log=True)
    peak = KDTree(data).kernel_density(data, 1, kernel, return_log=True)
    assert_right_to_rounding(found, peak + np.log(weights))
