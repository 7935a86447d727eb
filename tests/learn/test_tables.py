"""Frames with categories, times and holes give the neighbours of the reference's points."""

import datetime as dt
import tracemalloc

import numpy as np
import pytest

import knnfast
from knnfast import learn, reference
from knnfast.learn._tables.categories import CategoryTree

pd = pytest.importorskip("pandas")

NAMES = ["size", "colour", "day", "owner", "tame", "legs"]


def rows(count, seed, n_owners=40):
    random = np.random.default_rng(seed)

    def or_hole(value):
        return None if random.random() < 0.1 else value

    return [
        [
            or_hole(round(random.normal(), 1)),
            or_hole(["red", "green", "blue", f"shade {seed}"][random.integers(4)]),
            or_hole(dt.datetime(2024, 1, 1) + dt.timedelta(hours=12 * int(random.integers(9)))),
            f"owner {random.integers(n_owners) * random.integers(2)}",
            or_hole(bool(random.integers(2))),
            int(random.integers(3)),
        ]
        for _ in range(count)
    ]


def frame(cells, library="pandas"):
    columns = dict(zip(NAMES, map(list, zip(*cells, strict=True)), strict=True))
    if library.startswith("pandas"):
        table = pd.DataFrame(columns)
        if library == "pandas, typed":
            table = table.convert_dtypes().astype({"colour": "category"})
            table["day"] = table["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
        return table.astype(object) if library == "pandas, objects" else table
    if library == "polars":
        polars = pytest.importorskip("polars")
        return polars.DataFrame(columns, schema_overrides={"colour": polars.Categorical})
    arrow = pytest.importorskip("pyarrow")
    return arrow.table(columns | {"colour": arrow.array(columns["colour"]).dictionary_encode()})


TRAIN, NEW = rows(150, 0), rows(25, 1)
LABELS = np.arange(len(TRAIN)) % 3


def expected(train, new, k, scale="minmax", mask=None, p=2, metric=None):
    known = (
        train if mask is None else [row for row, shown in zip(train, mask, strict=True) if shown]
    )
    points = reference.prepare(train, known, scale, p)
    queries = None if new is None else reference.prepare(new, known, scale, p)
    return reference.knn(points, queries, k, metric=metric, p=p, mask=mask)


def assert_same(found, wanted):
    assert [each.tolist() for each in found] == list(wanted)


@pytest.fixture(params=["tree", "vectors"])
def either_way(request, monkeypatch):
    probe = CategoryTree.beats_vectors
    monkeypatch.setattr(
        CategoryTree, "beats_vectors", lambda *given: (probe(*given), request.param == "tree")[1]
    )


@pytest.mark.parametrize(
    "library", ["pandas", "pandas, typed", "pandas, objects", "polars", "arrow"]
)
def test_every_library_gives_the_same_neighbours(library):
    train, new = frame(TRAIN, library), frame(NEW, library)
    found = learn.find_neighbors(train, new, 5, scale="minmax", missing="median")
    assert_same(found, expected(TRAIN, NEW, 5))


@pytest.mark.parametrize(
    ("metric", "p", "scale"),
    [
        (None, 2, "standard"),
        (None, 1, None),
        ("sqeuclidean", 2, "minmax"),
        ("cosine", 2, "minmax"),
        (None, 3, "minmax"),
        (None, np.inf, "minmax"),
    ],
)
def test_metrics_and_scales(either_way, metric, p, scale):
    options = {"metric": metric, "p": p, "scale": scale}
    found = learn.find_neighbors(frame(TRAIN), frame(NEW), 7, missing="median", **options)
    assert_same(found, expected(TRAIN, NEW, 7, **options))


@pytest.mark.sanitize
@pytest.mark.parametrize("k", [1, 30, 55])
def test_masked_self_search_among_repeated_rows(either_way, k):
    train = TRAIN[:30] + [TRAIN[0]] * 60 + [[*TRAIN[0][:5], 9]]
    mask = np.arange(len(train)) % 5 > 0
    found = learn.find_neighbors(frame(train), None, k, scale="minmax", missing="median", mask=mask)
    assert_same(found, expected(train, None, k, mask=mask))


@pytest.mark.parametrize("seed", range(4))
def test_the_tree_equals_the_vectors_on_larger_tables(monkeypatch, seed):
    random = np.random.default_rng(seed)
    columns = {f"c{n}": random.zipf(1.3, 3000) % n for n in (2, 9, 300, 500)[seed:]}
    table = pd.DataFrame(columns).astype("category")
    table[["x", "flag"]] = np.c_[random.random(3000).round(seed), random.random(3000) < 0.002]
    monkeypatch.setattr("knnfast._parts.nearest.SLOTS_A_BLOCK", 5000)
    results = []
    for uses_tree in True, False:
        monkeypatch.setattr(CategoryTree, "beats_vectors", lambda *_, answer=uses_tree: answer)
        results.append([*learn.find_neighbors(table, None, 12)])
        results[-1].append(knnfast.regress(table, np.arange(3000), None, 12))
    np.testing.assert_equal(*results)


def test_a_different_category_counts_as_a_whole_range(either_way):
    train = pd.DataFrame({"x": [0, 50, 0, 0], "c": ["a", "a", "b", None]})
    new = pd.DataFrame({"c": ["a", "new", None], "x": 0})
    distances, found = learn.find_neighbors(train, new, 4, scale="minmax", metric="sqeuclidean")
    assert distances.tolist() == [[0, 1, 1, 1], [1, 1, 1, 2], [0, 1, 1, 2]]
    assert found.tolist() == [[0, 1, 2, 3], [0, 2, 3, 1], [3, 0, 2, 1]]


def test_numbers_too_small_to_square_are_measured_exactly():
    train = pd.DataFrame({"x": [0, 3e-200, 1e-200], "c": "a"})
    assert learn.find_neighbors(train, [0, "a"], 3)[0].tolist() == [0, 1e-200, 3e-200]


def test_queries_as_rows_and_as_one_point():
    options = {"scale": "minmax", "missing": "median"}
    wanted = knnfast.classify(frame(TRAIN), LABELS, frame(NEW), **options).tolist()
    assert knnfast.classify(frame(TRAIN), LABELS, NEW, **options).tolist() == wanted
    assert knnfast.classify(frame(TRAIN), LABELS, NEW[3], **options) == wanted[3]
    assert knnfast.classify(frame(TRAIN), LABELS, frame(NEW).iloc[3, ::-1], **options) == wanted[3]
    assert knnfast.classify(frame(TRAIN), LABELS, frame(NEW)[:0], **options).shape == (0,)


def test_a_numbered_category_survives_a_hole():
    train = pd.DataFrame({"zip": pd.Categorical([10, 11, 500])})
    distances, _ = learn.find_neighbors(train, pd.DataFrame({"zip": [11, None]}), 2)
    assert distances.tolist() == [[0, 1], [1, 1]]


def test_each_fold_has_its_own_medians_and_categories():
    table, options = frame(TRAIN), {"scale": "minmax", "missing": "median"}
    wrong = sum(
        np.sum(knnfast.classify(table.iloc[a], LABELS[a], table.iloc[b], 3, **options) != LABELS[b])
        for a, b in learn.make_folds(learn.Classifier(LABELS), 3)
    )
    assert knnfast.choose_k(table, LABELS, [3], 3, **options).errors == [wrong / len(table)]


def test_editing_and_condensing():
    table, options = frame(TRAIN), {"scale": "minmax", "missing": "median"}
    points = reference.prepare(TRAIN, TRAIN, "minmax")
    assert knnfast.edit(table, LABELS, **options).tolist() == knnfast.edit(points, LABELS).tolist()
    kept = knnfast.condense(table, LABELS, **options)
    distances, found = learn.find_neighbors(table.iloc[kept], table, 1, **options)
    assert ((LABELS[kept][found] == LABELS[:, None]) | (distances == 0)).all()


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, list])
def test_holes_in_plain_numbers(convert):
    data = convert([[0, np.nan], [10, np.nan], [np.nan, np.nan], [2, np.nan]])
    with pytest.raises(ValueError, match=r'NaN in row 0, column 1; .* missing="median"'):
        learn.find_neighbors(data, None, 1)
    distances, found = learn.find_neighbors(data, [[np.nan, 7]], 3, missing="median")
    assert (distances.tolist(), found.tolist()) == ([[0, 0, 2]], [[2, 3, 0]])


