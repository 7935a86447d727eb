"""Times, long integers, negative radii and data frames."""

import pickle

import numpy as np
import pandas as pd
import pytest

from knnfast.spatial import KDTree

NANOSECONDS = 1_709_251_200 * 10**9 + np.array([[0], [1001], [2003]]) * 10**6
DAYS = np.array([["2024-03-01"], ["2024-03-05"], ["2024-03-09"]], "datetime64[D]")
FORMS = {
    "int64": lambda times: times,
    "uint64": lambda times: times.astype("u8"),
    "list": lambda times: times.tolist(),
    "objects": lambda times: times.astype(object),
    "datetime64": lambda times: times.astype("M8[ns]"),
    "timedelta64": lambda times: times.astype("m8[ns]"),
    "list of times": lambda times: list(times.astype("M8[ns]")),
    "list with floats": lambda times: [[time, 0.5] for [time] in times.tolist()],
    "frame with floats": lambda times: pd.DataFrame(times, columns=["t"]).assign(x=0.5, flag=True),
    "nullable frame": lambda times: pd.DataFrame(times, columns=["t"], dtype="Int64").assign(x=0.5),
    "frame of times": lambda times: pd.DataFrame({"t": times[:, 0].astype("M8[ns]")}).assign(x=0.5),
}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@forms
def test_nanoseconds_are_rounded(form):
    distances, rows = KDTree(form(NANOSECONDS)).query(form(NANOSECONDS + 400 * 10**6 + 1))
    assert rows.tolist() == [0, 1, 2]
    assert distances == pytest.approx(4e8, abs=256)


@forms
def test_rounding_may_not_merge_different_values(form):
    repeated = NANOSECONDS[[1, 0, 1]]
    assert KDTree(form(repeated)).query_pairs(0) == {(0, 2)}
    repeated[2] += 1
    with pytest.raises(ValueError, match="rows 0 and 2 of column 0 that float64 cannot tell apart"):
        KDTree(form(repeated))


@pytest.mark.parametrize("unit", ["h", "s", "ns"])
def test_queries_are_counted_in_the_unit_of_the_data(unit):
    tree = pickle.loads(pickle.dumps(KDTree(DAYS)))
    query = np.array(["2024-03-05T06"], f"M8[{unit}]")
    assert tree.query(query) == (0.25, 1)
    assert tree.query_ball_point(query, 3.75) == [1, 2]
    assert KDTree(DAYS.astype(f"M8[{unit}]")).query(DAYS[2]) == (0, 2)


def test_a_radius_may_be_a_span_of_time():
    tree, spans = KDTree(DAYS), np.array([95, 96], "m8[h]")
    assert tree.query_ball_point(DAYS[:2], spans).tolist() == [[0], [0, 1, 2]]
    assert tree.count_neighbors(tree, spans).tolist() == [3, 7]
    assert tree.query_pairs(spans[1]) == {(0, 1), (1, 2)}
    assert tree.query(DAYS[0], 2, distance_upper_bound=spans[1])[1].tolist() == [0, 3]
    two_units = pd.DataFrame({"a": spans.astype("m8[s]"), "b": spans.astype("m8[ms]")})
    with pytest.raises(ValueError, match="different units"):
        KDTree(two_units).query_pairs(spans[0])


@pytest.mark.filterwarnings("error")
def test_time_zones_name_the_same_instants():
    times = pd.Series(DAYS.ravel().astype("M8[s]")).dt.tz_localize("UTC")
    distances, rows = KDTree(times.to_frame()).query(times.dt.tz_convert("+09:00").to_frame())
    assert (distances.tolist(), rows.tolist()) == ([0, 0, 0], [0, 1, 2])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: KDTree(np.array([[0], ["NaT"]], "M8[s]")), ValueError, r"\(NaT\) in row 1"),
        (lambda t: KDTree(np.ma.array(DAYS, mask=[0, 1, 0])), ValueError, "masked value in row 1"),
        (lambda t: t.query(np.array([1], "m8[ns]")), TypeError, "data was datetime64"),
        (
            lambda t: t.query(np.array(["3000"], "M8[s]")),
            (ValueError, OverflowError),
            "range|verflow",
        ),
        (lambda t: t.query_ball_tree(KDTree(DAYS), 1), ValueError, "different units"),
        (lambda t: KDTree([[10**400]]), ValueError, "float64 cannot hold"),
    ],
)
def test_bad_times(call, error, message):
    with pytest.raises(error, match=message):
        call(KDTree(DAYS.astype("M8[ns]")))


@pytest.mark.parametrize("r", [-1, -5e-324, -np.inf])
@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize(("dims", "boxsize"), [(2, None), (2, 1), (40, None)])
def test_a_negative_radius_finds_nothing(r, p, dims, boxsize):
    data = np.random.default_rng(0).random((150, dims)).repeat(2, axis=0)
    tree = KDTree(data, boxsize=boxsize)
    assert tree.query_ball_point(data[0], r, p) == []
    assert tree.query_ball_point(data[:3], [r, 0, r], p).tolist() == [[], [0, 1], []]
    assert not tree.query_ball_point(data, r, p, return_length=True).any()
    assert not any(tree.query_ball_tree(tree, r, p))
    assert tree.query_pairs(r, p) == set()
    assert tree.sparse_distance_matrix(tree, r, p).nnz == 0
    for other in tree, KDTree(data, boxsize=boxsize):
        assert tree.count_neighbors(other, r, p) == 0
        assert tree.count_neighbors(other, r, p, weights=(np.ones(300), None)) == 0
        assert tree.count_neighbors(other, [0, r, r], p).tolist() == [600, 0, 0]
        assert tree.count_neighbors(other, [r, 0], p, cumulative=False).tolist() == [0, 600]
    for x in data[0], data:
        distances, rows = tree.query(x, 2, p=p, distance_upper_bound=r)
        assert (distances == np.inf).all()
        assert (rows == tree.n).all()


@pytest.mark.parametrize("last", [bool, "int8", "Int64", pd.SparseDtype(float), object])
def test_frames_of_mixed_columns(last):
    frame = pd.DataFrame({"x": [0.5, 1.5], "y": pd.Series([1, 0]).astype(last)})
    tree = KDTree(frame)
    assert tree.data.tolist() == [[0.5, 1], [1.5, 0]]
    assert tree.query(frame)[1].tolist() == [0, 1]
