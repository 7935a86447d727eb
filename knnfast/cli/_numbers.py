"""Turn columns of text into numbers, with one decimal mark for the whole file."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnfast.cli._errors import TableError, quote
from knnfast.cli._spelling import GROUPING, MINUS, OTHER_MARK, is_number, number_pattern
from knnfast.cli._table import Column, Table, to_flags, to_numpy
from knnfast.learn._types import Floats

SAMPLE_CELLS = 1000
LARGEST_SAFE_INTEGER = 2.0**53 - 1
INTEGER = r"^[-+]?[0-9]+(?:\.0*)?$"


def read_numbers(
    table: Table, columns: list[Column], decimal: str | None, usual: str = "."
) -> tuple[Floats, str]:
    """Return the (rows, columns) numbers and their decimal mark.

    With no ``decimal`` given, 1.234 has a decimal point, unless the cells around it or the
    ``usual`` mark, that of the training file, put this in doubt.
    """
    if mark := decimal or _evident_mark(table, columns, usual):
        with suppress(pa.ArrowInvalid):  # plain numbers need no slow matching of patterns
            return _convert(table, columns, [_with_point(c.cells, mark) for c in columns]), mark
    marks = [decimal] if decimal else list(OTHER_MARK)
    fits = {mark: _match(columns, f"^{number_pattern(mark)}$") for mark in marks}
    mark = max(marks, key=lambda mark: (fits[mark].sum(), mark == usual))
    if not fits[mark].all():
        raise _not_a_number(table, columns, ~fits[mark], mark)
    if all(fit.all() for fit in fits.values()) and not decimal:
        _refuse_ambiguous(table, columns)
    return _convert(table, columns, [_respell(column.cells, mark) for column in columns]), mark


def _evident_mark(table: Table, columns: list[Column], usual: str) -> str | None:
    """The decimal mark, if the first rows prove it or no row casts doubt on it."""
    tops = [column.cells[: 2 + SAMPLE_CELLS // len(columns)].to_pylist() for column in columns]
    cells = set().union(*tops)
    for mark, other in OTHER_MARK.items():
        if not all(map(re.compile(number_pattern(other)).fullmatch, cells)):
            return mark
    # 1.200 may have thousands if it stands beside 950, in a file that could have decimal commas.
    may_have_commas = table.layout.dialect.separator != ","
    has_doubt = usual != "." or (may_have_commas and any(map(_has_some_points, columns)))
    return None if has_doubt else "."


def _has_some_points(column: Column) -> bool:
    has_point = to_flags(pc.match_substring(column.cells, "."))
    return bool(has_point.any() and not has_point.all())


def _with_point(cells: Any, decimal: str) -> Any:
    """Make a decimal comma a point, and spoil any number that had a point already."""
    if decimal == ".":
        return cells
    return pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")


def _match(columns: list[Column], pattern: str) -> Any:
    return np.column_stack([to_flags(pc.match_substring_regex(c.cells, pattern)) for c in columns])


def _first(flags: Any, columns: list[Column]) -> tuple[int, Column, str]:
    row, place = divmod(int(flags.argmax()), len(columns))
    return row, columns[place], columns[place].cells[row].as_py()


def _respell(cells: Any, decimal: str) -> Any:
    cells = pc.replace_substring_regex(cells, f"[{OTHER_MARK[decimal]}{GROUPING}]", "")
    return pc.replace_substring(pc.replace_substring(cells, decimal, "."), MINUS, "-")


def _convert(table: Table, columns: list[Column], cells: list[Any]) -> Floats:
    numbers = np.column_stack([to_numpy(column.cast(pa.float64())) for column in cells])
    if not (is_finite := np.isfinite(numbers)).all():
        row, column, cell = _first(~is_finite, columns)
        raise table.error(row, column, f"{quote(cell)} is not a finite number; mend or remove it")
    if max(numbers.max(initial=0), -numbers.min(initial=0)) > LARGEST_SAFE_INTEGER:
        for column, texts, values in zip(columns, cells, numbers.T, strict=True):
            _refuse_rounded_integers(table, column, texts, values)
    return numbers


def _refuse_rounded_integers(table: Table, column: Column, texts: Any, values: Floats) -> None:
    is_integer = to_flags(pc.match_substring_regex(texts, INTEGER))
    for row in np.flatnonzero(is_integer & (np.abs(values) > LARGEST_SAFE_INTEGER)).tolist():
        if Decimal(texts[row].as_py()) != Decimal(values[row]):
            problem = f"{quote(column.cells[row].as_py())} has more digits than float64 holds"
            advice = (
                f"subtract an offset, round it, or pass --ignore {column.number} if it is an id"
            )
            raise table.error(row, column, f"{problem}; {advice}")


def _refuse_ambiguous(table: Table, columns: list[Column]) -> None:
    if (has_mark := _match(columns, "[.,]")).any():
        row, column, cell = _first(has_mark, columns)
        problem = f"{quote(cell)} could have decimals or thousands"
        raise table.error(row, column, f"{problem}; pass --decimal . or --decimal ,")


def _not_a_number(table: Table, columns: list[Column], is_bad: Any, decimal: str) -> TableError:
    row, column, cell = _first(is_bad, columns)
    if is_number(cell):
        problem = f"{quote(cell)} does not fit the decimal mark {decimal!r}"
        return table.error(row, column, f"{problem}; mend it or pass --decimal")
    advice = "mend it or remove the row"
    if is_bad[:, columns.index(column)].mean() > 0.5:
        advice = f"pass --ignore {column.number} to drop the column, or name it with --label"
    elif row == 0 and is_bad[0].all() and cell:
        advice = f"if this line is not data, remove it, or pass --skip {table.lines[0]} --no-header"
    problem = f"{quote(cell)} is not a number" if cell else "the cell is empty"
    return table.error(row, column, f"{problem}; {advice}")
