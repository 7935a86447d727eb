import numpy as np

import knnfast


def test_fashion_mnist(data_dir):
    halves = [np.load(data_dir / f"fashion_mnist_train_{half}.npz") for half in (0, 1)]
    data, labels = (np.concatenate([half[name] for half in halves]) for name in "Xy")
    test = np.load(data_dir / "fashion_mnist_test.npz")
    neighbours = labels[knnfast.knn(data, test["X"], k=5).indices]
    votes = np.cumsum(neighbours[:, :, None] == np.arange(10), axis=1)
    right = (votes.argmax(axis=2) == test["y"][:, None]).sum(axis=0)
    assert right[[0, 2, 4]].tolist() == [8497, 8541, 8554]


def test_sift(data_dir):
    sift = np.load(data_dir / "sift_bigann10k.npz")
    found = knnfast.knn(sift["base"], sift["query"], k=100).indices
    np.testing.assert_array_equal(np.sort(found), np.sort(sift["groundtruth"][:, :100]))
