"""Rows of cells become a table. Arrow splits them, once any that are irregular are rewritten."""

import csv
import io
import re
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from knnfast.cli._reading.dialect import Dialect, Row, find_dialect, split_lines, usual_width
from knnfast.cli._reading.layout import find_layout
from knnfast.cli._reading.table import Column, Table, TableError, matches, normal_form, to_numpy
from knnfast.learn._types import Integers

SAMPLE_LINES, FEWEST_LINES, SAMPLE_CHARACTERS = 200, 20, 30_000
LARGEST_BLOCK = 2**30  # Arrow counts a block's bytes in 32 bits
TOTALS = r"(?i)^(grand )?(totals?|sum|summe|gesamt):?$"
Body = tuple[list[Any], Integers]  # the columns' cells, and each row's line


def read_delimited(path: Path, text: str, options: Namespace) -> Table:
    skip = min(options.skip or 0, len(text))
    sample = _sample(islice(split_lines(text), skip, None))
    dialect = find_dialect(sample, options.sep)
    titles, header, data = _parts(path, list(dialect.rows(sample, skip + 1)), options)
    width, first = usual_width(data), data[0].line
    is_like_r = dialect.separator == "\t" or sample[0] == '"'  # which omits the row names' name
    names = {row.cells[0] for row in data if not re.match(r"-?\d*\.\d", row.cells[0])}
    if header and len(header.cells) == width - 1 and is_like_r and len(names) == len(data):
        header.cells.insert(0, "")
    text = text[sum(map(len, islice(split_lines(text), first - 1))) :].rstrip("\n ")
    body = None
    with suppress(pa.ArrowInvalid):  # a ragged row
        cells = split(dialect.tidy(text), dialect.separator, width)
        if len(cells[0]) == text.count("\n") + 1:
            body = cells, first + np.arange(len(cells[0]))
    body = body or regular(path, dialect.rows(text, first), data, dialect)
    return _table(path, body, titles, header, f"separated by {dialect.name}")


def _sample(lines: Iterable[str]) -> str:
    sample, n_filled = io.StringIO(), 0
    for line in lines:
        n_filled += sample.write(line) and bool(line.strip(",;\t \n"))
        if n_filled >= (SAMPLE_LINES if sample.tell() < SAMPLE_CHARACTERS else FEWEST_LINES):
            break
    return sample.getvalue()


def read_sheet(path: Path, rows: Iterable[Row], form: str, options: Namespace) -> Table:
    rows = (row for row in rows if row.n_filled and row.line > (options.skip or 0))
    titles, header, data = _parts(path, list(islice(rows, SAMPLE_LINES)), options)
    return _table(path, regular(path, chain(data, rows), data), titles, header, form)


def _parts(path: Path, rows: list[Row], options: Namespace) -> tuple[list[Row], Any, list[Row]]:
    if not rows:
        raise TableError(path, "there are no rows" + " after --skip" * bool(options.skip))
    return find_layout(path, rows, options.skip is None, options.header)


def _table(path: Path, body: Body, titles: list[Row], header: Row | None, form: str) -> Table:
    cells, lines = [pc.utf8_trim_whitespace(column) for column in body[0]], body[1]
    is_filled = np.array([to_numpy(pc.binary_length(column)) > 0 for column in cells])
    names, width = [*map(normal_form, header.cells if header else [])], len(cells)
    if header and (any(names[width:]) or is_filled[len(names) :].any()):
        problem = f"this header has {len(names)} cells, but the rows below it have {width}"
        advice = f"mend it, pass --sep, or pass --skip {header.line} if it is a title"
        raise TableError(path, f"{problem}; {advice}", header.line, min(len(names), width) + 1)
    named = zip(range(1, width + 1), names + [""] * width, cells, strict=False)
    columns = [Column(*each) for each in named if each[1] or is_filled[each[0] - 1].any()]
    skipped = [f"title skipped up to line {row.line}" for row in titles[-1:]]
    rows = np.flatnonzero(is_filled.any(axis=0))
    opener = cells[is_filled[:, rows[-1]].argmax()]
    is_totals = len(rows) > 1 and re.match(TOTALS, opener[rows[-1]].as_py())
    if is_totals and matches(opener, TOTALS).sum() == 1:
        skipped, rows = [*skipped, f"totals skipped on line {lines[rows[-1]]}"], rows[:-1]
    table = Table(path, columns, lines, form, width, header.line if header else None, skipped)
    return table if len(rows) == len(table) else table.take(rows)


def split(text: str, separator: str, width: int) -> list[Any]:
    names, content = [str(place) for place in range(width)], text.encode() + b"\n"
    size = min(len(content), LARGEST_BLOCK)
    reading = pa.csv.ReadOptions(use_threads=False, block_size=size, column_names=names)
    parsing = pa.csv.ParseOptions(delimiter=separator, newlines_in_values=True)
    types = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    return list(pa.csv.read_csv(pa.py_buffer(content), reading, parsing, types).columns)


def regular(path: Path, rows: Iterable[Row], sample: list[Row], by: Dialect | None = None) -> Body:
    """Take rows that differ from the ``sample`` only by empty cells at their end."""
    width, lines = usual_width(sample), list[int]()
    needed = max((n + 1 for n in range(width) if any(row.cell(n) for row in sample)), default=0)
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    for line, cells in rows:
        for place, cell in enumerate(cells if by and "\n" in "".join(cells) else ()):
            if by and any(n.count(by.separator) >= width - 1 for n in cell.split("\n")[1:]):
                problem = "a quote opens here and runs over the next rows; close it"
                raise TableError(path, problem, line, place + 1)
        if by and (len(cells) < needed or any(cells[width:])):
            advice = "quote a cell that holds the separator, or pass --sep"
            if len(cells) < width:
                advice = "complete or remove it" + f", or pass --skip {line}" * (not lines)
            problem = f"split at {by.name}, rows have {width} cells but this one has {len(cells)}"
            raise TableError(path, f"{problem}; {advice}", line, min(len(cells), width) + 1)
        writer.writerow((cells + [""] * width)[:width])
        lines.append(line)
    return split(text.getvalue().rstrip(), ",", width), np.array(lines)
