"""Where among some rows the table starts: its header, and the titles above it.

General CSV sniffers take a ragged or mistyped first row for a title or a header, and so drop it.
Numbers and times are a safer guide: a row that holds them is data.
"""

import re
from itertools import pairwise
from pathlib import Path

from knnfast.cli._reading.dialect import Row, usual_width
from knnfast.cli._reading.spelling import AMOUNT, NO_NUMBER, TIME, is_number, rough_value
from knnfast.cli._reading.table import TableError, quote

FEWEST_ROWS_TO_JUDGE = 8  # in fewer, a class that occurs once is nothing odd
_is_value, _is_missing = re.compile(f"{AMOUNT}|{TIME}").match, re.compile(NO_NUMBER).match


def find_layout(
    path: Path, rows: list[Row], may_have_titles: bool, has_header: bool | None
) -> tuple[list[Row], Row | None, list[Row]]:
    """Part the first rows of a file into titles, a header and data."""
    width, numeric = usual_width(rows), []
    for n in range(width):  # the lower half can be trusted to be data
        cells = [row.cell(n) for row in rows[len(rows) // 2 :] if not _is_missing(row.cell(n))]
        numeric += [n] * (2 * sum(map(bool, map(_is_value, cells))) >= len(cells) > 0)
    top = _find_top(rows, width, numeric) if may_have_titles else 0
    if not (_is_header(path, rows[top:], numeric) if has_header is None else has_header):
        return rows[:top], None, rows[top:]
    if top + 1 == len(rows):
        raise TableError(path, "there is a header, but there are no rows below it", rows[top].line)
    return rows[:top], rows[top], rows[top + 1 :]


def _has_features(row: Row, numeric: list[int]) -> bool:
    return any(_is_value(row.cell(column)) for column in numeric)


def _find_top(rows: list[Row], width: int, numeric: list[int]) -> int:
    """The place of the header, or else of the first data row."""
    data = rows[len(rows) // 2 :]
    fullest = max(row.n_filled for row in data)
    broad = [n for n, row in enumerate(rows) if 2 * row.n_filled > fullest]
    full = (n for n in broad if len(rows[n].cells) >= width)
    first = next((n for n in full if not numeric or _has_features(rows[n], numeric)), 0)

    def likeness_to_header(place: int) -> tuple[int, bool]:
        follows_gap = place > 0 and rows[place].line > rows[place - 1].line + 1
        return -abs(rows[place].n_filled - fullest), follows_gap

    headers = [n for n in broad if n < first and len(rows[n].cells) >= fullest - 1]
    headers = [n for n in headers if not _has_features(rows[n], numeric)]
    top = max(headers, key=likeness_to_header, default=first)
    # A row with numbers or a label is no title. Export details ("Rows, 150") may top a header.
    known = {pair for row in data for pair in enumerate(row.cells) if pair[1]}
    for place, row in enumerate(rows[:top]):
        is_like_data = _has_features(row, numeric) or not known.isdisjoint(enumerate(row.cells))
        if len(row.cells) > 1 and (is_number(row.cells[0]) or (is_like_data and not headers)):
            return place
    return top


def _is_header(path: Path, rows: list[Row], numeric: list[int]) -> bool:
    top, below = rows[0], rows[1:]
    words = {column: cell for column, cell in enumerate(top.cells) if cell and not _is_value(cell)}
    recurring = {n for n, cell in words.items() if any(row.cell(n) == cell for row in below)}
    if not numeric:
        return 2 * len(recurring) < len(words) and (len(words) > 2 or not recurring)
    if not _has_features(top, numeric):
        names = {top.cell(column) for column in numeric}
        is_class = recurring and (len(names) == 1 or any(map(_is_missing, names - {""})))
        if not (is_class or all(map(_is_missing, names))):  # as in: ?, n/a, cat
            return True
    elif len(below) < FEWEST_ROWS_TO_JUDGE or recurring or not _may_be_names(rows, numeric):
        return False
    problem = f"{quote(', '.join(top.cells))} could be column names or data"
    column = min(words.keys() & numeric, default=0) + 1
    raise TableError(path, f"{problem}; pass --header or --no-header", top.line, column)


def _may_be_names(rows: list[Row], numeric: list[int]) -> bool:
    """Whether a top row with numbers may be a header, such as 0, 1, 2 or 400, 410, kind."""
    top = rows[0].cells
    values = [rough_value(cell) for cell in top if is_number(cell)]
    ascend = len(values) > 1 and all(a < b for a, b in pairwise(values))
    return len(top) == usual_width(rows) and (
        (len(top) > 2 and top == [str(place) for place in range(len(top))])
        or any(not _is_value(top[n]) and not _is_missing(top[n]) for n in numeric)
        or (ascend and len(values) < rows[0].n_filled)
    )
