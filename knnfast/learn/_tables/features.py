"""One form for the columns of pandas, polars and Arrow frames, none of which is imported."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import as_array, as_matrix, as_points, refuse_first
from knnfast._base.names import Names, column_names, matched
from knnfast.learn._types import Floats, Integers

Kind = Literal["number", "time", "category"]

NO_CATEGORY = ""  # the name of the category of missing values
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
FEWEST_NUMBERS_TO_DOUBT = 10
# The names of dtypes, in any of the libraries.
NUMBER_TYPE = re.compile(r"(?i)(sparse\[)?(u?int\d|float|halffloat|double|complex|bool)")
CATEGORY_TYPE = re.compile(r"(?i)categor|dictionary|enum")


class Feature(NamedTuple):
    kind: Kind
    categories: Sequence[str] = ()  # sorted


@dataclass(frozen=True)
class Features:
    """Rows of numbers, of times in seconds, and of places in each column's categories."""

    values: Floats  # NaN for a missing number or time
    columns: Sequence[Feature]
    names: Names | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Integers, axis: Literal[0] = 0) -> Self:
        return replace(self, values=self.values.take(rows, axis))

    def title(self, place: int) -> str:
        return f"column {self.names[place]!r}" if self.names else f"column {place}"


def as_features(data: Any, with_holes: bool) -> Features | None:
    """The features of a table that needs preparing, or None if it can be searched as it is."""
    if isinstance(data, Features):
        return data
    names = column_names(data)
    if names is not None and len(data.shape) == 2 and not _is_plain(data):
        return joined(map(_read, _columns_of(data), names), names)
    if not with_holes or hasattr(data, "tocsr"):
        return None
    if names is not None and len(data.shape) == 2 and names:
        return joined(
            ((_numbers(np.asarray(each), "data"), Feature("number")) for each in _columns_of(data)),
            names,
        )
    values = _numbers(as_matrix(data, "data"), "data")
    return Features(values, [Feature("number")] * values.shape[1])


def as_queries_for(data: Features, queries: Any) -> tuple[Features, bool]:
    """Queries in the columns and codes of ``data``, and whether they were one 1-D point.

    A category that ``data`` lacks gets the code after its last.
    """
    is_one_point = False
    if not isinstance(queries, Features):
        queries = matched(queries, data.names)
        if column_names(queries) is None or len(queries.shape) == 1:
            is_numeric = all(each.kind == "number" for each in data.columns)
            queries = as_array(queries, "queries") if is_numeric else _as_cells(queries)
            is_one_point, queries = queries.ndim == 1, np.atleast_2d(queries)
        if queries.shape[1:] != (len(data.columns),):
            raise ValueError(
                f"queries has shape {queries.shape}, but the data has {len(data.columns)} columns"
            )
        names = data.names or map(str, range(len(data.columns)))
        kinds = (each.kind for each in data.columns)
        queries = joined(map(_read, _columns_of(queries), names, kinds), data.names)
    if queries.columns is data.columns:
        return queries, is_one_point
    values = queries.values.copy()
    for column, known, given in zip(values.T, data.columns, queries.columns, strict=True):
        if known.kind == "category":
            column[:] = _places(given.categories, known.categories)[column.astype(np.intp)]
    return replace(data, values=values), is_one_point


def coded(names: Sequence[str], places: Integers) -> tuple[Floats, Feature]:
    """A column of categories, from each row's place in a list of names, which may repeat."""
    categories = sorted(set(names))
    return _places(names, categories)[places], Feature("category", categories)


