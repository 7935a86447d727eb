"""scikit-learn's own tests and estimator checks, run on the drop-ins."""

from pathlib import Path

from sklearn.utils.estimator_checks import parametrize_with_checks

from knnfast import cluster
from tests.peer_swap import run_peer_tests


def test_installed_test_files(tmp_path):
    outcomes = run_peer_tests(
        "sklearn.cluster=knnfast.cluster",
        ["sklearn.cluster.tests.test_dbscan", "sklearn.cluster.tests.test_hdbscan"],
        Path(__file__).with_name("sklearn_xfail.txt"),
        tmp_path,
    )
    assert outcomes["passed"] >= 130


@parametrize_with_checks([cluster.DBSCAN(), cluster.HDBSCAN(copy=True)])
def test_estimator_checks(estimator, check):
    check(estimator)
