"""SciPy's own tests of its trees, run on the drop-in."""

from pathlib import Path

from tests.peer_swap import run_peer_tests


def test_installed_test_file(tmp_path):
    outcomes = run_peer_tests(
        "scipy.spatial=knnfast.spatial",
        ["scipy.spatial.tests.test_kdtree"],
        Path(__file__).with_name("scipy_xfail.txt"),
        tmp_path,
    )
    assert outcomes["passed"] >= 208