def seconds(value: Any) -> float:
    """A date or time as seconds since 1970, taken as UTC if it has no zone."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(_seconds(np.asarray(value)))
    if isinstance(value, dt.time):
        value = dt.datetime.combine(EPOCH, value)
    elif type(value) is dt.date:
        value = dt.datetime.combine(value, dt.time())
    if isinstance(value, dt.datetime):
        value = value.replace(tzinfo=value.tzinfo or dt.UTC) - EPOCH
    return float(value.total_seconds())


def _seconds(times: NDArray[Any]) -> Floats:
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "s")
    return np.asarray(times / np.timedelta64(1, "s"), np.float64)


def _places(names: Iterable[str], categories: Sequence[str]) -> Floats:
    place_of = {name: place for place, name in enumerate(categories)}
    return np.array([place_of.get(name, len(categories)) for name in names], np.float64)


def joined(read: Iterable[tuple[Floats, Feature]], names: Names | None) -> Features:
    values, columns = zip(*read, strict=True)
    return Features(np.column_stack(values), columns, names)


def _as_cells(rows: Any) -> NDArray[Any]:
    return rows if isinstance(rows, np.ndarray) else np.array(rows, object)


def _columns_of(table: Any) -> list[Any]:
    if hasattr(type(table), "column_names"):
        return list(table.columns)
    if hasattr(type(table), "iloc"):
        return [column for _, column in table.items()]
    return [table[:, place] for place in range(table.shape[1])]


def _is_plain(frame: Any) -> bool:
    """Whether a frame holds only numbers, and booleans that none are missing from."""
    dtypes = frame.schema.types if hasattr(type(frame), "column_names") else frame.dtypes
    names = {str(dtype) for dtype in set(dtypes)}
    if not all(map(NUMBER_TYPE.match, names)):
        return False
    return not any("bool" in name.lower() for name in names) or all(
        np.asarray(column).dtype != object for column in _columns_of(frame)
    )


def _numbers(array: NDArray[Any], name: str) -> Floats:
    """Floats of the same shape, which may be NaN but not infinite, nor rounded integers."""
    matrix = array[:, None] if array.ndim == 1 else array
    if array.dtype == object:
        matrix = np.where(np.frompyfunc(_is_missing, 1, 1)(matrix).astype(bool), np.nan, matrix)
    if array.dtype.kind != "f":
        return as_points(matrix, name, takes_nan=True).astype(np.float64).reshape(array.shape)
    if (is_infinite := np.isinf(array)).any():
        refuse_first(is_infinite, name, "an infinite value")
    return np.ascontiguousarray(array, np.float64)


def _read(column: Any, name: str, wanted: Kind | None = None) -> tuple[Floats, Feature]:
    """Read a column as the ``wanted`` kind, or as the kind that its values have."""
    title = f"column {name!r}"
    if CATEGORY_TYPE.match(str(column.type if hasattr(type(column), "type") else column.dtype)):
        wanted = wanted or "category"
        if hasattr(type(column), "type"):  # Arrow would fill a dictionary's holes
            column = column.cast(column.type.value_type)
    is_pandas = hasattr(type(column), "iloc")
    if is_pandas and column.dtype.kind in "OU":
        places, distinct = column.factorize()  # many times quicker than a dict
        objects = [*distinct.tolist(), None]
    else:
        has_zone = is_pandas and getattr(column.dtype, "tz", None)
        array = np.asarray(column.dt.tz_convert(None) if has_zone else column)
        if array.dtype.kind in "iufc" and wanted in (None, "number"):
            return _numbers(array, title), Feature("number")
        if array.dtype.kind in "Mm" and wanted in (None, "time"):
            return _seconds(array), Feature("time")
        objects, places = _factorize(array, title)
    if wanted != "category":
        filled = [each for each in objects if not _is_missing(each)]
        kind = _kind_of(filled, title, wanted)
        if kind == "number":
            return _numbers(np.fromiter(objects, object)[places], title), Feature(kind)
        if kind == "time":
            times = [math.nan if _is_missing(each) else seconds(each) for each in objects]
            return np.array(times)[places], Feature(kind)
    return coded(list(map(category_name, objects)), places)


def _factorize(array: NDArray[Any], title: str) -> tuple[list[Any], Integers]:
    cells = list(array) if array.dtype.kind in "Mm" else array.tolist()
    try:
        place_of = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    except TypeError:
        raise TypeError(f"{title} holds lists or the like; give each value a column") from None
    return list(place_of), np.fromiter(map(place_of.__getitem__, cells), np.intp, len(cells))


def _kind_of_value(value: Any) -> Kind:
    if isinstance(value, dt.date | dt.time | dt.timedelta | np.datetime64 | np.timedelta64):
        return "time"
    return "number" if isinstance(value, Number) and not isinstance(value, bool) else "category"


def _kind_of(values: list[Any], title: str, wanted: Kind | None) -> Kind:
    examples = {_kind_of_value(each): each for each in {type(v): v for v in values}.values()}
    if wanted == "number" and isinstance(examples.get("category"), bool):
        del examples["category"]
    if wanted:
        if others := examples.keys() - {wanted}:
            found = examples[others.pop()]
            raise ValueError(f"{title} of queries has {found!r}, but data has {wanted}s there")
        return wanted
    advice = "mend it, or make the column categorical"
    if len(examples) > 1:
        raise ValueError(f"{title} mixes {' and '.join(map(repr, examples.values()))}; {advice}")
    if "category" in examples and len(values) > FEWEST_NUMBERS_TO_DOUBT:
        words = [each for each in values if not _spells_number(each)]
        # Whole numbers alone may be codes, such as those of postal areas.
        if 10 * len(words) <= len(values) and (odd := words or [v for v in values if "." in v]):
            raise ValueError(f"{title} has numbers as text, with {odd[0]!r} among them; {advice}")
    return next(iter(examples), "category")


def _spells_number(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip("+-").replace(".", "", 1).isdecimal()


def _is_missing(value: Any) -> bool:
    return value is None or is_unequal_to_itself(value)


def is_unequal_to_itself(value: Any) -> bool:
    try:
        return bool(value != value)
    except TypeError:  # pandas.NA is neither equal nor unequal to itself
        return True


def category_name(value: Any) -> str:
    """Text, so that it can be stored, and so that 7 is still itself once a hole made it 7.0."""
    if _is_missing(value):
        return NO_CATEGORY
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, str):
        return value.lower() if value.lower() in ("true", "false") else value
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
