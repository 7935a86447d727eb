"""Where in a text the table starts: its header, and the lines above it.

General CSV sniffers take a ragged or mistyped first row for a title or a header, and so drop it.
Features are numbers, which is a safer guide: a row that holds them is data.
"""

import csv
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from knnfast.cli._dialect import Dialect, Row, find_dialect, split_lines, usual_width
from knnfast.cli._errors import TableError, quote
from knnfast.cli._spelling import is_missing, is_number, rough_value

SAMPLE_LINES, FEWEST_SAMPLE_LINES, SAMPLE_CHARACTERS = 200, 20, 30_000
FEWEST_ROWS_TO_JUDGE = 8  # in fewer, a class that occurs once is nothing odd


class Layout(NamedTuple):
    dialect: Dialect
    titles: list[int]  # the lines above the table that are not blank
    header: Row | None
    first_line: int  # of the data
    width: int


def find_layout(
    path: Path, text: str, separator: str | None, skip: int | None, has_header: bool | None
) -> Layout:
    """Work out from the first lines whatever the options leave open."""
    skipped = min(skip or 0, len(text))
    sample = _sample(text, skipped)
    csv.field_size_limit(max(len(sample), csv.field_size_limit()))  # a quote may be left open
    dialect = find_dialect(sample, separator)
    rows = dialect.rows(sample, skipped + 1)
    if not rows:
        raise TableError(path, "there are no rows" + (f" after --skip {skip}" if skip else ""))
    width = usual_width(rows)
    numeric = _numeric_columns(rows, width)
    top = 0 if skip is not None else _find_top(rows, width, numeric)
    titles, rows = [row.line for row in rows[:top]], rows[top:]
    if has_header is None:
        has_header = _is_header(path, rows, numeric)
    if not has_header:
        return Layout(dialect, titles, None, rows[0].line, width)
    if len(rows) == 1:
        raise TableError(path, "there is a header, but there are no rows below it", rows[0].line)
    width = usual_width(rows[1:])
    _check_header(path, rows[0], rows[1:], width)
    return Layout(dialect, titles, rows[0], rows[1].line, width)


def _sample(text: str, skip: int) -> str:
    lines: list[str] = []
    n_filled = size = 0
    for line in islice(split_lines(text), skip, None):
        lines.append(line)
        n_filled, size = n_filled + (not line.isspace()), size + len(line)
        if n_filled >= (SAMPLE_LINES if size < SAMPLE_CHARACTERS else FEWEST_SAMPLE_LINES):
            break
    return "".join(lines)


def _lower_half(rows: list[Row]) -> list[Row]:
    """Rows that can be trusted to be data, whatever stands above the table."""
    return rows[len(rows) // 2 :]


def _numeric_columns(rows: list[Row], width: int) -> list[int]:
    data = _lower_half(rows)
    return [n for n in range(width) if 2 * sum(is_number(row.cell(n)) for row in data) >= len(data)]


def _has_features(row: Row, numeric: list[int]) -> bool:
    return any(is_number(row.cell(column)) for column in numeric)


def _find_top(rows: list[Row], width: int, numeric: list[int]) -> int:
    """The place of the header, or else of the first data row."""
    fullest = max(row.n_filled for row in _lower_half(rows))

    def is_broad(row: Row) -> bool:
        return 2 * row.n_filled > fullest

    first = next(
        (
            place
            for place, row in enumerate(rows)
            if is_broad(row) and len(row.cells) >= width and _has_features(row, numeric)
        ),
        0,
    )

    def likeness_to_header(place: int) -> tuple[int, bool]:
        follows_gap = place > 0 and rows[place].line > rows[place - 1].line + 1
        return -abs(rows[place].n_filled - fullest), follows_gap

    headers = [
        place
        for place, row in enumerate(rows[:first])
        if is_broad(row) and len(row.cells) >= fullest - 1 and not _has_features(row, numeric)
    ]
    top = max(headers, key=likeness_to_header, default=first)
    # A row with numbers or a label is no title. Export details ("Rows, 150") may top a header.
    known = {pair for row in _lower_half(rows) for pair in enumerate(row.cells) if pair[1]}
    for place, row in enumerate(rows[:top]):
        is_like_data = _has_features(row, numeric) or not known.isdisjoint(enumerate(row.cells))
        if len(row.cells) > 1 and (is_number(row.cells[0]) or (is_like_data and not headers)):
            return place
    return top


def _is_header(path: Path, rows: list[Row], numeric: list[int]) -> bool:
    top, below = rows[0], rows[1:]
    if not numeric:
        return True
    words = {column: cell for column, cell in enumerate(top.cells) if cell and not is_number(cell)}
    recurring = {n for n, cell in words.items() if any(row.cell(n) == cell for row in below)}
    if not _has_features(top, numeric):
        names = {top.cell(column) for column in numeric}
        if recurring:  # a class, as in: ?, n/a, cat
            is_like_data = len(names) == 1 or any(is_missing(name) for name in names if name)
        else:
            is_like_data = all(map(is_missing, names))
        if not is_like_data:
            return True
    elif len(below) < FEWEST_ROWS_TO_JUDGE or not _may_be_numbered_header(rows, numeric, recurring):
        return False
    raise TableError(
        path,
        f"{quote(', '.join(top.cells))} could be column names or data; "
        "pass --header or --no-header",
        top.line,
        min(words.keys() & numeric, default=0) + 1,
    )


def _may_be_numbered_header(rows: list[Row], numeric: list[int], recurring: set[int]) -> bool:
    """Whether a top row with numbers may be names, such as 0, 1, 2 or 400, 410, kind."""
    top = rows[0].cells
    if recurring or len(top) != usual_width(rows):
        return False
    if len(top) > 2 and top == [str(place) for place in range(len(top))]:
        return True
    if any(rows[0].cell(n) and not is_number(rows[0].cell(n)) for n in numeric):
        return True
    values = [rough_value(cell) for cell in top if is_number(cell)]
    return 1 < len(values) < rows[0].n_filled and all(a < b for a, b in pairwise(values))


def _check_header(path: Path, header: Row, rows: list[Row], width: int) -> None:
    """A header that names more columns, or fewer, than the rows have may be shifted."""
    n_names = len(header.cells)
    unnamed = any(any(row.cells[n_names:]) for row in rows if len(row.cells) == width)
    if unnamed or any(header.cells[width:]):
        raise TableError(
            path,
            f"this header has {n_names} cells, but line {rows[0].line} and those below have "
            f"{width}; mend it, pass --sep, or pass --skip {header.line} if it is a title",
            header.line,
            min(n_names, width) + 1,
        )
