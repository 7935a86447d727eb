"""Tables as they are found: text, dates, holes, ids, repeated rows and odd labels."""

import datetime as dt

import numpy as np
import pytest

from knnfast import reference
from tests.cli.tables import MIXED_HEADER, join, mixed, typed

ROWS = mixed()


def table(rows=ROWS, cell=typed, separator=","):
    return join([MIXED_HEADER, *rows], separator, cell=cell)


def dated(pattern):
    return lambda cell: cell.strftime(pattern) if isinstance(cell, dt.date) else typed(cell)


def distances(knnfast, *more):
    rows = knnfast.rows("predict t.csv new.csv -k 3 --explain", *more)
    return [float(row["neighbor_distance"]) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table(cell=lambda cell: "NA" if cell is None else str(cell)),
        table(cell=lambda cell: "?" if cell is None else str(cell), separator=", "),
        table(
            cell=lambda cell: typed(cell).replace(".", ",").replace("True", "TRUE"), separator=";"
        ),
        table(cell=dated("%d/%m/%Y")),
        table(cell=dated("%m/%d/%y")),
        table(cell=dated("%d %b %Y")),
        table(cell=dated("%Y-%m-%dT02:00+02:00")),
        table(cell=dated("%Y/%m/%d 00:00")),
        join(ROWS, cell=typed),
    ],
    ids=range(10),
)
def test_distances_are_those_of_the_reference(knnfast, save, text):
    new = [[None, "Rome", dt.date(2021, 5, 6), True], [0.5, None, dt.date(2019, 1, 1), None]]
    save("t.csv", text)
    save("new.csv", join([MIXED_HEADER[:-1], *new], cell=typed))
    train, new = (
        [[*row[:2], dt.datetime.combine(row[2], dt.time()), row[3]] for row in rows]
        for rows in (ROWS, new)
    )
    points, queries = (reference.prepare(rows, train, "minmax") for rows in (train, new))
    assert distances(knnfast) == np.ravel(reference.knn(points, queries, 3)[0]).tolist()
    assert "1 missing value of new.csv filled" in knnfast.err
    assert "no training row has, such as 'Rome'" in knnfast.err


def test_the_report_says_what_was_done(knnfast, save):
    save("t.csv", table() + "1,Oslo,2020-01-01,True,\n2,Oslo,2020-01-01,True,NA\n")
    report = knnfast.json("evaluate t.csv")
    assert (report["n_rows"], report["n_unlabelled"], report["missing"]) == (40, 2, {"size": 6})
    assert (report["categories"], report["times"]) == ({"city": 4, "tame": 2}, ["born"])
    assert report["notes"] == [
        "2 rows with no label left out, the first on line 42 of t.csv",
        "6 missing values of t.csv filled with the training median: 6 in size (from line 5)",
    ]


def test_dates_that_could_be_read_two_ways(knnfast, save):
    save("t.csv", "day,kind\n01/02/2024,a\n02/01/2024,b\n")
    save("new.csv", "day,x\n2024-02-01,0\n")
    assert "line 2, column 1 (day): '01/02/2024' may have" in knnfast.error("evaluate t.csv")
    for order, label in ("dmy", "a"), ("mdy", "b"):
        assert knnfast.rows("predict t.csv new.csv --date-order", order)[0]["prediction"] == label
    for cell in "02/13/2024", "2024-02-30", "soon":
        save("t.csv", f"day,kind\n13/02/2024,a\n14/02/2024,a\n{cell},b\n")
        assert f"line 4, column 1 (day): '{cell}'" in knnfast.error("evaluate t.csv")


@pytest.mark.parametrize(
    ("name", "cell", "why"),
    [
        ("n", lambda n: n + 1, "counts the rows"),
        ("", lambda n: 3 * n, "names the rows"),
        ("PetId", lambda n: 2**60 + 7 * n, "is an id"),
        ("name", lambda n: f"pet {min(n, 35)}", "nearly all different"),
        ("blank", lambda n: "NA", "has no values"),
        ("shop_id", lambda n: n % 9, None),
        ("humid", lambda n: 3 * n, None),
        ("", lambda n: n / 7, None),
    ],
)
def test_ids_are_left_out(knnfast, save, name, cell, why):
    rows = [[cell(n), *row] for n, row in enumerate(ROWS)]
    save("t.csv", join([[name, *MIXED_HEADER], *rows], cell=typed))
    report = knnfast.json("evaluate t.csv -k 1")
    assert report["ignored"] == [name or "column 1"] * bool(why)
    assert not why or why in report["notes"][0]


