"""Columns of text, which remember the line that each row came from."""

import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from knnfast.learn._types import Floats, Integers


class TableError(ValueError):
    """Says what is wrong with a file, and at which line and column."""

    def __init__(self, path: Path, problem: str, line: int = 0, column: object = None) -> None:
        place = [str(path), f"line {line}" if line else "", f"column {column}" if column else ""]
        super().__init__(f"{', '.join(filter(None, place))}: {problem}")


@dataclass(frozen=True, eq=False)
class Column:
    number: int  # from 1
    name: str  # empty without a header
    cells: Any  # Arrow strings, without the spaces around them
    is_nominal: bool = False  # whether the file says that it holds categories

    def __str__(self) -> str:
        return f"{self.number} ({self.name})" if self.name else str(self.number)

    @property
    def title(self) -> str:
        return self.name or f"column {self.number}"

    @cached_property
    def plain(self) -> Floats | None:
        """The numbers, if all are spelled as Python would. A cast is slow to fail on many cells."""
        try:
            return [to_numpy(each.cast(pa.float64())) for each in (self.cells[:9], self.cells)][1]
        except pa.ArrowInvalid:
            return None

    @cached_property
    def distinct(self) -> tuple[Any, Integers]:
        """The different cells, and each row's place among them."""
        encoded = self.cells.combine_chunks().dictionary_encode()
        return pa.chunked_array([encoded.dictionary]), np.from_dlpack(encoded.indices).astype(int)


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[Column]
    lines: Integers
    form: str  # such as "separated by commas"
    width: int  # empty columns included
    header_line: int | None = 0  # 0 for names that stand on no line, and None without names
    skipped: list[str] = field(default_factory=list)  # what else the file held

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Integers) -> Self:
        columns = [replace(each, cells=take(each.cells, rows)) for each in self.columns]
        return replace(self, columns=columns, lines=self.lines[rows])

    def error(self, row: int | np.intp, column: Column | None, problem: str) -> TableError:
        return TableError(self.path, problem, self.lines[row], column)


def to_numpy(values: Any) -> NDArray[Any]:
    """View Arrow numbers. Arrow's own conversions spend longer importing pandas than we read."""
    return np.concatenate([np.from_dlpack(chunk) for chunk in values.chunks])


def matches(cells: Any, pattern: str) -> NDArray[np.bool_]:
    return to_numpy(pc.match_substring_regex(cells, pattern).cast(pa.uint8())).view(bool)


def take(cells: Any, rows: Integers) -> Any:
    indices = np.ascontiguousarray(rows, np.int64)
    return cells.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(indices)]))


def quote(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else cell[:40] + "...")


def normal_form(text: str) -> str:
    """An accented letter or a space can be stored in two ways, which must not make two labels."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
