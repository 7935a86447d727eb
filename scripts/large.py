"""Searches an array of more than 2**31 values, where a 32-bit offset would wrap. Needs 7 GB."""

import numpy as np

import knnfast

ROWS, DIMS = 2**25 + 2**16, 64
PLANTED = np.arange(ROWS - 16, ROWS)


def main() -> None:
    rng = np.random.default_rng(0)
    data = np.resize(rng.integers(0, 128, (10_007, DIMS), "uint8"), (ROWS, DIMS))
    queries = data[PLANTED] = rng.integers(128, 255, (len(PLANTED), DIMS), "uint8")
    data[-1, -1] = queries[-1, -1] = 255

    assert knnfast.knn(data, queries[-1]).indices == ROWS - 1
    assert knnfast.cdist(queries[-1:], data).argmin() == ROWS - 1
    assert (knnfast.select_k(data, 1).values[PLANTED, 0] == queries.min(axis=1)).all()
    assert knnfast.select_k(data[:, -1], 1, largest=True).indices == ROWS - 1
    index = knnfast.Index(data, algorithm="brute")
    assert (index.knn(queries).indices[:, 0] == PLANTED).all()
    assert (index.radius(queries, 1).indices == PLANTED).all()
    print(f"Found the last rows of {data.size:,} values.")


if __name__ == "__main__":
    main()
