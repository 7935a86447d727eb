import numpy as np
import pytest

from bench.harness import OURS, Family, lineup, mostly_equal
from bench.labelled import PEERS, peer_estimator, table

FAMILY = Family(
    "knnfast.neighbors",
    mean=10,
    worst=5,
    method="`fit` and then `predict` on each table's official split, as float32, with k = 5 unless "
    "marked. Fashion-MNIST has its first 2,000 test images; the checkerboard has 100,000 x 3 "
    "uniform points and 30,000 queries. *One row a call* times 100 predictions after the fit.",
)
CLASSIFIER, REGRESSOR = "KNeighborsClassifier", "KNeighborsRegressor"
BATCHES = {
    "optdigits": ("optdigits", CLASSIFIER, {}),
    "optdigits, Manhattan": ("optdigits", CLASSIFIER, {"p": 1}),
    "pendigits": ("pendigits", CLASSIFIER, {}),
    "pendigits, regression, k=15": ("pendigits", REGRESSOR, {"n_neighbors": 15}),
    "letter, k=1": ("letter", CLASSIFIER, {"n_neighbors": 1}),
    "letter": ("letter", CLASSIFIER, {}),
    # Not on letter, where scikit-learn-intelex's brute force predicts wrongly with these weights.
    "pendigits, distance weights": ("pendigits", CLASSIFIER, {"weights": "distance"}),
    "Fashion-MNIST": ("fashion", CLASSIFIER, {}),
    "checkerboard": ("checkerboard", CLASSIFIER, {}),
}
SINGLES = {f"{name}, one row a call": name for name in ["optdigits", "letter", "checkerboard"]}
CONTENDERS = [OURS, *PEERS]
# The integer tables are full of tied distances, which each package breaks in its own way.
agree = mostly_equal(0.97)


def estimator(contender, class_name, data, threads, **options):
    if contender != OURS:
        return peer_estimator(contender, class_name, data, threads, **options)
    return getattr(pytest.importorskip("knnfast.neighbors"), class_name)(n_jobs=threads, **options)


@lineup(BATCHES, CONTENDERS)
def test_fit_and_predict(race, threads, workload, contender):
    name, class_name, options = BATCHES[workload]
    data, labels, queries = table(name)
    if class_name == REGRESSOR:
        labels = labels.astype(np.float32)
    model = estimator(contender, class_name, data, threads, **options)
    race(
        lambda: model.fit(data, labels).predict(queries),
        answer=lambda found: np.round(np.float64(found), 3) if class_name == REGRESSOR else found,
        check=agree,
    )


@lineup(SINGLES, CONTENDERS)
def test_one_row_a_call(race, workload, contender):
    data, labels, queries = table(SINGLES[workload])
    # One job, as handing a single row to a pool would only slow the peers.
    model = estimator(contender, CLASSIFIER, data, threads=1).fit(data, labels)
    rows = queries[:100, None]
    race(lambda: [model.predict(row) for row in rows], answer=np.concatenate, check=agree)
