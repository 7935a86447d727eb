"""One table gives one result in every format, and from a saved model."""

import bz2
import datetime as dt
import gzip
import io
import lzma
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from knnfast import learn
from knnfast.cli._reading import formats
from tests.cli.tables import MIXED_HEADER, join, mixed, typed

ROWS = mixed()
TABLE = [MIXED_HEADER, *ROWS]
TEXT = join(TABLE, cell=typed)


def write_workbook(name, *sheets):
    with Workbook(name, {"default_date_format": "yyyy-mm-dd"}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for place, row in enumerate(rows):
                sheet.write_row(place + 1, 1, row)


def write_zip(name):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", TEXT)


def write_parquet(name):
    columns = dict(zip(MIXED_HEADER, map(list, zip(*ROWS, strict=True)), strict=True))
    columns["city"] = pa.array(columns["city"]).dictionary_encode()
    parquet.write_table(pa.table(columns), name, row_group_size=7)


def quoted(mark, hole):
    return lambda c: hole if c is None else f"{mark}{c}{mark}" if isinstance(c, str) else str(c)


ARFF = """% A comment, with @data in it
@relation pets
@attribute size real
@attribute 'city' {Oslo,'New York',Lima}
@ATTRIBUTE born date yyyy-MM-dd
@attribute tame{True,False}
@attribute kind string

@data
""" + join(ROWS, ", ", cell=quoted("'", "?"))
R_TABLE = join(
    [MIXED_HEADER, *([f"r{n}", *row] for n, row in enumerate(ROWS))], " ", cell=quoted('"', "NA")
)
CONTENTS = {
    "t.csv.gz": gzip.compress(TEXT.encode()),
    "t.csv.bz2": bz2.compress(TEXT.encode()),
    "t.xz": lzma.compress(TEXT.encode()),
    "t.zst": pa.compress(TEXT.encode(), "zstd", asbytes=True),
    "t.arff": ARFF.encode(),
    "t.txt": R_TABLE.encode(),
}
WRITERS = {name: lambda name: Path(name).write_bytes(CONTENTS[name]) for name in CONTENTS} | {
    "t.zip": write_zip,
    "t.parquet": write_parquet,
    "t.XLSX": lambda name: write_workbook(name, [["Notes"]], TABLE, [[1, 2], [3, 4]]),
}


@pytest.fixture(autouse=True)
def _files(save):
    save("t.csv", TEXT)
    save("new.csv", join([row[:-1] for row in [MIXED_HEADER, *mixed(9, seed=1)]], cell=typed))


def results(knnfast, *arguments):
    return knnfast.json("evaluate", *arguments) | {"notes": None, "ignored": None}


@pytest.mark.parametrize("name", WRITERS)
def test_format(knnfast, name):
    WRITERS[name](name)
    assert results(knnfast, name) == results(knnfast, "t.csv")
    assert knnfast.text("predict", name, "new.csv") == knnfast.text("predict t.csv new.csv")


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("t.arff", "t.txt")])
def test_damage_is_named(knnfast, name):
    WRITERS[name](name)
    for content in Path(name).read_bytes()[:-30], TEXT.encode():
        Path(name).write_bytes(content)
        assert knnfast.error("evaluate", name).startswith(f"{name}: this is damaged")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t", b"%PDF-1.4"),
        ("t", b'[{"a": 1}]'),
        ("t.sav", b"$FL2\xff\2"),
        ("t.csv", b"\xfe\x01\0\0\0\0"),
    ],
)
def test_unsupported_format_is_named(knnfast, name, content):
    Path(name).write_bytes(content)
    assert "format is not supported" in knnfast.error("evaluate", name)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.zip", "t.parquet", "t.XLSX"])
def test_unpacked_size_is_limited(knnfast, monkeypatch, name):
    WRITERS[name](name)
    monkeypatch.setattr(formats, "MOST_UNPACKED_BYTES", 500)
    assert "unpacks to more than the limit" in knnfast.error("evaluate", name)


def test_standard_input(knnfast, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CONTENTS["t.csv.gz"])))
    assert results(knnfast, "-") == results(knnfast, "t.csv")


def test_sheet(knnfast):
    write_workbook("t.xlsx", TABLE[:9], TABLE)
    assert "other sheets skipped (see --sheet)" in knnfast.text("evaluate t.xlsx")
    for sheet in "sheet2", "2":
        assert results(knnfast, "t.xlsx", "--sheet", sheet) == results(knnfast, "t.csv")
    assert "one of: Sheet1, Sheet2" in knnfast.error("evaluate t.xlsx --sheet 3")


def test_the_index_of_a_frame_is_not_the_label(knnfast):
    frame = pytest.importorskip("pandas").read_csv("t.csv")
    frame.set_axis(np.arange(len(frame)) ** 2).to_parquet("t.parquet")
    assert results(knnfast, "t.parquet") == results(knnfast, "t.csv")


