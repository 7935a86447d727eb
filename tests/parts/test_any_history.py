"""After any history, every search equals the reference's on the live rows."""

import copy
import math
import pickle
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import knnfast
from knnfast import MISSING, Index, reference
from tests.awkward import cases, outcome
from tests.parts.histories import segments_kept

DTYPES = ["float64", "float32", "float16", "uint8"]


class ChangingIndex(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = ExitStack()

    def teardown(self):
        self.cleanup.close()

    @initialize(case=cases(rows=(130,), queries=(None,), dims=(1, 2, 3, 17)))
    def build(self, case):
        self.rng, self.pool, self.space = case.rng, case.data, case.space
        if (rent := self.pick([0, 0, 0.2, None])) is not None:
            self.cleanup.enter_context(segments_kept(rent))
        data = self.some_points(self.pick([0, 5, 40, 70]))
        self.index = Index(data, algorithm=self.pick(["auto", "kd_tree", "brute"]), **self.space)
        self.live, self.issued = dict(enumerate(data.tolist())), len(data)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def some_points(self, count):
        points = self.rng.choice(self.pool, count)
        if self.rng.random() < 0.3 and ((abs(points) > 1e-3) & (abs(points) < 250)).all():
            dtype = self.pick(DTYPES if (points >= 1).all() else DTYPES[:-1])
            return points.astype(dtype)
        return points

    @rule(counts=st.lists(st.sampled_from([0, 1, 2, 5, 18]), min_size=1, max_size=2))
    def add(self, counts):
        for count in counts:
            points = self.some_points(count)
            rows = range(self.issued, self.issued + count)
            assert self.index.add(points).tolist() == list(rows)
            self.live.update(zip(rows, points.tolist(), strict=True))
            self.issued += count
            points[:] = 1

    @precondition(lambda self: self.live)
    @rule(share=st.sampled_from([0, 0, 0.1, 0.1, 0.3, 0.6, 1]))
    def remove(self, share):
        rows = self.rng.permutation(list(self.live))[: max(int(share * len(self.live)), 1)]
        self.index.remove(rows)
        for row in rows:
            del self.live[row]

    @rule(way=st.sampled_from(["file", "pickle", "copy", "deepcopy"]))
    def store(self, way):
        if way == "file":
            with tempfile.TemporaryDirectory() as folder:
                self.index.save(Path(folder, "index"))
                restored = knnfast.load(Path(folder, "index"))
        elif way == "pickle":
            restored = pickle.loads(pickle.dumps(self.index))
        else:
            restored = getattr(copy, way)(self.index)
        self.check_a_search(restored, self.some_points(2))
        self.index = self.pick([self.index, self.index, restored])

    @precondition(lambda self: len(self.live) <= 50)
    @rule()
    def search_itself(self):
        self.check_a_search(self.index, None)

    @invariant()
    def agrees(self):
        assert (len(self.index), self.index.rows_issued) == (len(self.live), self.issued)
        if self.rng.random() < 0.7:  # or else updates would never follow each other
            assert self.index.rows.tolist() == list(self.live)
            self.check_a_search(self.index, self.some_points(self.pick([0, 1, 1, 3, 6])))

    def check_a_search(self, index, queries):
        mask = self.pick([None, None, self.rng.random(self.issued) < 0.7])
        radii = np.array([self.a_radius() for _ in range(4)])
        count = self.issued if queries is None else len(queries)
        radii = self.pick([radii[0], self.rng.choice(radii, count)])
        fresh = FreshIndex(self.live, self.issued, self.space)
        searches = [
            lambda on: on.count(queries, radii, mask=mask),
            lambda on: on.radius(queries, radii, mask=mask),
            lambda on: on.radius(queries, radii, mask=mask, order="row"),
        ]
        if queries is None:
            searches.append(lambda on: on.pairs(np.max(radii, initial=0), mask=mask))
        elif not np.any(self.space.get("boxsize")):
            low, high = np.sort(self.some_points(2).astype(float), axis=0)
            low[self.rng.random(len(low)) < 0.5] = -np.inf
            searches.append(lambda on: on.box(low, high, mask=mask))
        if (k := min(self.pick([1, 2, 7, 200]), len(self.live) - (queries is None))) > 0:
            searches += [lambda on: on.knn(queries, k, radii, mask)] * 2
            searches += [lambda on: on.knn(queries, k, mask=mask)] * 3
        search = self.pick(searches)
        assert outcome(lambda: search(index)) == outcome(lambda: search(fresh))

    def a_radius(self):
        """The distance between two points that the index may hold, and so on an edge."""
        edge = outcome(lambda: reference.distance(*self.rng.choice(self.pool, 2), **self.space))
        return math.inf if edge is OverflowError else edge


class FreshIndex:
    """The reference on the live points alone, with its answers put in terms of their rows."""

    def __init__(self, live, issued, space):
        self.rows, self.points = list(live), list(live.values())
        self.issued, self.space = issued, space

    def of_live_rows(self, values):
        return values if np.ndim(values) == 0 else values[self.rows]

    def ask(self, search, queries, radii, mask):
        radii = self.of_live_rows(radii) if queries is None else radii
        return search(self.points, queries, r=radii, mask=self.of_live_rows(mask), **self.space)

    def for_each_query(self, queries, answers, nothing):
        if queries is not None:
            return answers
        by_row = dict(zip(self.rows, answers, strict=True))
        return [by_row.get(row, nothing) for row in range(self.issued)]

    def renumbered(self, indices):
        return [MISSING if index == MISSING else self.rows[index] for index in indices]

    def knn(self, queries, k, max_distance=None, mask=None):
        def search(*arrays, r, **options):
            return reference.knn(*arrays, k, max_distance=r, **options)

        distances, indices = self.ask(search, queries, max_distance, mask)
        return (
            self.for_each_query(queries, distances, [math.inf] * k),
            self.for_each_query(queries, list(map(self.renumbered, indices)), [MISSING] * k),
        )

    def count(self, queries, radii, mask):
        return self.for_each_query(queries, self.ask(reference.count, queries, radii, mask), 0)

    def radius(self, queries, radii, mask, order="distance"):
        offsets, indices, distances = self.ask(reference.radius, queries, radii, mask)
        counts = np.diff(offsets)
        if order == "row":
            by_row = np.lexsort((indices, np.repeat(np.arange(len(counts)), counts)))
            indices, distances = [indices[i] for i in by_row], [distances[i] for i in by_row]
        offsets = np.cumsum([0, *self.for_each_query(queries, counts, 0)])
        return offsets, self.renumbered(indices), distances

    def pairs(self, radius, mask):
        pairs = reference.pairs(self.points, radius, mask=self.of_live_rows(mask), **self.space)
        return list(map(self.renumbered, pairs))

    def box(self, low, high, mask):
        return self.renumbered(reference.box(self.points, low, high, self.of_live_rows(mask)))


TestChangingIndex = ChangingIndex.TestCase
TestChangingIndex.settings = settings(max_examples=100, stateful_step_count=25)
