import errno
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

from knnfast.cli import _predict, _writers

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
        ("7,,8\n", "new.csv, line 1, column 2: the whole column is empty"),
        ("7,6,\n", "new.csv, line 1, column 3: the whole column is empty"),
        ("x,y\n0,0\n1,x\n", "new.csv, line 3, column 2 (y): 'x' is not a number"),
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
    monkeypatch.setattr("knnfast._parts.nearest.SLOTS_A_BLOCK", 1)
    assert knnfast.text(COMMAND, "--explain") == whole


@pytest.mark.parametrize(
    "command",
    [
        "predict t.csv t.csv -k 700",
        "evaluate t.csv --test t.csv -k 700",
        "evaluate t.csv --folds 1000 -k 1",
    ],
)
def test_memory_does_not_grow_with_rows_times_k_or_folds(knnfast, save, monkeypatch, command):
    save("t.csv", "".join(f"{n % 37},{n % 101},{'ab'[n % 2]}\n" for n in range(1000)))
    monkeypatch.setattr("knnfast._parts.nearest.SLOTS_A_BLOCK", 2**14)
    knnfast.text(command.split()[0], "t.csv", *["t.csv"] * command.startswith("predict"))  # imports
    tracemalloc.start()
    knnfast.text(command)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4e6


def test_running_out_of_memory_takes_one_line(knnfast, monkeypatch):
    def exhaust(*arguments):
        raise MemoryError

    monkeypatch.setattr(_predict, "fit", exhaust)
    assert knnfast.error(COMMAND).startswith("out of memory")


def test_parquet_is_written_as_parquet(knnfast, save, monkeypatch):
    save("new.csv", "x,y,prediction\n0,0,=A1\n6,8,\n")
    monkeypatch.setattr(_predict, "CELLS_PER_BATCH", 1)
    knnfast.text(COMMAND, "-o", "out.parquet")
    assert parquet.read_table("out.parquet").to_pydict() == {
        "x": ["0", "6"],
        "y": ["0", "8"],
        "prediction": ["=A1", ""],
        "prediction_": ["low", "007"],
        "vote_share": [2 / 3, 2 / 3],
    }


@pytest.mark.parametrize(("name", "separator"), [("out.TSV", "\t"), ("out.txt", ","), ("out", ",")])
def test_text_is_separated_as_its_name_says(knnfast, name, separator):
    knnfast.text(COMMAND, "-o", name)
    assert Path(name).read_text() == knnfast.text(COMMAND).replace(",", separator)


@pytest.mark.parametrize("name", ["out.xls", "out.JSON", "out.xlsx.gz"])
def test_other_formats_are_refused_before_reading(knnfast, name):
    assert "does not write" in knnfast.error("predict absent.csv new.csv -o", name)
    assert not Path(name).exists()


def test_decimal_commas_in_the_new_file_put_the_training_file_in_doubt(knnfast, save):
    save("train.csv", "x;kind\n1.200;a\n2.400;b\n")
    save("new.csv", "x;note\n1.300,5;p\n")
    assert "'1.200' could have decimals or" in knnfast.error("predict train.csv new.csv")
    assert knnfast.rows("predict train.csv new.csv --decimal ,")[0]["prediction"] == "a"


def test_regression(knnfast, save):
    save("train.csv", "x,y,price\n0,0,1\n0,1,2\n6,8,9\n")
    rows = knnfast.rows("predict train.csv new.csv --regress -k 2")
    assert [row["prediction"] for row in rows] == ["1.5", "5.5"]


def test_a_row_of_zeros_is_at_1_from_all_under_cosine(knnfast):
    rows = knnfast.rows(COMMAND, "--metric", "cosine", "--explain")
    assert [row["neighbor_distance"] for row in rows[:3]] == ["1.0"] * 3


def test_balanced_classes_choose_a_k_at_which_weights_count(knnfast, save):
    random = np.random.default_rng(0)
    points = random.normal(size=(2000, 2)) + 1.5 * (np.arange(2000) < 60)[:, None]
    save("t.csv", "".join(f"{x},{y},{'ab'[n < 60]}\n" for n, (x, y) in enumerate(points)))
    report = knnfast.json("evaluate t.csv --balanced")
    assert min(report["recall"].values()) > 0.7
    assert report["balanced_error"] == pytest.approx(1 - sum(report["recall"].values()) / 2)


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
    def write_half(batches, file, separator):
        file.write("half")
        raise fault

    save("out.csv", "old")
    monkeypatch.setattr(_writers, "write_csv", write_half)
    assert knnfast.run(COMMAND, "-o", "out.csv") == status
    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["new.csv", "out.csv", "train.csv"]