def test_many_categories_take_little_memory():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.random(20_000), "zip": np.arange(20_000) // 10})
    table["zip"] = table["zip"].astype(str)
    tracemalloc.start()
    _, found = learn.find_neighbors(table, None, 9)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20e6
    assert (found // 10 == np.arange(20_000)[:, None] // 10).all()
    table.loc[0, "zip"] = "one more"
    with pytest.raises(ValueError, match="2,001 categories in all, but the limit is 2,000"):
        learn.find_neighbors(table.astype({"zip": "category"}), None, 1, metric="cosine")


@pytest.mark.parametrize(
    ("column", "queries", "options", "message"),
    [
        ([1.0, None], None, {}, "data has a missing value .* in row 1, column 'x'"),
        ([1.0, 2], [[None, "a"]], {}, "queries has a missing value .* in row 0, column 'x'"),
        ([1.0, np.inf], None, {"missing": "median"}, "column 'x' has an infinite value in row 1"),
        ([1, 2**53 + 1], None, {}, "float64 cannot hold"),
        ([1, "14oo"], None, {}, "column 'x' mixes 1 and '14oo'"),
        ([*map(str, range(20)), "14oo"], None, {}, "numbers as text, with '14oo'"),
        ([str(n / 2) for n in range(20)], None, {}, "numbers as text, with '0.0'"),
        ([1, 2], [["one", "a"]], {}, "queries has 'one', but data has numbers there"),
        ([1, 2], [[1, "a", 3]], {}, "the data has 2 columns"),
        ([1, 2], None, {"missing": "mean"}, "missing must be one of"),
        ([1, 2], None, {"metric": "haversine"}, "measures numbers, not categories"),
    ],
)
def test_bad_input(column, queries, options, message):
    with pytest.raises(ValueError, match=message):
        learn.find_neighbors(pd.DataFrame({"x": column, "c": "a"}), queries, 1, **options)


def test_metric_parameters_reach_every_search():
    data, options = np.random.default_rng(0).random((150, 3)), {"metric_params": {"w": [1, 4, 0]}}
    weighed = data * [1, 2, 0]
    for call in knnfast.edit, knnfast.condense:
        np.testing.assert_array_equal(call(data, LABELS, **options), call(weighed, LABELS))
    assert knnfast.classify(data, LABELS, None, **options).tolist() == reference.classify(
        data, LABELS, None, **options
    )
    np.testing.assert_equal(
        knnfast.choose_k(data, LABELS, [1, 5], 3, **options),
        knnfast.choose_k(weighed, LABELS, [1, 5], 3),
    )


def test_nan_euclidean_keeps_the_holes():
    data, options = [[0, 0], [10, np.nan], [np.nan, 4], [5, 2]], {"metric": "nan_euclidean"}
    scaled = knnfast.knn(np.divide(data, [10, 4]), None, 2, **options)
    np.testing.assert_equal(learn.find_neighbors(data, None, 2, scale="minmax", **options), scaled)
    with pytest.raises(ValueError, match="in common with fewer than 3 rows"):
        learn.find_neighbors(data, None, 3, **options)


def test_negative_distances_cannot_weigh():
    with pytest.raises(ValueError, match="distances below 0"):
        knnfast.regress([[1], [2]], [1, 2], [[1]], 1, metric="inner_product", weights="distance")
