import json
import subprocess
import sys

import numpy as np
import pytest

import knnfast
from bench.datasets import uniform
from bench.harness import OURS, Family, close, lineup
from bench.mixed import FRAMES, PEERS, adult_path, predict_with_peer, race_on_adult

FAMILY = Family(
    "Command line and mixed tables",
    mean=5,
    worst=2,
    method="`knnfast evaluate -k 7` as a whole process, against a script that does the same with "
    "pandas and scikit-learn: on a CSV file of 1,000,000 rows, 3 features and 3 classes, and on "
    "UCI's adult table, which has 6 columns of numbers and 8 of text. `classify` on data frames "
    "is against filling, scaling, one-hot coding and a scan of float32.",
)
N_ROWS, K = 1_000_000, 7
WORKLOADS = {"100,000 rows held out": 100_000, "5 folds": 0}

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


@lineup(["adult, 5 folds"], [OURS, *PEERS])
def test_adult(race, threads, workload, contender):
    race_on_adult(race, adult_path(), K, contender, threads)


@lineup(FRAMES, [OURS, *PEERS])
def test_classify_a_frame(race, threads, workload, contender):
    data, labels, queries, truth = FRAMES[workload]()
    if contender != OURS:
        pytest.importorskip(PEERS[contender])

    def classify():
        if contender == OURS:
            return knnfast.classify(data, labels, queries, K, scale="minmax", missing="median")
        return predict_with_peer(PEERS[contender], data, labels, queries, K, threads)

    # The peers break ties between equal distances, of which categories make many, their own way.
    race(classify, answer=lambda predicted: np.mean(predicted == truth), check=close(atol=0.01))
