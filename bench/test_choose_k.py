import numpy as np
import pytest

import knnfast
from bench.harness import OURS, Family, close, lineup
from bench.labelled import PEERS, peer_estimator, table

FAMILY = Family(
    "choose_k",
    mean=100,
    worst=None,
    method="The error rate of k = 1 to 20 over the same 5 folds, against `GridSearchCV` without a "
    "refit. The tables are float32, cut to the number of training rows shown.",
)
KS, FOLDS = range(1, 21), 5
WORKLOADS = {
    "optdigits, 3,820 rows": ("optdigits", 3820),
    "pendigits, 7,490 rows": ("pendigits", 7490),
    "letter, 8,000 rows": ("letter", 8000),
    "Fashion-MNIST, 3,000 rows": ("fashion", 3000),
    "checkerboard, 20,000 rows": ("checkerboard", 20_000),
}


@lineup(WORKLOADS, [OURS, *PEERS])
def test_choose_k(race, threads, workload, contender):
    selection = pytest.importorskip("sklearn.model_selection")
    name, n_rows = WORKLOADS[workload]
    data, labels = (column[:n_rows] for column in table(name)[:2])
    cv = list(selection.StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(data, labels))
    if contender == OURS:
        race(lambda: knnfast.choose_k(data, labels, KS, cv, workers=threads).errors)
        return
    # The peers take labels as numbers, since sorting strings a hundred times would slow them.
    codes = np.unique(labels, return_inverse=True)[1]
    model = peer_estimator(contender, "KNeighborsClassifier", data, threads)
    search = selection.GridSearchCV(model, {"n_neighbors": KS}, cv=cv, refit=False)
    race(
        lambda: 1 - search.fit(data, codes).cv_results_["mean_test_score"],
        check=close(atol=0.01),  # tied distances are broken differently
    )
