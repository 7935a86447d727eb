"""Write batches of columns in the format that a file's name promises."""

import bz2
import codecs
import csv
import gzip
import lzma
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import pyarrow as pa

from knnfast.cli._reading.spelling import is_number

FORMULA_STARTS = frozenset("=+-@\t\r")
# Any other ending, such as .txt or .out, promises no format and gets CSV.
OTHER_FORMATS = (
    "xls xlsm xlsb ods numbers json jsonl ndjson geojson xml html htm yaml yml toml md tex "
    "arrow feather ipc orc avro npy npz pkl pickle joblib pt h5 hdf hdf5 nc zarr mat "
    "arff libsvm svm sav dta sas7bdat xpt rds rda rdata db sqlite sqlite3 duckdb sql dbf "
    "gz tgz bz2 xz lzma lz4 zst br zip 7z rar tar pdf doc docx odt rtf png svg jpg jpeg"
)
PACKERS: dict[str, Callable[[Any], Any]] = {
    "gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    "bz2": partial(bz2.open, mode="wb"),
    "xz": partial(lzma.open, mode="wb"),
}
# A sheet's rows and columns, and a cell's characters.
SHEET_ROWS, SHEET_COLUMNS, LONGEST_CELL = 2**20, 2**14, 2**15 - 1
# What a sheet can hold as a number and show as it was typed: not 007, nor 16 digits.
SHEET_NUMBER = re.compile(r"(?=.{1,15}$)-?(0|[1-9][0-9]*)(\.[0-9]+)?")

Fields = list[tuple[str, list[Any]]]  # each output column's name and cells
Writer = Callable[[Iterator[Fields], BinaryIO], None]


def writer_for(path: Path) -> Writer:
    ending = path.suffix[1:].lower()
    if pack := PACKERS.get(ending):
        ending = Path(path.stem).suffix[1:].lower()
    binary = dict.fromkeys(("parquet", "parq", "pq"), _write_parquet) | {"xlsx": _write_workbook}
    if ending in OTHER_FORMATS.split() or (pack and ending in binary):
        raise ValueError(
            f"{path}: knnfast does not write such files; use .xlsx, .parquet, or .csv or .tsv with "
            "or without .gz, .bz2 or .xz"
        )
    separator = "\t" if ending in ("tsv", "tab") else ","
    return binary.get(ending) or partial(_write_text, separator=separator, pack=pack or nullcontext)


def write_csv(batches: Iterable[Fields], file: Any, separator: str = ",") -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    for number, fields in enumerate(batches):
        names, columns = zip(*fields, strict=True)
        if number == 0:
            writer.writerow(_keep_as_text(_distinct(names)))
        safe = (_keep_as_text(cells) if isinstance(cells[0], str) else cells for cells in columns)
        writer.writerows(zip(*safe, strict=True))


def _write_text(
    batches: Iterator[Fields], file: BinaryIO, separator: str, pack: Callable[[Any], Any]
) -> None:
    with pack(file) as packed:
        write_csv(batches, codecs.getwriter("utf-8")(packed), separator)


def _write_workbook(batches: Iterator[Fields], file: BinaryIO) -> None:
    """Text goes in as strings, which no spreadsheet runs."""
    from xlsxwriter import Workbook

    with (
        TemporaryDirectory() as folder,
        Workbook(file, {"constant_memory": True, "tmpdir": folder}) as book,
    ):
        sheet, row = book.add_worksheet("predictions"), 0
        for fields in batches:
            names, columns = zip(*fields, strict=True)
            if len(names) > SHEET_COLUMNS or max(row, 1) + len(columns[0]) > SHEET_ROWS:
                limit = f"{SHEET_ROWS:,} rows of {SHEET_COLUMNS:,} columns"
                raise ValueError(f"a sheet holds at most {limit}; write .csv or .parquet")
            for cells in chain([_distinct(names)] * (row == 0), zip(*columns, strict=True)):
                for place, cell in enumerate(cells):
                    if not isinstance(cell, str) or (row and SHEET_NUMBER.fullmatch(cell)):
                        sheet.write_number(row, place, float(cell))
                    elif len(cell) > LONGEST_CELL:
                        raise ValueError(f"row {row + 1} has text too long for a sheet; write .csv")
                    elif cell.startswith("<r>"):  # which XlsxWriter would take for its own XML
                        sheet.write_rich_string(row, place, cell[0], cell[1], cell[2:])
                    elif cell:
                        sheet.write_string(row, place, cell)
                row += 1


def _write_parquet(batches: Iterator[Fields], file: BinaryIO) -> None:
    from pyarrow import parquet

    tables = map(_as_table, batches)
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _as_table(fields: Fields) -> Any:
    names, columns = zip(*fields, strict=True)
    return pa.table(list(columns), names=_distinct(names))


def _distinct(names: Iterable[str]) -> list[str]:
    """Rename an added column, such as "prediction", if the file has one already."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def _keep_as_text(cells: Iterable[str]) -> list[str]:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    return [
        "'" + cell if cell[:1] in FORMULA_STARTS and not is_number(cell) else cell for cell in cells
    ]
