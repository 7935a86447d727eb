import json
import subprocess
import sys

import numpy as np
import pytest

from bench.datasets import uniform
from bench.harness import OURS, Family, close, lineup

FAMILY = Family(
    "Command line",
    mean=2,
    worst=2,
    method="`knnfast evaluate -k 7` on a CSV file of 1,000,000 rows, 3 features and 3 classes, as "
    "a whole process, against a script that reads it with pandas (its Arrow engine), scales it, "
    "predicts with a KD-tree and counts the confusion matrix.",
)
N_ROWS, K = 1_000_000, 7
WORKLOADS = {"100,000 rows held out": 100_000, "5 folds": 0}
PEERS = {"pandas and scikit-learn": "sklearn", "pandas and scikit-learn-intelex": "sklearnex"}

PEER_SCRIPT = """
import json
import numpy as np
import pandas as pd
from {package}.neighbors import KNeighborsClassifier
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import MinMaxScaler

table = pd.read_csv({path!r}, engine="pyarrow")
codes, classes = pd.factorize(table.pop("kind"), sort=True)
points, rows = table.to_numpy(), np.arange(len(table))
if {holdout}:
    splits = [(rows[{holdout}:], rows[:{holdout}])]
else:
    splits = StratifiedKFold(5, shuffle=True, random_state=0).split(points, codes)
counts = 0
for train, test in splits:
    scaler = MinMaxScaler()
    model = KNeighborsClassifier({k}, algorithm="kd_tree", n_jobs={threads})
    model.fit(scaler.fit_transform(points[train]), codes[train])
    counts += confusion_matrix(codes[test], model.predict(scaler.transform(points[test])))
print(json.dumps(dict(confusion=counts.tolist())))
"""


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    pandas = pytest.importorskip("pandas")
    points = uniform(N_ROWS, 3, "float64")
    table = pandas.DataFrame(points * [90_000, 20, 2], columns=["miles", "games", "ice"]).round(6)
    table["kind"] = np.array(["low", "middle", "high"])[(points * 8).astype(int).sum(axis=1) % 3]
    path = tmp_path_factory.mktemp("cli") / "table.csv"
    table.to_csv(path, index=False)
    return str(path)


@lineup(WORKLOADS, [OURS, *PEERS])
def test_evaluate(race, threads, table_path, workload, contender):
    holdout = WORKLOADS[workload]
    if contender == OURS:
        command = ["-m", "knnfast", "evaluate", table_path, "-k", str(K), "--json"]
        command += ["--holdout", str(holdout)] if holdout else []
    else:
        pytest.importorskip(package := PEERS[contender])
        settings = {"path": table_path, "holdout": holdout, "k": K, "threads": threads}
        command = ["-c", PEER_SCRIPT.format(package=package, **settings)]
    race(
        lambda: subprocess.check_output([sys.executable, *command]),
        answer=lambda output: json.loads(output)["confusion"],
        # The peers deal their own folds; on held-out rows, only tied votes can differ.
        check=close(atol=(holdout or N_ROWS) / 500),
    )
