"""Tell a file's format by its first bytes, unpack it, and give it to the library that reads it."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnfast.cli._reading.cells import read_delimited, read_sheet, regular
from knnfast.cli._reading.dialect import Dialect, Row
from knnfast.cli._reading.table import Column, Table, TableError, normal_form

MOST_UNPACKED_BYTES, MOST_CELLS = 2**30, 10**8
PACKINGS: dict[bytes, tuple[str, Callable[[Any], Any]]] = {
    b"\x1f\x8b": ("gz", gzip.open),
    b"BZh": ("bz2", bz2.open),
    b"\xfd7zXZ": ("xz", lzma.open),
    b"\x28\xb5\x2f\xfd": ("zst", lambda file: pa.CompressedInputStream(file, "zstd")),
}
ZIP, OLD_EXCEL, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1\x15"
BINARY_ENDINGS = ("gz", "bz2", "xz", "zst", "zip", "parquet", "xlsx", "xlsm", "xlsb", "ods")
FOREIGN = rb"%PDF|\x89PNG|\x89HDF|ARROW1|SQLite f|\s*(\[\s*[{[]|\{\s*\"|<[?!]|<html)"
LIBSVM = r"(\s|#.*\n|[-+.\d]+ *\n)*+[-+.\de]+([ \t]+(qid|\d+):[-+.\deE]+)+\s*?(#|\n|$)"
READ = "knnfast reads CSV and the like, workbooks, Parquet, ARFF and LIBSVM"


def read_table(path: Path, options: Namespace) -> Table:
    content = sys.stdin.buffer.read() if str(path) == "-" and sys.stdin else path.read_bytes()
    ending = path.suffix[1:].lower()
    if ending in BINARY_ENDINGS and not content.startswith((*PACKINGS, ZIP, OLD_EXCEL, PARQUET)):
        raise TableError(path, f"this is damaged, or is not a .{ending} file")
    for start, (name, unpack) in PACKINGS.items():
        if content.startswith(start):
            with _reading(path, f".{name}"):
                content = unpack(io.BytesIO(content)).read(MOST_UNPACKED_BYTES + 1)
            _check_size(path, len(content))
    if content.startswith(ZIP):
        with _reading(path, "zip or workbook"), zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(path, sum(each.file_size for each in archive.infolist()))
            files = [name for name in archive.namelist() if not re.search("/$|^__MACOSX", name)]
            if len(files) == 1:
                content = archive.read(files[0])
            elif not any(re.match(r"xl/|content\.xml", name) for name in files):
                raise TableError(path, f"this archive is not one table; {READ}")
    if content.startswith((ZIP, OLD_EXCEL)):
        return _read_workbook(path, content, options)
    if content.startswith(PARQUET):
        return _read_parquet(path, content)
    text = _decode(path, content, options.encoding)
    if re.match(r"(?i)(\s|%.*\n)*+@relation", text):
        return _read_arff(path, text)
    if re.match(LIBSVM, text):
        return _read_libsvm(path, text)
    return read_delimited(path, text, options)


@contextmanager
def _reading(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except (TableError, MemoryError):
        raise
    except Exception as error:  # each library has exceptions of its own, and many
        raise TableError(path, f"this is damaged, or is not a {name} file ({error})") from None


def _check_size(path: Path, n_bytes: int, n_cells: int = 0) -> None:
    if n_bytes > MOST_UNPACKED_BYTES or n_cells > MOST_CELLS:
        limit = f"{MOST_UNPACKED_BYTES / 2**30:g} GiB or {MOST_CELLS:,} cells"
        raise TableError(path, f"this unpacks to more than the limit of {limit}; use a part of it")


def _decode(path: Path, content: bytes, encoding: str) -> str:
    if re.match(FOREIGN, content):
        raise TableError(path, f"this format is not supported; {READ}")
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding") from None
    except UnicodeDecodeError as error:
        if re.search(rb"\0\0\0\0|[\1-\7]", content) and not content.startswith(b"\xff\xfe"):
            raise TableError(path, f"this binary format is not supported; {READ}") from None
        advice = "pass --encoding (such as cp1252, gbk or utf-16), or save the table as UTF-8 CSV"
        line = content.count(b"\n", 0, error.start) + 1
        raise TableError(path, f"this is not {encoding} text; {advice}", line) from None


def _read_workbook(path: Path, content: bytes, options: Namespace) -> Table:
    """Without --sheet, take the first sheet that is shown and has more than a note on it."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with _reading(path, "workbook"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if options.sheet:
            every = list(enumerate(book.sheet_names, 1))
            names = [name for _, name in every if name.casefold() == options.sheet.casefold()]
            if not (names := names or [name for n, name in every if str(n) == options.sheet]):
                raise TableError(path, f"--sheet must be one of: {', '.join(book.sheet_names)}")
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = next(s for s in sheets if min(s.height, s.width) > 1 or s.name == names[-1])
        values = sheet.to_python(skip_empty_area=False)
    rows = (Row(line, [*map(_as_typed, row)]) for line, row in enumerate(values, 1))
    table = read_sheet(path, rows, f"sheet {sheet.name!r}", options)
    table.skipped.extend(["other sheets skipped (see --sheet)"] * (len(names) > 1))
    return table


