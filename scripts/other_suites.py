"""Run other packages' installed neighbour tests under ``knnfast run``. Needs the `patched` extra.

    python scripts/other_suites.py [SUITE...]

Only the tests in other_suites_xfail.txt may fail. This file is also the pytest plugin that marks
them, and that skips any test which reaches for the network.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent

# The modules of each suite, with a `-k` expression where only some of their tests use neighbours.
SUITES = {
    "scipy": {
        "scipy.interpolate.tests.test_ndgriddata": "",
        "scipy.interpolate.tests.test_rbfinterp": "Neighbors20 or NeighborsInf",
    },
    "sklearn-cluster": {
        "sklearn.cluster.tests.test_dbscan": "",
        "sklearn.cluster.tests.test_hdbscan": "",
        "sklearn.cluster.tests.test_mean_shift": "",
        "sklearn.cluster.tests.test_optics": "not close_to_dbscan",  # a minute of Python loops
        "sklearn.cluster.tests.test_spectral": "neighbors or affinities",
        "sklearn.cluster.tests.test_hierarchical": "connectivity or identical_points",
    },
    "sklearn-others": {
        "sklearn.manifold.tests.test_isomap": "",
        "sklearn.manifold.tests.test_locally_linear": "",
        "sklearn.manifold.tests.test_spectral_embedding": "neighbors or pipeline",
        "sklearn.manifold.tests.test_t_sne": "trustworthiness or neighbors or sparse_precomputed",
        "sklearn.feature_selection.tests.test_mutual_info": "",
        "sklearn.semi_supervised.tests.test_label_propagation": "",
        "sklearn.semi_supervised.tests.test_self_training": "",
    },
    "astropy": {
        "astropy.coordinates.tests.test_matching": "",
        "astropy.coordinates.tests.test_sky_coord": "match or search_around",
        "astropy.table.tests.test_operations": "skycoord or join_distance or join_with_join",
    },
    "networkx": {"networkx.generators.tests.test_geometric": ""},
    "xarray": {"xarray.tests.test_nd_point_index": ""},
    "ase": {"ase.test.neighbor": "", "ase.test.test_structure_comparator": ""},
    "libpysal": {
        "libpysal.weights.tests.test_distance": "",
        "libpysal.weights.tests.test_user": "",
        "libpysal.weights.tests.test_util": "threshold or nonplanar or attach_islands",
        "libpysal.cg.tests.test_sphere": "",
        "libpysal.graph.tests.test_kernel": "",
    },
    "pyresample": {
        "pyresample.test.test_kd_tree": "",
        "pyresample.test.test_bilinear": "",
        "pyresample.test.test_swath": "",
        "pyresample.test.test_image": "nearest",
        "pyresample.test.test_resamplers.test_nearest": "",
    },
}


def expression(modules):
    """One `-k` for all the modules."""
    parts = [(name.rpartition(".")[2], wanted) for name, wanted in modules.items() if wanted]
    return " and ".join(f"(not {name}.py or {wanted})" for name, wanted in parts)


def passes(suite):
    print(f"\n== {suite}", flush=True)
    command = [sys.executable, "-m", "knnfast", "run", "--report", "-m", "pytest", "-q", "-rfEx"]
    command += ["-p", "other_suites", "-p", "no:cacheprovider", "--tb=short", "--disable-warnings"]
    command += ["-k", expression(SUITES[suite]), "--pyargs", *SUITES[suite]]
    search_path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as folder:
        run = subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": search_path})
    return run.returncode == 0


def pytest_addoption():
    """The first hook, which comes before a package's own set-up can download anything."""

    def stay_offline(event, _):
        if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
            pytest.skip("needs the network", allow_module_level=True)

    sys.addaudithook(stay_offline)


def pytest_collection_modifyitems(items):
    for line in (HERE / "other_suites_xfail.txt").read_text("utf-8").splitlines():
        pattern, _, reason = map(str.strip, line.partition("#"))
        matches = re.compile(re.escape(pattern).replace(r"\*", ".*")).fullmatch
        for item in items:
            if matches(f"{item.path.name}::{item.nodeid.partition('::')[2]}"):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=False))


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SUITES):
        sys.exit(f"no suite is called {min(unknown)}; there are {', '.join(SUITES)}")
    if failed := [suite for suite in sys.argv[1:] or SUITES if not passes(suite)]:
        sys.exit(f"failed: {', '.join(failed)}")
