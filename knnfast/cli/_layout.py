"""Where in a text the table is: its separator, its header, and the lines above it.

General CSV sniffers take a ragged first row for a title and drop it. A table of features is mostly
numbers, and that is the better guide: the separator is the one that uncovers the most of them.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from knnfast.cli._errors import TableError, quote
from knnfast.cli._spelling import is_number

SAMPLE_LINES, FEWEST_SAMPLE_LINES, SAMPLE_CHARACTERS = 200, 20, 30_000
FEWEST_ROWS_TO_JUDGE = 8  # in fewer, a class that occurs once is nothing odd
_WORDS_AFTER_NUMBERS = re.compile(r"(?m)((?:^|\t)[-+]?[\d.,]+(?:[eE][-+]?\d+)?\t)([^\W\d].*\t.*)")


class Dialect(NamedTuple):
    """A way to separate cells. A ``gap`` of spaces is rewritten as a tab before parsing."""

    name: str
    separator: str = "\t"
    gap: str | None = None
    joins_last_words: bool = False

    def tidy(self, text: str) -> str:
        """Remove the padding that a CSV parser would misread. Lines keep their numbers."""
        if self.gap is None:
            if '"' not in text:
                return text
            padding = f'(?m)(^|{re.escape(self.separator)}) +(?="[^"])'
            return re.sub(padding, r"\1", text) if ' "' in text else text
        pieces = text.split('"')
        pieces[::2] = map(partial(re.compile(self.gap).sub, "\t"), pieces[::2])
        text = "\n".join(line.strip("\t ") for line in '"'.join(pieces).split("\n"))
        if self.joins_last_words:
            text = _WORDS_AFTER_NUMBERS.sub(lambda m: m[1] + m[2].replace("\t", " "), text)
        return text


SPACES = [
    Dialect("runs of spaces", gap=r"[ \t]{2,}"),
    Dialect("spaces", gap=r"[ \t]+"),
    Dialect("spaces", gap=r"[ \t]+", joins_last_words=True),  # for a label such as: big dog
]
# On a tie the earlier wins, so commas come after the separators used beside decimal commas.
DIALECTS = [
    Dialect("tabs"),
    Dialect("semicolons", ";"),
    Dialect("bars", "|"),
    Dialect("commas", ","),
    *SPACES,
]


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.cells))

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Layout(NamedTuple):
    dialect: Dialect
    titles: list[int]  # the lines above the table that are not blank
    header: Row | None
    first_line: int  # of the data
    width: int


def split_lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def parse_rows(text: str, separator: str, first_line: int = 1) -> Iterator[Row]:
    """The rows of a few lines that are not blank."""
    reader = csv.reader(split_lines(text), delimiter=separator)
    line = first_line
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield Row(line, stripped)
        line = first_line + reader.line_num


def find_layout(
    path: Path, text: str, separator: str | None, skip: int | None, has_header: bool | None
) -> Layout:
    """Work out from the first lines whatever the options leave open."""
    skipped = min(skip or 0, len(text))
    dialect, rows = _choose_dialect(_sample(text, skipped), separator, skipped + 1)
    if not rows:
        raise TableError(path, "there are no rows" + (f" after --skip {skip}" if skip else ""))
    width = _usual_width(rows)
    numeric = _numeric_columns(rows, width)
    top = 0 if skip is not None else _find_top(rows, width, numeric)
    titles, rows = [row.line for row in rows[:top]], rows[top:]
    if has_header is None:
        has_header = _is_header(path, rows, numeric)
    if not has_header:
        return Layout(dialect, titles, None, rows[0].line, width)
    if len(rows) == 1:
        raise TableError(path, "there is a header, but there are no rows below it", rows[0].line)
    width = _usual_width(rows[1:])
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


def _choose_dialect(sample: str, separator: str | None, line: int) -> tuple[Dialect, list[Row]]:
    def read(dialect: Dialect) -> list[Row]:
        try:
            return list(parse_rows(dialect.tidy(sample), dialect.separator, line))
        except csv.Error:  # a wide row, read as one enormous cell
            return []

    def merit(reading: tuple[Dialect, list[Row]]) -> tuple[int, int]:
        rows = reading[1]
        width = _usual_width(rows) if rows else 0
        regular = [row for row in rows if len(row.cells) == width]
        numbers = sum(is_number(cell) for row in regular for cell in row.cells)
        # "1 234" and "1,5" are numbers as they stand, so two cells must not count for less.
        return numbers, len(regular) if width > 1 else 0

    dialects = DIALECTS
    if separator is not None:
        named = [each for each in DIALECTS if each.separator == separator and not each.gap]
        dialects = SPACES if separator == " " else named or [Dialect(repr(separator), separator)]
    return max(((dialect, read(dialect)) for dialect in dialects), key=merit)


def _usual_width(rows: list[Row]) -> int:
    """The commonest number of cells among the rows with numbers; the largest, on a tie."""
    with_numbers = [row for row in rows if any(map(is_number, row.cells))]
    counts = Counter(len(row.cells) for row in with_numbers or rows)
    return max(counts, key=lambda width: (counts[width], width))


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
    # A row of numbers is never a title. Export details ("Rows, 150") may stand above a header.
    for place, row in enumerate(rows[:top]):
        has_numbers = is_number(row.cells[0]) or (not headers and _has_features(row, numeric))
        if has_numbers and len(row.cells) > 1:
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
        if len(numeric) == 1 or len(names) > 1 or not recurring:  # unlike: n/a, n/a, cat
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
    if recurring:
        return False
    steps = [int(cell) for cell in top if cell.isdecimal()]
    if steps == list(range(len(top))) and len(top) > 2:
        return True
    has_word = any(cell and not is_number(cell) for cell in top)
    is_rising = len(steps) == sum(map(is_number, top)) and all(a < b for a, b in pairwise(steps))
    names_numbers = any(rows[0].cell(n) and not is_number(rows[0].cell(n)) for n in numeric)
    return names_numbers or (has_word and is_rising and len(steps) > 1)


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