def _as_typed(value: Any) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _read_parquet(path: Path, content: bytes) -> Table:
    from pyarrow import parquet

    with _reading(path, "Parquet"):
        file = parquet.ParquetFile(pa.BufferReader(content))
        groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
        n_cells = file.metadata.num_rows * file.metadata.num_columns
        _check_size(path, sum(each.total_byte_size for each in groups), n_cells)
        table = file.read()
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])  # which is stored last
    columns: list[Column] = []
    for place in sorted(range(table.num_columns), key=lambda n: table.field(n).name not in index):
        name, values = table.field(place).name, table[place]
        if pa.types.is_nested(values.type) or not len(values):
            raise TableError(path, f"column {name!r} holds lists, or has no rows")
        with _reading(path, "Parquet"):
            cells = pc.utf8_trim_whitespace(values.cast(pa.string()))
        name = "" if name.startswith("__index_level_") else normal_form(name.strip())
        cells = cells.fill_null("") if cells.null_count else cells
        columns.append(Column(len(columns) + 1, name, cells))
    return Table(path, columns, np.arange(1, len(table) + 1), "Parquet", len(columns))


def _read_arff(path: Path, text: str) -> Table:
    head, *rest = re.split(r"(?im)^ *@data\b", re.sub(r"(?m)^ *%.*", "", text), maxsplit=1)
    named = re.findall(r"""(?im)^[ \t]*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(\{?)""", head)
    if not (named and rest and re.match(r"\s*[^\s{]", rest[0])):
        raise TableError(path, "this ARFF file lacks attributes or rows, or its rows are sparse")
    commas, mark = Dialect("commas", ","), '"' if re.search(r'(?m)(^|,) *"', rest[0]) else "'"
    quoting = {"quotechar": mark, "escapechar": "\\", "skipinitialspace": True}
    rows = commas.rows(rest[0], head.count("\n") + 1, **quoting)
    cells, lines = regular(path, rows, [Row(0, ["?"] * len(named))], commas)
    columns = [Column(n + 1, "".join(a[:3]), cells[n], bool(a[3])) for n, a in enumerate(named)]
    return Table(path, columns, lines, "ARFF", len(columns))


def _read_libsvm(path: Path, text: str) -> Table:
    """Columns are named by their indices, and the label comes last."""
    rows = {}
    for line, words in enumerate(map(str.split, re.sub(r"#.*|qid:\S+", "", text).split("\n")), 1):
        if not all(re.fullmatch(r"\d{1,9}:[^:]+", word) for word in words[1:]):
            raise TableError(path, "after its label, a LIBSVM row has only index:value pairs", line)
        if words:
            rows[line] = dict(word.split(":") for word in words[1:]) | {"label": words[0]}
    names = [*sorted(set().union(*rows.values()) - {"label"}, key=int), "label"]
    _check_size(path, 0, len(rows) * len(names))
    dense = (Row(line, [row.get(name, "0") for name in names]) for line, row in rows.items())
    cells, lines = regular(path, dense, [Row(0, names)])
    columns = [Column(n + 1, name, cells[n]) for n, name in enumerate(names)]
    return Table(path, columns, lines, "LIBSVM", len(columns))
