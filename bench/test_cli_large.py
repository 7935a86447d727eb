import numpy as np
import pytest

from bench.harness import OURS, Family, lineup
from bench.mixed import PEERS, adult_path, race_on_adult

FAMILY = Family(
    "Command line, choosing k",
    mean=5,
    worst=5,
    method="`knnfast evaluate` with no options on UCI's adult table, against a script that also "
    "chooses k in each of 5 folds and on all the rows, from one search each. The table of ten "
    "times the rows has the ages and weights shuffled about; it shows growth, and has no peer.",
)


@lineup(["adult"], [OURS, *PEERS])
def test_adult(race, threads, workload, contender):
    race_on_adult(race, adult_path(), 0, contender, threads)


@lineup(["ten times adult"], [OURS])
def test_growth(race, threads, tmp_path, workload, contender):
    pandas, random = pytest.importorskip("pandas"), np.random.default_rng(0)
    table = pandas.concat([pandas.read_csv(adult_path(), header=None)] * 10)
    table[0] += random.integers(-3, 4, len(table))
    table[2] = random.permutation(table[2])
    table.to_csv(path := tmp_path / "large.csv", header=False, index=False)
    race_on_adult(race, str(path), 0, contender, threads)