def test_libsvm(knnfast, save):
    save("t", "# comment\n+1 1:3 10:4\n-1\n\n-1 2:12 # another\n")
    save("new", "0 2:5\n")
    rows = knnfast.rows("predict t new -k 3 --scale none --explain")
    found = [(row["neighbor_line"], float(row["neighbor_distance"]) ** 2) for row in rows]
    assert found == [("3", 25), ("5", 49), ("2", pytest.approx(50))]
    save("new", "0 2:5\n0 7\n")
    assert "line 2: after its label" in knnfast.error("predict t new")


def test_lines_of_an_arff_file(knnfast, save):
    save("t.arff", ARFF + "% more\n1x, Oslo, ?, True, cat\n")
    assert f"line {ARFF.count(chr(10)) + 2}, column 1 (size)" in knnfast.error("evaluate t.arff")


@pytest.mark.parametrize("packing", [gzip, bz2, lzma])
def test_packed_output(knnfast, packing):
    name = "out.tsv." + {gzip: "gz", bz2: "bz2", lzma: "xz"}[packing]
    knnfast.text("predict t.csv new.csv -o", name)
    expected = knnfast.text("predict t.csv new.csv").replace(",", "\t")
    assert packing.decompress(Path(name).read_bytes()).decode() == expected


def test_text_stays_text_in_a_workbook(knnfast, save):
    save("t.csv", "x,kind\n-1,=1+1\n5,b\n")
    save("new.csv", "x,=note,code,markup\n-1.5,{=A1},007,<r><f>1</f></r>\n")
    knnfast.text("predict t.csv new.csv -k 1 -o out.xlsx")
    book = CalamineWorkbook.from_path("out.xlsx")
    assert book.get_sheet_by_index(0, load_merged_cells=False).to_python() == [
        ["x", "=note", "code", "markup", "prediction", "vote_share"],
        [-1.5, "{=A1}", "007", "<r><f>1</f></r>", "=1+1", 1],
    ]
    assert b"<f>" not in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize(
    ("training", "output"),
    [
        ("", "--explain --probabilities"),
        ("--reduce condense --balanced --weights distance -p 1", "--explain"),
        ("--regress --label size --ignore born --scoring absolute_error", "--explain"),
    ],
)
def test_a_saved_model_predicts_as_its_table_does(knnfast, save, training, output):
    save("new.csv", join([MIXED_HEADER, *mixed(9, seed=1)], cell=typed))
    expected = knnfast.text(f"predict t.csv new.csv {training} {output}")
    knnfast.text(f"fit t.csv -o m.npz {training}")
    Path("t.csv").unlink()
    assert knnfast.text(f"predict m.npz new.csv {output}") == expected
    with np.load("m.npz", allow_pickle=False) as arrays:
        assert dict(arrays)["knnfast_model"] == 1


def test_python_and_the_command_share_models(knnfast):
    pandas = pytest.importorskip("pandas")
    train, new = (pandas.read_csv(name, parse_dates=["born"]) for name in ("t.csv", "new.csv"))
    labels = train.pop("kind")
    learn.Predictor.fit(train, labels, scale="minmax", missing="median").save("python.npz")
    knnfast.text("fit t.csv -o command.npz")
    rows = knnfast.rows("predict command.npz new.csv --probabilities")
    assert knnfast.rows("predict python.npz new.csv --probabilities") == rows
    loaded = learn.Predictor.load("command.npz")
    assert loaded.predict(new).tolist() == [row["prediction"] for row in rows]
    shares = [[float(row[f"probability_{each}"]) for each in loaded.classes] for row in rows]
    assert loaded.probabilities(new).tolist() == shares
    first = knnfast.rows("predict python.npz new.csv --explain")[0]
    born = dt.datetime.fromisoformat(first["neighbor_born"]).date()
    assert born == ROWS[int(first["neighbor_line"]) - 1][2]


def test_a_model_keeps_the_parameters_of_its_metric(knnfast, save):
    save("t.csv", "10,179,east\n10,170,west\n")
    save("new.csv", "10,-179\n")
    knnfast.text("fit t.csv -o m.npz -k 1 --metric haversine --degrees --metric-param radius=6371")
    [row] = knnfast.rows("predict m.npz new.csv --explain")
    assert (row["prediction"], round(float(row["neighbor_distance"]))) == ("east", 219)


def test_misuse_of_a_model(knnfast):
    assert "an .npz file" in knnfast.error("fit t.csv -o m.csv")
    knnfast.text("fit t.csv -o m.npz")
    assert "give -k to knnfast fit" in knnfast.error("predict m.npz new.csv -k 3")
    Path("m.npz").write_bytes(Path("m.npz").read_bytes()[:-99])
    assert "is damaged, or is not a knnfast model" in knnfast.error("predict m.npz new.csv")
