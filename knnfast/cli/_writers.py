"""Write batches of columns in the format that a file's name promises."""

import codecs
import csv
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from knnfast.cli._spelling import is_number

FORMULA_STARTS = frozenset("=+-@")
# Any other ending, such as .txt or .out, promises no format and gets CSV.
OTHER_FORMATS = (
    "xls xlsx xlsm xlsb ods numbers json jsonl ndjson geojson xml html htm yaml yml toml md tex "
    "arrow feather ipc orc avro npy npz pkl pickle joblib pt h5 hdf hdf5 nc zarr mat "
    "arff libsvm svm sav dta sas7bdat xpt rds rda rdata db sqlite sqlite3 duckdb sql dbf "
    "gz tgz bz2 xz lzma lz4 zst br zip 7z rar tar pdf doc docx odt rtf png svg jpg jpeg"
)

Fields = list[tuple[str, list[Any]]]  # each output column's name and cells
Writer = Callable[[Iterator[Fields], BinaryIO], None]


def writer_for(path: Path) -> Writer:
    ending = path.suffix.lower().removeprefix(".")
    if ending in OTHER_FORMATS.split():
        raise ValueError(
            f"{path}: knnfast does not write .{ending} files; use .csv, .tsv or .parquet"
        )
    if ending in ("parquet", "parq", "pq"):
        return _write_parquet
    return partial(_write_text, separator="\t" if ending in ("tsv", "tab") else ",")


def write_csv(batches: Iterable[Fields], file: Any, separator: str = ",") -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    for number, fields in enumerate(batches):
        names, columns = zip(*fields, strict=True)
        if number == 0:
            writer.writerow(_keep_as_text(_distinct(names)))
        safe = (_keep_as_text(cells) if isinstance(cells[0], str) else cells for cells in columns)
        writer.writerows(zip(*safe, strict=True))


def _write_text(batches: Iterator[Fields], file: BinaryIO, separator: str) -> None:
    write_csv(batches, codecs.getwriter("utf-8")(file), separator)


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