def test_an_id_is_kept_if_it_is_named_or_alone(knnfast, save):
    save("t.csv", join([["n", "x", "kind"], *([n, n % 3, "ab"[n > 4]] for n in range(9))]))
    assert knnfast.json("evaluate t.csv --features n,x")["features"] == ["n", "x"]
    assert knnfast.json("evaluate t.csv --ignore x")["features"] == ["n"]


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t"])
@pytest.mark.parametrize("top", ["", "header", "title"])
def test_only_text(knnfast, save, separator, top):
    rows = [[row[1] or "?", "tame pet" if row[3] else "wild one", row[4]] for row in ROWS]
    header = [["city", "temper", "kind"]] * bool(top)
    save("t.csv", "My pets\n" * (top == "title") + join(header + rows, separator))
    report = knnfast.json("evaluate t.csv")
    assert (report["n_rows"], list(report["categories"].values())) == (40, [4, 2])


def test_words_among_numbers(knnfast, save):
    def write(cell):
        save("t.csv", join([["x", "kind"], *([cell(n), "ab"[n % 2]] for n in range(90))]))

    write(lambda n: ["2", "4", "5more"][n % 3])
    assert knnfast.json("evaluate t.csv")["categories"] == {"x": 3}
    write(lambda n: "unknown" if n % 3 else n / 7)
    assert "line 3, column 1 (x): 'unknown' is not a number" in knnfast.error("evaluate t.csv")
    assert knnfast.json("evaluate t.csv --categorical x")["categories"] == {"x": 31}


def test_repeated_rows_are_counted_and_scored_apart(knnfast, save):
    save("t.csv", "x,kind\n0,a\n5,b\n0,b\n4,a\n-0,a\n5,b\n")
    report = knnfast.json("evaluate t.csv --holdout 4 -k 1")
    assert (report["n_repeated"], report["error_rate"]) == (2, 0.5)
    assert report["without_repeats"]["error_rate"] == 1
    assert "the other 2 is 100.00%" in knnfast.text("evaluate t.csv --holdout 4 -k 1")


def test_test_labels_are_matched_by_their_looks(knnfast, save):
    save("t.csv", table())
    save("test.csv", table().replace("cat", "Cat").replace("dog", "dog."))
    report = knnfast.json("evaluate t.csv --test test.csv -k 1")
    assert (report["errors"], report["classes"]) == (0, ["big dog", "cat"])
    assert "test labels are read alike: 'Cat' as 'cat', 'big dog.' as 'big dog'" in report["notes"]
    save("test.csv", table().replace("cat", "0").replace("big dog", "1"))
    assert "no class is in common" in knnfast.error("evaluate t.csv --test test.csv")


def test_scoring_chooses_k(knnfast, save):
    save("t.csv", table(ROWS + mixed(seed=1)[::2]))
    plain, balanced = (
        knnfast.json(f"evaluate t.csv --scoring {n}error") for n in ("", "balanced_")
    )
    assert plain["error_by_k"] != balanced["error_by_k"]
    assert balanced["error_by_k"][str(balanced["k"])] == min(balanced["error_by_k"].values())


@pytest.mark.parametrize(
    ("command", "figure"),
    [
        ("palmer_penguins.csv --label species", 0.988),
        ("Heart.csv", 0.819),
        ("glass.data", 0.692),
        ("breast-cancer-wisconsin.data", 0.969),
        ("mushrooms.csv --label type -k 1", 1),
        ("Default.xlsx --label default -k 15", 0.973),
        ("abalone.csv --regress", 0.53),
        ("Advertising.csv --regress", 0.945),
        ("Auto.csv --regress --label mpg", 0.86),
        ("adult-train.csv.gz -k 25", 0.833),
    ],
)
def test_public_tables(knnfast, data_dir, command, figure):
    name, *options = command.split()
    report = knnfast.json("evaluate", data_dir / "tables" / name, *options)
    assert (report.get("r2") or 1 - report["error_rate"]) == pytest.approx(figure, abs=0.02)


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_words_below_a_header_that_omits_the_row_names(knnfast, save, separator):
    rows = [[f"row{n}", "rgb"[n % 3], "ab"[n % 2]] for n in range(9)]
    save("t.csv", join([["colour", "kind"], *rows], separator))
    report = knnfast.json("evaluate t.csv")
    assert (report["n_rows"], report["features"], report["label"]) == (9, ["colour"], "kind")
