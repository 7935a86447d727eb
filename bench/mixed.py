"""Tables with text columns, and what people write for them with pandas and scikit-learn.

Run as ``python mixed.py PACKAGE PATH K THREADS``, it is the peer of ``knnfast evaluate``.
"""

import json
import subprocess
import sys
from importlib import import_module

import numpy as np

PEERS = {"pandas and scikit-learn": "sklearn", "pandas and scikit-learn-intelex": "sklearnex"}
LARGEST_K = 25


def adult_path(part="train"):
    import pytest

    from tests.conftest import find_data_dir

    pytest.importorskip("pandas")
    return str(find_data_dir() / "tables" / f"adult-{part}.csv.gz")


def read_adult(path):
    import pandas as pd

    table = pd.read_csv(path, header=None, skipinitialspace=True).rename(columns=str)
    labels = table.pop("14").str.startswith(">").to_numpy(int)
    return table, labels


def shops(n_rows=25_000, n_tested=5000):
    """Three numbers with holes, a weekday, and 500 towns of very unequal size."""
    import pytest

    pd, random = pytest.importorskip("pandas"), np.random.default_rng(0)
    numbers, towns = random.random((n_rows, 3)), random.zipf(1.2, n_rows) % 500
    labels = (numbers[:, 0] + towns % 2 / 3 > 0.6).astype(int)
    numbers[random.random(numbers.shape) < 0.02] = np.nan
    table = pd.DataFrame(numbers, columns=["x", "y", "z"])
    table["day"] = random.choice(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat"], n_rows)
    table["town"] = [f"town {each}" for each in towns]
    return table[n_tested:], labels[n_tested:], table[:n_tested], labels[:n_tested]


FRAMES = {
    "adult frame": lambda: (*read_adult(adult_path()), *read_adult(adult_path("test"))),
    "frame with 500 towns": shops,
}


def _search(package, data, k, threads):
    """A fitted coder and a fitted search. Two different categories come out 1 apart."""
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

    numbers = list(data.select_dtypes("number"))
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
    coder = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler()), numbers),
            ("text", one_hot, [each for each in data if each not in numbers]),
        ],
        transformer_weights={"text": 0.5**0.5},
    )
    neighbors = import_module(f"{package}.neighbors")
    search = neighbors.NearestNeighbors(n_neighbors=k, algorithm="brute", n_jobs=threads)
    return coder, search.fit(coder.fit_transform(data).astype(np.float32))


def _best_k(search, labels):
    """Leave one out, with one search for every k."""
    votes = labels[search.kneighbors(return_distance=False)].cumsum(axis=1)
    predicted = 2 * votes > np.arange(1, votes.shape[1] + 1)
    return int((predicted != labels[:, None]).sum(axis=0).argmin()) + 1


def predict_with_peer(package, data, labels, queries, k, threads):
    """For two classes. A k of 0 is chosen on the training rows."""
    coder, search = _search(package, data, k or LARGEST_K, threads)
    k = k or _best_k(search, labels)
    found = search.kneighbors(coder.transform(queries).astype(np.float32), k, False)
    return (2 * labels[found].sum(axis=1) > k).astype(int)


def evaluate_with_peer(package, path, k, threads):
    from sklearn.model_selection import StratifiedKFold

    (table, labels), wrong = read_adult(path), 0
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(table, labels):
        known = table.iloc[train], labels[train]
        predicted = predict_with_peer(package, *known, table.iloc[test], k, threads)
        wrong += int((predicted != labels[test]).sum())
    k = k or _best_k(_search(package, table, LARGEST_K, threads)[1], labels)
    return {"k": k, "error_rate": wrong / len(table)}


def race_on_adult(race, path, k, contender, threads):
    import pytest

    if contender in PEERS:
        pytest.importorskip(PEERS[contender])
        command = ["-P", __file__, PEERS[contender], path, str(k), str(threads)]
    else:
        command = ["-m", "knnfast", "evaluate", path, "--json", *["-k", str(k)] * (k > 0)]
    race(
        lambda: subprocess.check_output([sys.executable, *command]),
        answer=lambda output: json.loads(output)["error_rate"],
        check=lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=0.01),  # own folds
    )


if __name__ == "__main__":
    print(json.dumps(evaluate_with_peer(*sys.argv[1:3], *map(int, sys.argv[3:]))))
