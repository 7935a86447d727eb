"""Read a file into columns of text, and remember the line that each row came from."""

import gzip
import re
import unicodedata
import zlib
from argparse import Namespace
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from knnfast.cli._dialect import Dialect, split_lines
from knnfast.cli._errors import TableError
from knnfast.cli._layout import Layout, find_layout
from knnfast.learn._types import Integers

LARGEST_BLOCK = 2**30  # Arrow counts a block's bytes in 32 bits


@dataclass(frozen=True, eq=False)
class Column:
    number: int  # from 1
    name: str  # empty without a header
    cells: Any  # Arrow strings, without the spaces around them

    def __str__(self) -> str:
        return f"{self.number} ({self.name})" if self.name else str(self.number)

    @property
    def title(self) -> str:
        return self.name or f"column {self.number}"


@dataclass(frozen=True)
class Table:
    path: Path
    layout: Layout
    columns: list[Column]
    lines: Integers

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def by_name(self) -> dict[str, list[Column]]:
        """The columns for each `loose_form` of a name."""
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(loose_form(column.name), []).append(column)
        return found

    def error(self, row: int | np.intp, column: Column | None, problem: str) -> TableError:
        return TableError(self.path, problem, self.lines[row], column)


def to_numpy(values: Any) -> Any:
    """View Arrow numbers. Arrow's own conversions spend longer importing pandas than we read."""
    return np.concatenate([np.from_dlpack(chunk) for chunk in values.chunks])


def to_flags(values: Any) -> Any:
    return to_numpy(values.cast(pa.uint8())).view(bool)


def take(cells: Any, rows: Integers) -> Any:
    indices = np.ascontiguousarray(rows, np.int64)
    return cells.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(indices)]))


def normal_form(text: str) -> str:
    """An accented letter or a space can be stored in two ways, which must not make two labels."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def loose_form(text: str) -> str:
    return " ".join(normal_form(text).casefold().split())


def read_table(path: Path, options: Namespace) -> Table:
    text = _read_text(path, options.encoding)
    layout = find_layout(path, text, options.sep, options.skip, options.header)
    start = sum(map(len, islice(split_lines(text), layout.first_line - 1)))
    cells, lines = _parse(path, layout.dialect.tidy(text[start:]), layout)
    cells = [pc.utf8_trim_whitespace(column) for column in cells]

    is_filled = np.array([to_numpy(pc.binary_length(column)) > 0 for column in cells])
    if not (has_cells := is_filled.any(axis=0)).all():
        rows = np.flatnonzero(has_cells)
        cells, lines = [take(column, rows) for column in cells], lines[rows]
    names = [normal_form(layout.header.cell(n)) if layout.header else "" for n in range(len(cells))]
    columns = [
        Column(place + 1, name, cells[place])
        for place, name in enumerate(names)
        if name or is_filled[place].any()
    ]
    return Table(path, layout, columns, lines)


def _read_text(path: Path, encoding: str) -> str:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            text: str = file.read()
        return text.removeprefix("\N{BYTE ORDER MARK}")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TableError(path, f"this is damaged, or is not gzip ({error})") from None
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding") from None
    except UnicodeDecodeError as error:
        raise TableError(
            path,
            f"this is not {encoding} text; pass --encoding (such as cp1252, gbk or utf-16), "
            "or save the table as UTF-8 CSV",
            error.object.count(b"\n", 0, error.start) + 1,
        ) from None


def _parse(path: Path, body: str, layout: Layout) -> tuple[list[Any], Integers]:
    """Split the rows into cells. Return the columns, and each row's line."""
    separator = layout.dialect.separator
    table, misfits = _split(body, separator, layout.width)
    numbers = np.delete(np.arange(len(table) + len(misfits)), list(misfits))
    heights = np.ones(len(table) + len(misfits), np.intp)
    if '"' in body:
        for column in table.columns:
            heights[numbers] += to_numpy(pc.count_substring(column, "\n"))
        heights[list(misfits)] += np.array([each.count("\n") for each in misfits.values()], np.intp)
    lines = layout.first_line + heights.cumsum() - heights
    if heights.max() > 1:
        _check_quotes(path, table, lines[numbers], layout)

    if misfits:
        needed = _last_used_column(table)
        mended = [_mend(path, text, lines[n], needed, layout) for n, text in misfits.items()]
        table = pa.concat_tables([table, _split("".join(mended), separator, layout.width)[0]])
        table = take(table, np.argsort(np.concatenate([numbers, list(misfits)])))
    return table.columns, lines


def _split(body: str, separator: str, width: int) -> tuple[Any, dict[int, str]]:
    """Return the rows of ``width`` cells, and by place the text of all others."""
    misfits = {}

    def set_aside(row: Any) -> str:
        misfits[row.number - 1] = row.text
        return "skip"

    names, content = [str(place) for place in range(width)], body.encode()
    table = csv.read_csv(
        pa.py_buffer(content),
        # Threads would lose the numbers of the rows that are set aside.
        csv.ReadOptions(
            column_names=names, use_threads=False, block_size=min(len(content) + 1, LARGEST_BLOCK)
        ),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, misfits


def _last_used_column(table: Any) -> int:
    is_used = [pc.any(pc.match_substring_regex(cells, r"\S")).as_py() for cells in table.columns]
    return max((place + 1 for place, used in enumerate(is_used) if used), default=0)


def _mend(path: Path, text: str, line: int, needed: int, layout: Layout) -> str:
    """Rewrite a row that is blank, or differs only by empty cells at its end; refuse any other."""
    separator, width = layout.dialect.separator, layout.width
    if text.isspace():
        return separator * (width - 1) + "\n"
    if "\n" in text and text.count('"') % 2:
        raise _open_quote(path, line, text.partition('"')[0].count(separator) + 1)
    cells = next((row.cells for row in Dialect("", separator).rows(text)), [""] * width)
    if len(cells) < needed or any(cells[width:]):
        advice = "quote a cell that holds the separator, or pass --sep"
        if len(cells) < width:
            is_first = line == layout.first_line and not layout.header
            advice = f"pass --skip {line} if it is a title" if is_first else "complete or remove it"
        raise TableError(
            path,
            f"split at {layout.dialect.name}, the rows have {width} cells but this one has "
            f"{len(cells)}; {advice}",
            line,
            min(len(cells), width) + 1,
        )
    quoted = ['"' + cell.replace('"', '""') + '"' for cell in (cells + [""] * width)[:width]]
    return separator.join(quoted) + "\n"


def _check_quotes(path: Path, table: Any, lines: Integers, layout: Layout) -> None:
    """A quote that is left open swallows the rows below it into one cell."""
    separator = re.escape(layout.dialect.separator)
    whole_row = rf"\n(?:[^\n{separator}]*{separator}){{{min(layout.width - 1, 1000)}}}"
    for place, cells in enumerate(table.columns):
        has_row = to_flags(pc.match_substring_regex(cells, whole_row))
        if has_row.any():
            raise _open_quote(path, lines[has_row.argmax()], place + 1)


def _open_quote(path: Path, line: int, column: int) -> TableError:
    return TableError(
        path, "a quote opens here and runs over the next rows; close it", line, column
    )
