"""Turn columns of text into times, and into numbers with one decimal mark for the whole file."""

import datetime as dt
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnfast.cli._reading import spelling
from knnfast.cli._reading.spelling import NO_NUMBER, OTHER_MARK, UNIT, is_number, number_pattern
from knnfast.cli._reading.table import Column, Table, TableError, matches, quote, to_numpy
from knnfast.learn._tables.features import seconds
from knnfast.learn._types import Floats

LARGEST_SAFE_INTEGER = 2.0**53 - 1


def read_numbers(
    table: Table, columns: list[Column], decimal: str | None, usual: str = "."
) -> tuple[list[Floats], str]:
    """Return each column's numbers, with NaN for holes, and their decimal mark.

    With no ``decimal`` given, 1.234 has a decimal point, unless the cells around it or the
    ``usual`` mark, that of the training file, put this in doubt.
    """
    texts = [each.cells if each.plain is not None else _bare(each.cells) for each in columns]
    if not columns or (decimal := decimal or _evident_mark(table, texts, usual)):
        with suppress(pa.ArrowInvalid):  # plain numbers need no slow matching of patterns
            pairs = zip(columns, texts if decimal == "." else map(_with_point, texts), strict=True)
            return [_convert(table, *pair) for pair in pairs], decimal or usual
    patterns = {mark: f"^{number_pattern(mark)}$|^(?i:nan)$" for mark in decimal or OTHER_MARK}
    fits = {mark: np.array([matches(each, patterns[mark]) for each in texts]) for mark in patterns}
    mark = max(fits, key=lambda mark: (fits[mark].sum(), mark == usual))
    if not fits[mark].all():
        raise _not_a_number(table, columns, ~fits[mark].T, mark)
    for column in columns if all(fit.all() for fit in fits.values()) and not decimal else ():
        if (has_mark := matches(column.cells, r"\d[.,]")).any():
            problem = "could have decimals or thousands; pass --decimal . or --decimal ,"
            raise _bad_cell(table, has_mark.argmax(), column, problem)
    changes = (f"[{OTHER_MARK[mark]}{spelling.GROUPING}]", ""), (",", "."), (spelling.MINUS, "-")
    for old, new in changes:
        texts = [pc.replace_substring_regex(cells, old, new) for cells in texts]
    return [_convert(table, *pair) for pair in zip(columns, texts, strict=True)], mark


def _bare(cells: Any) -> Any:
    """Spell holes as NaN, drop the column's one currency or percent sign, and move minus signs."""
    if not matches(cells, r"[^-+.,\deE]|^[-.]*$|-$").any():
        return cells
    cells = pc.replace_substring_regex(cells, NO_NUMBER, "nan")
    if unit := re.search(UNIT, "".join(cells[:1000].to_pylist())):
        cells = pc.replace_substring_regex(cells, rf"\s?[{unit[0]}] ?", "")
    return pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")


def _evident_mark(table: Table, texts: list[Any], usual: str) -> str | None:
    """The decimal mark, if the format or the first rows prove it, or no row casts doubt on it."""
    tops = {cell for each in texts for cell in each[: 2 + 1000 // len(texts)].to_pylist()}
    for mark, other in OTHER_MARK.items():
        if not all(map(re.compile(number_pattern(other)).fullmatch, filter(is_number, tops))):
            return mark
    # 1.200 may have thousands if it stands beside 950, in a file that could have decimal commas.
    may_have_commas = table.form.startswith("separated") and table.form != "separated by commas"
    uneven = (matches(each, r"\.").any() and matches(each, r"^[^.nN]*$").any() for each in texts)
    has_doubt = table.form.startswith("separated") and usual != "."
    has_doubt = has_doubt or any("," in cell for cell in tops) or (may_have_commas and any(uneven))
    return None if has_doubt else "."


def _with_point(cells: Any) -> Any:
    """Make a decimal comma a point, and spoil any number that had a point already."""
    return pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")


def _convert(table: Table, column: Column, texts: Any) -> Floats:
    known = column.plain if texts is column.cells else None
    numbers: Floats = to_numpy(texts.cast(pa.float64())) if known is None else known
    for row in np.flatnonzero(np.abs(numbers) > LARGEST_SAFE_INTEGER).tolist():
        if np.isinf(numbers[row]):
            raise _bad_cell(table, row, column, "is not a finite number; mend or remove it")
        text = texts[row].as_py()
        if re.fullmatch(r"[-+]?\d+(\.0*)?", text) and Decimal(text) != Decimal(numbers[row]):
            advice = f"subtract an offset, or pass --ignore {column.number} if it is an id"
            raise _bad_cell(table, row, column, f"has more digits than float64 holds; {advice}")
    return numbers


def _bad_cell(table: Table, row: int | np.intp, column: Column, problem: str) -> TableError:
    return table.error(row, column, f"{quote(column.cells[row].as_py())} {problem}")


def _not_a_number(table: Table, columns: list[Column], is_bad: Any, decimal: str) -> TableError:
    row, place = divmod(int(is_bad.argmax()), len(columns))
    problem = "is not a number; mend it, empty it, or see --categorical"
    if is_number(columns[place].cells[row].as_py()):
        problem = f"does not fit the decimal mark {decimal!r}; mend it or pass --decimal"
    elif row == 0 and is_bad[0].all():
        problem = "is not a number; if this line is not data, remove it"
    return _bad_cell(table, row, columns[place], problem)


def read_times(table: Table, column: Column, order: str | None) -> Floats:
    """Seconds since 1970. Only a day past the 12th shows the ``order`` of days and months."""
    cells, places = column.distinct[0].to_pylist(), column.distinct[1]
    pairs = [re.match(r"(\d\d?)[-/.](\d\d?)[-/.]", cell) for cell in cells]
    numbers = ((n, (int(pair[1]), int(pair[2]))) for n, pair in enumerate(pairs) if pair)
    telling = {n: pair for n, pair in numbers if pair[0] != pair[1]}
    shown = ("dmy" if a > 12 else "mdy" for a, b in telling.values() if max(a, b) > 12)
    order, times = order or next(shown, None), np.full(len(cells), np.nan)
    for n in np.flatnonzero(~matches(column.distinct[0], NO_NUMBER)).tolist():
        problem = "is not a date or time; mend it, empty it, or see --categorical"
        if n in telling and (order is None or telling[n][order == "dmy"] > 12):
            problem = "may have its day or its month first; write all alike, and see --date-order"
        elif re.match(spelling.TIME, cells[n]):
            with suppress(ValueError, OverflowError):
                times[n] = seconds(_parse_time(cells[n], order == "dmy" and bool(pairs[n])))
                continue
        raise _bad_cell(table, np.argmax(places == n), column, problem)
    return times[places]


def _parse_time(cell: str, day_first: bool) -> Any:
    with suppress(ValueError):  # a hundred times quicker
        return dt.datetime.fromisoformat(cell)
    from dateutil import parser

    return parser.parse(cell, default=dt.datetime(1970, 1, 1), dayfirst=day_first)
