"""scikit-learn's own tests and estimator checks, run on the drop-in."""

from pathlib import Path

import sklearn
from sklearn.utils.estimator_checks import parametrize_with_checks

from knnfast import neighbors
from tests.peer_swap import run_peer_tests

MODULES = ["test_neighbors", "test_graph", "test_neighbors_pipeline", "test_lof", "test_kde"]


def test_installed_test_files(tmp_path):
    outcomes = run_peer_tests(
        "sklearn.neighbors=knnfast.neighbors",
        [f"sklearn.neighbors.tests.{module}" for module in MODULES],
        Path(__file__).with_name("sklearn_xfail.txt"),
        tmp_path,
    )
    release = tuple(map(int, sklearn.__version__.split(".")[:2]))
    assert outcomes["passed"] >= (700 if release >= (1, 9) else 680)  # older ones have fewer tests


@parametrize_with_checks(
    [
        neighbors.NearestNeighbors(),
        neighbors.KNeighborsClassifier(),
        neighbors.KNeighborsRegressor(),
        neighbors.KNeighborsTransformer(),
        neighbors.RadiusNeighborsClassifier(),
        neighbors.RadiusNeighborsRegressor(),
        neighbors.RadiusNeighborsTransformer(),
        neighbors.KernelDensity(),
        neighbors.LocalOutlierFactor(),
        neighbors.LocalOutlierFactor(novelty=True),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
