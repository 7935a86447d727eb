"""Columns are matched by name through every native interface."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import knnfast
from knnfast import Index, learn
from knnfast.learn import Scaling

rng = np.random.default_rng(0)
DATA, QUERIES = rng.random((80, 3)) * [1, 2, 4], rng.random((9, 3)) * [1, 2, 4]
LABELS = (DATA[:, 2] > 2).astype(int)
FRAME = pd.DataFrame(DATA, columns=list("xyz"))
SHUFFLED = pd.DataFrame(QUERIES, columns=list("xyz"))[list("zxy")]
EXPECTED = knnfast.knn(DATA, QUERIES, 3)


def added(data, queries):
    index = Index(data)
    index.add(queries)
    return index.data


def on_dask(data, queries):
    found = pytest.importorskip("knnfast.dask").knn(data, queries, 3)
    return pytest.importorskip("dask").compute(*found, scheduler="synchronous")


CALLS = {
    "knn": lambda data, queries: knnfast.knn(data, queries, 3),
    "tree": lambda data, queries: Index(data, algorithm="kd_tree").knn(queries, 3),
    "scan": lambda data, queries: Index(data, algorithm="brute").knn(queries, 3),
    "radius": lambda data, queries: Index(data).radius(queries, 0.7),
    "count": lambda data, queries: Index(data).count(queries, 0.7),
    "add": added,
    "classify": lambda data, queries: knnfast.classify(data, LABELS, queries, scale="minmax"),
    "regress": lambda data, queries: knnfast.regress(data, DATA[:, 0], queries),
    "probabilities": lambda data, queries: knnfast.class_probabilities(data, LABELS, queries),
    "find_neighbors": lambda data, queries: learn.find_neighbors(data, queries, 3),
    "Scaling": lambda data, queries: Scaling.fit(data, "standard").apply(queries),
    "dask": on_dask,
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)

TABLES = {
    "pandas": pd.DataFrame,
    "polars": lambda columns: pytest.importorskip("polars").DataFrame(columns),
    "arrow": lambda columns: pytest.importorskip("pyarrow").table(columns),
    "arrow batch": lambda columns: pytest.importorskip("pyarrow").record_batch(columns),
}


def table(library, frame):
    return TABLES[library](frame.to_dict("list"))


@each_call
@pytest.mark.parametrize("library", TABLES)
@pytest.mark.parametrize("extra", [{}, {"id": "text", "gap": np.nan}], ids=["same", "extra"])
def test_columns_are_matched_by_name(call, library, extra):
    queries, expected = table(library, SHUFFLED.assign(**extra)), call(DATA, QUERIES)
    np.testing.assert_equal(call(table(library, FRAME), queries), expected)
    np.testing.assert_equal(call(FRAME, queries), expected)


@each_call
def test_a_series_is_a_point_with_names(call):
    rows = [SHUFFLED.assign(id="text").iloc[0], SHUFFLED[list("yzx")].iloc[1]]
    np.testing.assert_equal(call(FRAME, rows[0]), call(DATA, QUERIES[0]))
    np.testing.assert_equal(call(FRAME, rows), call(DATA, QUERIES[:2]))


@each_call
def test_names_on_one_side_alone_change_nothing(call):
    np.testing.assert_equal(call(FRAME, QUERIES), call(DATA, QUERIES))
    np.testing.assert_equal(call(DATA, SHUFFLED), call(DATA, SHUFFLED.to_numpy()))


@each_call
def test_a_moved_name_beside_a_missing_one_is_refused(call):
    with pytest.raises(ValueError, match=r"lacks the columns \['y'\] of data"):
        call(FRAME, SHUFFLED.rename(columns={"y": "w"}))


@pytest.mark.parametrize("library", TABLES)
@pytest.mark.parametrize("extra", [{}, {"id": "text"}], ids=["same", "extra"])
def test_cdist(library, extra):
    data, queries = table(library, FRAME), table(library, SHUFFLED.assign(**extra))
    np.testing.assert_array_equal(knnfast.cdist(queries, data), knnfast.cdist(QUERIES, DATA))
    np.testing.assert_allclose(knnfast.cdist(data, queries), knnfast.cdist(DATA, QUERIES), 1e-15)
    with pytest.raises(ValueError, match=r"a lacks the columns \['y'\] of b"):
        knnfast.cdist(SHUFFLED.rename(columns={"y": "w"}), data)


def test_corners_and_periods():
    low, high = pd.Series({"z": 2, "x": 0, "y": 1}), pd.Series({"y": 2, "z": 4, "x": 0.5})
    inside = ((DATA >= [0, 1, 2]) & (DATA <= [0.5, 2, 4])).all(axis=1)
    assert Index(FRAME).box(low, high).tolist() == np.flatnonzero(inside).tolist() != []
    expected = knnfast.knn(DATA, boxsize=[0.5, 2, 4])
    np.testing.assert_equal(knnfast.knn(FRAME, boxsize=high), expected)
    np.testing.assert_equal(Index(FRAME, boxsize=high).knn(), expected)


def search(names, given, order):
    queries = pd.DataFrame(QUERIES[:, order], columns=list(given))
    return knnfast.knn(pd.DataFrame(DATA, columns=list(names)), queries, 3)


@pytest.mark.parametrize(
    ("names", "given", "order"),
    [
        pytest.param("xyz", "abc", [0, 1, 2], id="nothing in common"),
        pytest.param("xyz", "xYz", [0, 1, 2], id="one renamed"),
        pytest.param("xxz", "xxz", [0, 1, 2], id="the same repeats"),
        pytest.param("xyz", "wzwyx", [0, 2, 0, 1, 0], id="repeats that are not needed"),
        pytest.param([0, 1, 2], [2, 0, 1], [2, 0, 1], id="default labels moved"),
        pytest.param([1, 2, 3], [0, 1, 2], [0, 1, 2], id="default labels in the queries"),
        pytest.param([0, 1, 2], [1, 2, 3], [0, 1, 2], id="default labels in the data"),
        pytest.param([1, 2, 3], [0, 1, 2, 3], [2, 0, 1, 2], id="a column dropped from the data"),
        pytest.param([7, 8, 9], "987", [2, 1, 0], id="numbers that became text"),
        pytest.param(
            ["columns", "column_names", "iloc"],
            ["iloc", "columns", "column_names"],
            [2, 0, 1],
            id="names of attributes",
        ),
        pytest.param(
            [("a", 1), ("a", 2), ("b", 1)], [("b", 1), ("a", 2), ("a", 1)], [2, 1, 0], id="tuples"
        ),
    ],
)
def test_names_that_are_taken(names, given, order):
    np.testing.assert_equal(search(names, given, order), EXPECTED)


@pytest.mark.parametrize(
    ("names", "given", "message"),
    [
        ("xxz", "zxx", r"data has more than one column named \['x'\]"),
        ("xyz", "xyzx", r"queries has more than one column named \['x'\]"),
        ("xyz", "xy", r"queries lacks the columns \['z'\]"),
        ("xyz", "xxz", r"queries lacks the columns \['y'\]"),
        ("xyz", "abcd", "queries has 4 columns, but the data has 3"),
        ([0, 1, 2], [0, 1, 2, 3], "queries has 4 columns, but the data has 3"),
        ([1, 2, 3], [2, 3, 4], r"queries lacks the columns \['1'\]"),
    ],
)
def test_names_that_are_refused(names, given, message):
    with pytest.raises(ValueError, match=message):
        search(names, given, [0] * len(given))


def test_an_empty_index_takes_the_names_of_its_first_rows():
    index = Index(np.empty((0, 3)))
    with pytest.raises(ValueError, match="NaN"):
        index.add(SHUFFLED * np.nan)
    index.add(FRAME[:40])
    index.add(FRAME[40:][list("yzx")])
    np.testing.assert_equal(index.knn(SHUFFLED, 3), EXPECTED)


def test_an_index_of_rows_without_names_takes_none_later():
    index = Index(DATA)
    index.remove(index.add(SHUFFLED))
    np.testing.assert_equal(index.knn(SHUFFLED.set_axis(list("xyz"), axis=1)), index.knn(SHUFFLED))


@pytest.mark.parametrize(
    "names", ["xyz", ["", "größe\0\xff\udc80", "長" * 300]], ids=["plain", "odd"]
)
def test_a_stored_index_remembers_its_names(names, tmp_path):
    x, y, z = names
    index = Index(FRAME.set_axis(pd.Index([x, y, z], object), axis=1))
    queries = SHUFFLED.set_axis(pd.Index([z, x, y], object), axis=1)
    index.save(tmp_path / "index")
    for each in knnfast.load(tmp_path / "index"), pickle.loads(pickle.dumps(index)):
        np.testing.assert_equal(each.knn(queries, 3), EXPECTED)


@pytest.mark.parametrize(
    ("names", "message"), [(b"x\xffy", "names has 2"), (b"x\xffy\xff\xfe", "not UTF-8")]
)
def test_stored_names_that_are_wrong(names, message, tmp_path):
    np.savez(tmp_path / "index.npz", **Index(DATA)._fields(), names=np.frombuffer(names, "u1"))
    with pytest.raises(ValueError, match=message):
        knnfast.load(tmp_path / "index.npz")


def test_damage_does_not_lose_the_names_in_silence(tmp_path):
    Index(FRAME).save(path := tmp_path / "index")
    path.write_bytes(b"mames.npy".join(path.read_bytes().rsplit(b"names.npy", 1)))
    with pytest.raises(ValueError, match="damaged"):
        knnfast.load(path)


def test_a_scaling_keeps_its_names_and_is_a_pair():
    offset, unit = scaling = Scaling.fit(FRAME, "minmax")
    copies = pickle.loads(pickle.dumps(scaling)), copy.copy(scaling), scaling._replace(unit=unit)
    for each in copies:
        np.testing.assert_array_equal(each.apply(SHUFFLED), (QUERIES - offset) / unit)


def test_a_scaling_that_was_pickled_without_names():
    pickled = b"\x80\x02cknnfast.learn._scaling\nScaling\n](K\x01K\x02e](K\x02K\x04e\x86\x81."
    scaling = pickle.loads(pickled)
    assert (scaling, scaling.names) == (([1, 2], [2, 4]), None)


def test_no_library_of_frames_is_imported():
    code = (
        "import sys, knnfast; knnfast.classify([[0]], [1], [[0]], 1); "
        "sys.exit(bool({'pandas', 'polars', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("library", TABLES)
def test_no_table_has_its_integers_rounded(library):
    with pytest.raises(ValueError, match="cannot hold exactly in row 0, column 1"):
        Index(TABLES[library]({"x": [0.5], "y": [2**53 + 1]}))


@pytest.mark.parametrize("form", ["frames", "series", "polars"])
def test_each_table_of_a_stack_is_matched(form):
    tables = [SHUFFLED, SHUFFLED[list("yxz")]]
    if form == "series":
        tables = [[row for _, row in table.iterrows()] for table in tables]
    elif form == "polars":
        tables = [pytest.importorskip("polars").DataFrame(each.to_dict("list")) for each in tables]
    index, expected = Index(FRAME), [EXPECTED.indices.tolist()] * 2
    assert index.knn(tables, 3).indices.tolist() == expected
    assert knnfast.knn(FRAME, tables, 3).indices.tolist() == expected
    counts = index.count(QUERIES, 0.7).tolist()
    assert index.count(tables, 0.7).tolist() == [counts, counts]
    assert index.radius(tables, 0.7).counts.tolist() == counts + counts
