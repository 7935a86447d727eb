import errno
import os
from pathlib import Path

import pytest

from knnfast.cli import _predict

COMMAND = "predict train.csv new.csv --ignore id -k 3 --scale none"


@pytest.fixture(autouse=True)
def _files(save):
    save("train.csv", "id,x,y,kind\na,0,0,low\n\nb,3,4.0,007\nc,6,8,007\nd,0,1,low\n")
    save("new.csv", "x,y\n0,0\n6,8\n")


def test_rows_get_a_prediction_and_a_share(knnfast):
    assert knnfast.text(COMMAND) == (
        f"x,y,prediction,vote_share\n0,0,low,{2 / 3}\n6,8,007,{2 / 3}\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        "Y;note;X\n0;p;0\n8;q;6\n",
        "id,x,y,kind\np,0,0,\nq,6,8,\n",
        "0,0\n6,8\n",
        "p,0,0\nq,6,8\n",
        "p,0,0,\nq,6,8,\n",
        "p,0,0,?\nq,6,8,?\n",
    ],
)
def test_columns_are_matched_by_name_or_place(knnfast, save, text):
    save("new.csv", text)
    assert [row["prediction"] for row in knnfast.rows(COMMAND)] == ["low", "007"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,z\n0,0\n", "new.csv, line 1: no column is named 'y'"),
        ("x,y,y\n0,0,0\n", "new.csv, line 1, column 3 (y): column 2 has this name too"),
        ("0,0,0,0,0\n", "new.csv, line 1: there are 5 columns"),
        ("7,,8\n", "new.csv, line 1, column 2: the cell is empty"),
        ("7,6,\n", "new.csv, line 1, column 3: the cell is empty"),
        ("x,y\n0,0\n1,?\n", "new.csv, line 3, column 2 (y): '?' is not a number"),
    ],
)
def test_new_file_that_does_not_fit(knnfast, save, text, expected):
    save("new.csv", text)
    assert knnfast.error(COMMAND).startswith(expected)


def test_skipped_title_and_chosen_k_are_told(knnfast, save):
    save("new.csv", "Monday\nx,y\n0,0\n")
    assert len(knnfast.rows("predict train.csv new.csv --ignore id")) == 1
    assert "title skipped up to line 1" in knnfast.err
    assert "k = 1, chosen by cross-validation" in knnfast.err


def test_explain(knnfast):
    rows = knnfast.rows(COMMAND, "--explain")
    names = [f"neighbor_{name}" for name in ("rank", "line", "distance", "label", "id", "x", "y")]
    assert [[row[name] for name in names] for row in rows[:3]] == [
        ["1", "2", "0.0", "low", "a", "0", "0"],
        ["2", "6", "1.0", "low", "d", "0", "1"],
        ["3", "4", "5.0", "007", "b", "3", "4.0"],
    ]
    assert [row["prediction"] for row in rows] == ["low"] * 3 + ["007"] * 3


def test_explain_gives_lines_of_the_file_after_a_reduction(knnfast):
    rows = knnfast.rows("predict train.csv new.csv --ignore id --reduce condense --explain")
    assert [(row["neighbor_line"], row["neighbor_id"]) for row in rows] == [("2", "a"), ("4", "b")]


def test_batches_join_up(knnfast, monkeypatch):
    whole = knnfast.text(COMMAND, "--explain")
    monkeypatch.setattr(_predict, "CELLS_PER_BATCH", 1)
    assert knnfast.text(COMMAND, "--explain") == whole


def test_regression(knnfast, save):
    save("train.csv", "x,y,price\n0,0,1\n0,1,2\n6,8,9\n")
    rows = knnfast.rows("predict train.csv new.csv --regress -k 2")
    assert [row["prediction"] for row in rows] == ["1.5", "5.5"]


def test_formulas_stay_text(knnfast, save):
    save("train.csv", "x,kind\n-1,=1+1\n5,@b\n")
    save("new.csv", "x,+note,prediction\n-1.5,-A1,\t=B2\n")
    assert knnfast.text("predict train.csv new.csv -k 1").splitlines() == [
        "x,'+note,prediction,prediction_,vote_share",
        "-1.5,'-A1,'=B2,'=1+1,1.0",
    ]


def test_output_file_is_replaced(knnfast, save):
    save("out.csv", "old")
    assert knnfast.text(COMMAND, "-o", "out.csv") == ""
    assert Path("out.csv").read_text() == knnfast.text(COMMAND)
    assert sorted(os.listdir()) == ["new.csv", "out.csv", "train.csv"]


@pytest.mark.parametrize("name", ["train.csv", "./new.csv", "link.csv"])
def test_input_is_never_overwritten(knnfast, name):
    os.link("train.csv", "link.csv")
    before = Path(name).read_bytes()
    assert "is an input" in knnfast.error(COMMAND, "-o", name)
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    ("fault", "status"), [(OSError(errno.ENOSPC, "No space"), 2), (KeyboardInterrupt(), 130)]
)
def test_failed_write_leaves_the_old_file(knnfast, save, monkeypatch, fault, status):
    def write_half(batches, file):
        file.write("half")
        raise fault

    save("out.csv", "old")
    monkeypatch.setattr(_predict, "_write", write_half)
    assert knnfast.run(COMMAND, "-o", "out.csv") == status
    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["new.csv", "out.csv", "train.csv"]
