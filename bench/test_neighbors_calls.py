from functools import lru_cache
from types import SimpleNamespace

import numpy as np
import pytest

from bench.harness import OURS, Family, close, lineup

FAMILY = Family(
    "Other calls of knnfast.neighbors",
    mean=None,
    worst=None,
    method="From raw input to the answer, with each package's defaults. *Narrow* is 20,000 x 4 and "
    "*wide* is 5,000 x 30, both Gaussian clusters; *places* is 30,000 latitudes and longitudes. "
    "There are 2,000 queries. The wide radius takes in two thirds of the rows. "
    "scikit-learn-intelex runs the calls that it has.",
)
MODULES = {
    OURS: "knnfast.neighbors",
    "scikit-learn-intelex": "sklearnex.neighbors",
    "scikit-learn": "sklearn.neighbors",
}
N_QUERIES = 2000


@lru_cache
def clusters(rows, dims, n_classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, n_classes, rows + N_QUERIES)
    points = 2 * rng.normal(size=(n_classes, dims))[labels] + rng.normal(size=(len(labels), dims))
    return SimpleNamespace(X=points[:rows], y=labels[:rows], queries=points[rows:])


def narrow():
    return clusters(20_000, 4, 5)


def wide():
    return clusters(5000, 30, 1000)


def frames():
    pandas, table = pytest.importorskip("pandas"), narrow()
    X, queries = (pandas.DataFrame(each, columns=list("abcd")) for each in (table.X, table.queries))
    return SimpleNamespace(X=X, y=pandas.Series(table.y).map("class {}".format), queries=queries)


def places():
    points = np.random.default_rng(0).normal([0.8, 0], [0.1, 0.2], (30_000 + N_QUERIES, 2))
    return SimpleNamespace(X=points[N_QUERIES:], queries=points[:N_QUERIES])


def predict(**options):
    return lambda make, t, jobs: make(n_jobs=jobs, **options).fit(t.X, t.y).predict(t.queries)


def outlier_factors(make, table, jobs):
    return make(n_jobs=jobs).fit(table.X).negative_outlier_factor_


def graph(size):
    return lambda make, table, jobs: make(table.X, size, n_jobs=jobs)


def nearest_places(make, table, jobs):
    return make(table.X, metric="haversine").query(table.queries, 3)[1]


def places_in_range(make, table, jobs):
    return make(table.X, metric="haversine").query_radius(table.queries, 0.01)


EXACT, ROUNDED = {}, {"check": close()}
# scikit-learn-intelex differs slightly from the other two on about one row in a thousand.
NEARLY = {"check": close(rtol=0.01)}
EDGES = {"answer": lambda found: found.sorted_indices().indices}
ROW_SETS = {"answer": lambda found: np.concatenate([np.sort(rows) for rows in found])}
WORKLOADS = {
    "1,000 classes, wide": (wide, "KNeighborsClassifier", predict(), EXACT),
    "DataFrame and string labels, narrow": (frames, "KNeighborsClassifier", predict(), EXACT),
    "radius classifier, narrow": (
        narrow,
        "RadiusNeighborsClassifier",
        predict(outlier_label=0),
        EXACT,
    ),
    "radius regressor, wide": (wide, "RadiusNeighborsRegressor", predict(radius=18), ROUNDED),
    "kneighbors_graph, narrow": (narrow, "kneighbors_graph", graph(10), EDGES),
    "radius_neighbors_graph, narrow": (narrow, "radius_neighbors_graph", graph(0.5), EDGES),
    "LocalOutlierFactor, narrow": (narrow, "LocalOutlierFactor", outlier_factors, NEARLY),
    "LocalOutlierFactor, wide": (wide, "LocalOutlierFactor", outlier_factors, ROUNDED),
    "BallTree.query, places": (places, "BallTree", nearest_places, EXACT),
    "BallTree.query_radius, places": (places, "BallTree", places_in_range, ROW_SETS),
}


@lineup(WORKLOADS, MODULES)
def test_call(race, threads, workload, contender):
    make_table, name, call, comparison = WORKLOADS[workload]
    make = getattr(pytest.importorskip(MODULES[contender]), name, None)
    if make is None:
        pytest.skip(f"{contender} has no {name}")
    table = make_table()
    race(lambda: call(make, table, threads), **comparison)
