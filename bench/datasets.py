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
