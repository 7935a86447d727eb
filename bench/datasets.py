"""Points for the workloads. Real sets come from the folder that KNNFAST_DATA names."""

import numpy as np

from tests.conftest import find_data_dir


def uniform(rows, dims, dtype="float64", seed=0):
    return np.random.default_rng(seed).random((rows, dims), dtype=dtype)


def lidar():
    """518,862 x 3 float64, in metres, in the scanner's order."""
    return np.load(find_data_dir() / "lidar_lone_star_utm.npz")["X"]


def bunny():
    """35,947 x 3 float32."""
    return np.load(find_data_dir() / "scan_bunny.npy")


def shuffled(points):
    return np.random.default_rng(1).permutation(points)


def gaussian(rows, dims, dtype="float32"):
    return np.random.default_rng(0).standard_normal((rows, dims), dtype=dtype)


def clusters(rows, dims, count, spread):
    """Gaussian clusters, whose standard deviation is ``spread`` times that of their centres."""
    rng = np.random.default_rng(1)
    centres = rng.standard_normal((count, dims), dtype="float32")
    return centres[rng.integers(0, count, rows)] + spread * gaussian(rows, dims)


def with_wide_column(rows, dims, width):
    points = gaussian(rows, dims)
    points[:, 0] *= width
    return points


def flat(rows, dims, filled):
    """Points near a subspace of ``filled`` dimensions that follows no axis."""
    basis = np.random.default_rng(1).standard_normal((filled, dims), dtype="float32")
    return gaussian(rows, filled) @ basis + 0.01 * gaussian(rows, dims)


def sift():
    """10,000 x 128 descriptors, as float32."""
    return np.load(find_data_dir() / "sift_bigann10k.npz")["base"].astype("float32")


def held_out(points, queries):
    """The points as data and queries."""
    return points[:-queries], points[-queries:]


def made(make, rows, dims, queries, *options):
    """A function that makes data and queries of one kind."""
    return lambda: held_out(make(rows + queries, dims, *options), queries)
