"""Every search equals the reference bit for bit, however it is run."""

import numpy as np
from hypothesis import given, settings

from knnfast import Index, reference
from knnfast._core.base import TARGETS
from tests.awkward import cases, instruction_set, outcome


def indexes(case):
    """The case's index by each engine on each instruction set, with settings picked at random."""
    for target in TARGETS:
        for algorithm in ("kd_tree", "brute"):
            with instruction_set(target):
                yield Index(
                    case.data,
                    algorithm=algorithm,
                    split=str(case.rng.choice(["spread", "variance", "cycle"])),
                    leaf_size=int(case.rng.choice([1, 16, 40])),
                    workers=int(case.rng.integers(1, 4)),
                    **case.space,
                )


def some_mask(case):
    share = case.rng.choice([0.1, 0.7, 1, 1])
    return None if share == 1 else case.rng.random(len(case.data)) < share


def radii_on_an_edge(case):
    """The distance to one of the points, for each query or for all of them."""
    queries = case.data if case.queries is None else case.queries
    edges = [
        outcome(lambda q=q, x=x: reference.distance(x, q, **case.space))
        for q, x in zip(queries, case.rng.choice(case.data, len(queries)), strict=True)
    ]
    edges = [np.inf if edge is OverflowError else edge for edge in edges]
    return edges if case.rng.random() < 0.5 else min(edges[:5])


@settings(max_examples=300)
@given(cases(rows=(2, 17, 40, 130)))
def test_knn(case):
    most = len(case.data) - (case.queries is None)
    k = min(int(case.rng.choice([1, 2, 5, 16, 33, 100])), most)
    limits = {"mask": some_mask(case)}
    if case.rng.random() < 0.3:
        limits["max_distance"] = radii_on_an_edge(case)
    expected = outcome(lambda: reference.knn(case.data, case.queries, k, **limits, **case.space))
    for index in indexes(case):
        assert outcome(lambda index=index: index.knn(case.queries, k, **limits)) == expected


@settings(max_examples=150)
@given(cases(rows=(1, 17, 40, 130), queries=(None, 1, 9)))
def test_radius_and_count(case):
    arguments, mask = (case.queries, radii_on_an_edge(case)), some_mask(case)
    hits = outcome(lambda: reference.radius(case.data, *arguments, mask=mask, **case.space))
    counts = reference.count(case.data, *arguments, mask=mask, **case.space)
    for index in indexes(case):
        assert outcome(lambda index=index: index.radius(*arguments, mask=mask)) == hits
        assert index.count(*arguments, mask=mask).tolist() == counts
        if hits is not OverflowError:
            owners = np.repeat(np.arange(len(counts)), counts)
            by_row = np.lexsort((hits[1], owners))
            found = index.radius(*arguments, order="row", mask=mask)
            assert found.indices.tolist() == [hits[1][i] for i in by_row]
            assert found.distances.tolist() == [hits[2][i] for i in by_row]


@settings(max_examples=80)
@given(cases(rows=(1, 17, 70), queries=(None,)))
def test_pairs(case):
    r, mask = np.median(radii_on_an_edge(case)), some_mask(case)
    expected = reference.pairs(case.data, r, mask=mask, **case.space)
    for index in indexes(case):
        assert index.pairs(r, mask=mask).tolist() == expected


@settings(max_examples=80)
@given(cases(queries=(None,), dims=(1, 2, 3)))
def test_box(case):
    case.space.pop("boxsize", None)
    low, high = np.sort(case.rng.choice(case.data, 2).astype(float), axis=0)
    low[case.rng.random(len(low)) < 0.3] = -np.inf
    mask = some_mask(case)
    expected = reference.box(case.data, low, high, mask)
    for index in indexes(case):
        assert index.box(low, high, mask=mask).tolist() == expected
