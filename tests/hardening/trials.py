"""One comparison of the kernels with the reference, chosen by a string of bytes.

Each byte picks one option, so a fuzzer that changes a byte changes one thing. The reference is too
slow for every query of a large search: it checks a few, and the other engine checks the rest.
"""

import math
from functools import partial
from unittest import mock

import numpy as np

import knnfast
from knnfast import reference
from knnfast._core.base import TARGETS
from knnfast._core.scan import tiles
from knnfast._engines import codes
from tests.awkward import LP_METRICS, instruction_set, outcome
from tests.engines.kinds import KINDS as SCREEN_KINDS

ROWS = (1, 2, 15, 16, 17, 33, 100, 129, 200, 300, 515, 1100, 2500, 9000)
QUERIES = (None, 1, 2, 4, 9, 33, 70, 300)
DIMS = (1, 1, 2, 2, 3, 3, 4, 5, 8, 16, 21, 48, 70, 300)
KS = (1, 1, 2, 3, 5, 13, 16, 24, 33, 64, 65, 100, 300, 2000)
SPACES = (*LP_METRICS, {"p": 64}, {"metric": "cosine"}, {"metric": "haversine"})
DTYPES = ("f8", "f4", "f2", "u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "?")
# These keep a trial to some milliseconds.
MOST_VALUES = 80_000
MOST_TERMS = 2_000_000
MOST_REFERENCE_TERMS = 4000


def _softmax(rng, shape):
    logits = 200 * rng.normal(size=shape)
    return np.exp(logits - logits.max(axis=1, keepdims=True))


def _tiny_gaps(rng, shape):
    scales = rng.choice([1e-160, 1e-140, 1e-5, 1], (shape[0], 1), p=[0.05, 0.05, 0.05, 0.85])
    return rng.random(shape) * scales


KINDS = SCREEN_KINDS | {"softmax": _softmax, "tiny gaps": _tiny_gaps}


class Choices:
    """Takes each option from the next byte, and the first option once the bytes run out."""

    def __init__(self, recipe):
        self._bytes = iter(recipe)
        self.rng = np.random.default_rng([self.byte(), self.byte()])

    def byte(self):
        return next(self._bytes, 0)

    def pick(self, options):
        return options[self.byte() % len(options)]


def _converted(values, dtype):
    if np.dtype(dtype).kind == "f":
        most = float(np.finfo(dtype).max)
        return values.astype(float).clip(-most, most).astype(dtype)
    return np.fmod(values.astype(float), 2**31).astype("i8").astype(dtype)


def _points(choices, shape, metric):
    points = KINDS[choices.pick(list(KINDS))](choices.rng, shape)
    if scale := choices.pick((0, 0, 0, 0, 0, 2.0**-8, 2.0**-16, 2.0**-460, 2.0**-500)):
        points = points.astype(float) * scale
    if metric == "haversine":
        points = np.fmod(points.astype(float), 1.5)
    if dtype := choices.pick((None, None, None, None, None, "f4", "f2", "u1")):
        points = _converted(points, "f4" if metric == "haversine" else dtype)
    return points


def _data_and_queries(choices, metric):
    rows, count, dims = choices.pick(ROWS), choices.pick(QUERIES), choices.pick(DIMS)
    dims = 2 if metric == "haversine" else dims
    rows = min(rows, MOST_VALUES // dims)
    rows = min(rows, MOST_TERMS // dims // count if count else math.isqrt(MOST_TERMS // dims))
    points = _points(choices, (rows + (count or 0), dims), metric)
    data, strangers = points[:rows], _points(choices, (count or 0, dims), metric)
    own = data[choices.rng.integers(0, rows, count or 0)]
    queries = choices.pick((points[rows:], points[rows:], own, strangers, np.zeros_like(own)))
    return choices.pick((np.asarray, np.asfortranarray))(data), queries if count else None


class Search:
    """Points, their space and a mask, to be searched by both engines."""

    def __init__(self, choices):
        self.choices, self.space = choices, dict(choices.pick(SPACES))
        metric = self.space.get("metric")
        self.data, self.queries = _data_and_queries(choices, metric)
        rng, (rows, dims) = choices.rng, self.data.shape
        if choices.pick((0, 0, 0, 0, 1)) and metric not in ("cosine", "haversine"):
            widest = float(np.abs(self.data.astype(float)).max())
            self.space["boxsize"] = widest * rng.choice([0, 0.5, 1], dims)
        share = choices.pick((1, 1, 1, 0.95, 0.7, 0.1, 0.01, 0))
        self.mask = None if share == 1 else rng.random(rows) < share
        self.origins = self.data if self.queries is None else self.queries
        checked = MOST_REFERENCE_TERMS // (rows * (dims + 4)) + 1
        self.checked = rng.permutation(len(self.origins))[:checked].tolist()

    def radii(self):
        """One radius for each query, which is the distance to a near point or just short of it."""
        rank = min(self.choices.pick((1, 2, 5, 40, 400)), len(self.data))
        found = knnfast.knn(
            self.data, self.origins, rank, max_distance=1e308, algorithm="brute", **self.space
        )
        edges = found.distances[:, -1]
        same = np.full_like(edges, edges[0])
        return self.choices.pick((edges, same, np.nextafter(edges, 0), np.zeros_like(edges)))

    def answer(self, call):
        """What both engines give, each on its own instruction set and with its own settings."""
        answers, pick = [], self.choices.pick
        for algorithm in "kd_tree", "brute":
            options = {
                "algorithm": algorithm,
                "split": pick(("spread", "variance", "cycle")),
                "leaf_size": pick((16, 16, 40, 2000)),
                "workers": pick((1, 1, 1, 3)),
            }
            with (
                instruction_set(pick(TARGETS)),
                mock.patch.object(codes, "best_tile", partial(str, pick(tiles()))),
            ):
                index = knnfast.Index(self.data, **options, **self.space)
                answers.append(outcome(partial(call, index)))
        assert answers[0] == answers[1], "the engines differ"
        return answers[0]

    def expected(self, function, query, *arguments, **options):
        mask = np.ones(len(self.data), bool) if self.mask is None else self.mask.copy()
        if self.queries is None:
            mask[query] = False
        points = self.data.tolist(), [self.origins[query].tolist()]
        return outcome(lambda: function(*points, *arguments, mask=mask, **options, **self.space))


def check_knn(choices):
    search = Search(choices)
    k = min(choices.pick(KS), len(search.data) - (search.queries is None), MOST_VALUES // 300)
    if not k:
        return
    # The largest limit keeps one query's overflow from hiding the answers of the others.
    limit = choices.pick((None, None, 1e308, "edges"))
    limit = search.radii() if limit == "edges" else limit
    options = {"max_distance": limit, "mask": search.mask}
    found = search.answer(lambda index: index.knn(search.queries, k, **options))
    once = partial(knnfast.knn, search.data, search.queries, k, **options, **search.space)
    assert outcome(once) == found, "a search without an index differs"
    if found is OverflowError:
        return
    for query in search.checked:
        own_limit = limit[query] if np.ndim(limit) else limit
        expected = search.expected(reference.knn, query, k, max_distance=own_limit)
        assert [[part[query]] for part in found] == expected


def check_radius_and_count(choices):
    search = Search(choices)
    radii, order = search.radii(), choices.pick(("distance", "row"))
    counts = search.answer(lambda index: index.count(search.queries, radii, mask=search.mask))
    for query in search.checked:
        assert [counts[query]] == search.expected(reference.count, query, radii[query])
    if sum(counts) > MOST_VALUES:
        return
    hits = search.answer(
        lambda index: index.radius(search.queries, radii, order=order, mask=search.mask)
    )
    if hits is OverflowError:
        return
    offsets, rows, distances = hits
    assert np.diff(offsets).tolist() == counts
    for query in search.checked[:1]:
        expected = list(
            zip(*search.expected(reference.radius, query, radii[query])[1:], strict=True)
        )
        own = slice(offsets[query], offsets[query + 1])
        found = list(zip(rows[own], distances[own], strict=True))
        assert found == (sorted(expected) if order == "row" else expected)


def check_pairs(choices):
    search = Search(choices)
    search.data = search.origins = search.data[:400]
    search.queries, search.mask = None, None if search.mask is None else search.mask[:400]
    r, row = float(search.radii()[0]), choices.byte() % len(search.data)
    pairs = search.answer(lambda index: index.pairs(r, mask=search.mask))
    assert pairs == sorted(pairs)
    if (expected := search.expected(reference.radius, row, r)) is not OverflowError:
        partners = sorted(expected[1]) if search.mask is None or search.mask[row] else []
        assert [i + j - row for i, j in pairs if row in (i, j)] == partners


def check_cdist(choices):
    space = choices.pick(SPACES)
    data, queries = _data_and_queries(choices, space.get("metric"))
    a, b = choices.pick(((data, queries), (queries, data))) if queries is not None else (data, data)
    with instruction_set(choices.pick(TARGETS)):
        table = outcome(lambda: knnfast.cdist(a, b, **space))
    with instruction_set("portable"):
        assert outcome(lambda: knnfast.cdist(b, a, **space).T) == table
    if table is OverflowError:
        return
    side = math.isqrt(MOST_REFERENCE_TERMS // (a.shape[1] + 4))
    rows, columns = (choices.rng.permutation(len(points))[:side] for points in (a, b))
    expected = reference.cdist(a[rows].tolist(), b[columns].tolist(), **space)
    assert [[table[row][column] for column in columns] for row in rows] == expected


def check_select_k(choices):
    length = choices.pick((*ROWS, 40_000))
    lines = min(choices.pick((1, 2, 9, 40)), MOST_VALUES // length)
    values = _converted(_points(choices, (length, lines), None), choices.pick(DTYPES))
    special, share = choices.pick((np.nan, np.inf, -np.inf, -0.0)), choices.pick((0, 0, 0.1, 0.99))
    if values.dtype.kind == "f":
        values[choices.rng.random(values.shape) < share] = special
    values = choices.pick((np.asarray, np.asfortranarray, np.flipud))(values)
    k, largest = min(choices.pick((*KS, length)), length), choices.pick((False, True))
    with instruction_set(choices.pick(TARGETS)):
        found = knnfast.select_k(values, k, axis=0, largest=largest, workers=choices.pick((1, 3)))
    np.testing.assert_array_equal(found.values, np.take_along_axis(values, found.indices, 0))
    for line in choices.rng.permutation(lines)[: MOST_REFERENCE_TERMS // length + 1]:
        expected = reference.select_k(values[:, line].tolist(), k, largest)[1]
        assert found.indices[:, line].tolist() == expected


CHECKS = (*[check_knn] * 4, check_radius_and_count, check_pairs, check_cdist, check_select_k)


def run_trial(recipe):
    choices = Choices(recipe)
    choices.pick(CHECKS)(choices)
