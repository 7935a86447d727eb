import gc
from contextlib import nullcontext

import numpy as np
import pytest

import knnfast
from bench.datasets import uniform
from bench.harness import Family, close, lineup

FAMILY = Family(
    "Other packages, patched",
    mean=None,
    worst=1,
    method="One whole call of another package, under `knnfast.patch()` and as it is installed. The "
    "time includes all that the package does besides its searches, and not the patching.",
)
CONTENDERS = {"knnfast": knnfast.patch, "unpatched": nullcontext}


def griddata():
    interpolate, points = pytest.importorskip("scipy.interpolate"), uniform(100_000, 2)
    grid = tuple(np.mgrid[0:1:500j, 0:1:500j])
    return lambda: interpolate.griddata(points, points[:, 0], grid, method="nearest")


def mutual_information():
    score, table = (
        pytest.importorskip("sklearn.feature_selection").mutual_info_regression,
        uniform(20_000, 3),
    )
    return lambda: score(table, table.sum(axis=1), random_state=0)


def label_spreading():
    model, points = (
        pytest.importorskip("sklearn.semi_supervised").LabelSpreading,
        uniform(20_000, 5),
    )
    labels = np.where(np.arange(len(points)) % 5, -1, points[:, 0] > 0.5)
    return lambda: model(kernel="knn").fit(points, labels).label_distributions_


def sky_matching():
    sky = pytest.importorskip("astropy.coordinates").SkyCoord
    stars, catalogue = (
        sky(*(uniform(100_000, 2, seed=seed) * [360, 180] - [0, 90]).T, unit="deg")
        for seed in (0, 1)
    )
    return lambda: stars.match_to_catalog_sky(catalogue.copy())[0]  # the original keeps its tree


def geometric_edges():
    networkx = pytest.importorskip("networkx")
    graph = networkx.Graph()
    graph.add_nodes_from(
        (n, {"pos": tuple(at)}) for n, at in enumerate(uniform(50_000, 3).tolist())
    )
    return lambda: networkx.geometric_edges(graph, 0.02)


def nearest_cells():
    xarray, cells, asked = (
        pytest.importorskip("xarray"),
        uniform(160_000, 2),
        uniform(100_000, 2, seed=1),
    )
    coordinates = {name: (("y", "x"), cells[:, n].reshape(400, 400)) for n, name in enumerate("uv")}
    field = xarray.DataArray(cells[:, 0].reshape(400, 400), coordinates, ("y", "x"))
    at = {name: xarray.Variable("point", asked[:, n]) for n, name in enumerate("uv")}
    index = xarray.indexes.NDPointIndex
    return lambda: field.set_xindex(("u", "v"), index).sel(at, method="nearest").values


def atoms_neighbors():
    atoms = pytest.importorskip("ase.build").bulk("Cu", cubic=True).repeat(6)
    atoms.rattle(0.05, seed=0)
    lists = pytest.importorskip("ase.neighborlist")

    def call():
        found = lists.NeighborList([1.5] * len(atoms), primitive=lists.PrimitiveNeighborList)
        found.update(atoms)
        return [len(found.get_neighbors(atom)[0]) for atom in range(len(atoms))]

    return call


def knn_weights():
    weights, points = pytest.importorskip("libpysal.weights"), uniform(20_000, 2)
    return lambda: weights.KNN(points, k=8, silence_warnings=True).neighbors[7]


def resampling():
    geometry, kd_tree = (
        pytest.importorskip("pyresample.geometry"),
        pytest.importorskip("pyresample.kd_tree"),
    )
    swath, target = (
        geometry.SwathDefinition(*(uniform(200_000, 2, seed=seed) * 20).T) for seed in (0, 1)
    )
    return lambda: kd_tree.resample_nearest(swath, swath.lats, target, 10_000, reduce_data=False)


def icp():
    registration, cloud = pytest.importorskip("trimesh.registration"), uniform(20_000, 3)
    return lambda: registration.icp(cloud + 0.02, cloud, threshold=0, max_iterations=8)[1]


def corner_peaks():
    feature, image = pytest.importorskip("skimage.feature"), uniform(400, 400)
    return lambda: feature.corner_peaks(image, min_distance=2, threshold_rel=0)


WORKLOADS = {
    "SciPy griddata, 100k points to 500 x 500": griddata,
    "scikit-learn mutual_info_regression, 20k x 3": mutual_information,
    "scikit-learn LabelSpreading, 20k x 5": label_spreading,
    "astropy match_to_catalog_sky, 100k": sky_matching,
    "networkx geometric_edges, 50k": geometric_edges,
    "xarray nearest sel, 100k in 400 x 400": nearest_cells,
    "ase PrimitiveNeighborList, 864 atoms": atoms_neighbors,
    "libpysal KNN weights, 20k": knn_weights,
    "pyresample resample_nearest, 200k": resampling,
    "trimesh icp, 20k": icp,
    "scikit-image corner_peaks, 400 x 400": corner_peaks,
}


def collect_garbage():
    """A full collection of all these packages takes longer than a call, wherever it falls."""
    gc.collect()
    return ()


@lineup(WORKLOADS, CONTENDERS)
def test_patched(race, workload, contender):
    call = WORKLOADS[workload]()
    with CONTENDERS[contender]():
        call()  # which may import the rest of the package, and so patch more
        race(call, check=close(1e-6, 1e-9), setup=collect_garbage)
