"""Small random tables, full of tied distances and tied votes, and the real ones."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32)


def squared_inverse(distances):
    with np.errstate(divide="ignore"):
        return 1 / np.square(distances)


weights = st.sampled_from(["uniform", "distance", squared_inverse])
searches = st.fixed_dictionaries(
    {
        "scale": st.sampled_from([None, "minmax", "standard"]),
        "p": st.sampled_from([None, 1, np.inf]),
    }
)


def small_table(seed, n_rows=24, n_classes=3):
    """Data on a grid, labels that include every class, and queries."""
    rng = np.random.default_rng(seed)
    dims = rng.integers(1, 4)
    points = rng.integers(0, 5, (n_rows + 8, dims)) * rng.choice([1, 0.1, 300], dims)
    labels = rng.permutation(np.r_[:n_classes, rng.integers(0, n_classes, n_rows - n_classes)])
    return points[:n_rows], labels, points[n_rows:]


def official_split(path):
    """Training data and labels, then test data and labels."""
    with np.load(path) as table:
        data, labels, n_train = table["X"], table["y"], table["n_train"]
    return data[:n_train], labels[:n_train], data[n_train:], labels[n_train:]


def fashion_mnist(folder):
    """As `official_split`: 60,000 and 10,000 images of 784 uint8 pixels."""
    *train, test = (
        dict(np.load(folder / f"fashion_mnist_{part}.npz"))
        for part in ("train_0", "train_1", "test")
    )
    data, labels = (np.concatenate([part[name] for part in train]) for name in "Xy")
    return data, labels, test["X"], test["y"]
