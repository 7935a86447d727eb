"""Matching the columns of one table to another's by name.

Tables are known by their attributes, so that pandas, polars and Arrow are never imported.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

# As text, so that they can be stored, and so that the label 7 is still itself after a CSV file.
Names = tuple[str, ...]

MOST_LISTED = 5


def column_names(values: Any) -> Names | None:
    """The names of a table's columns, or of the entries of a pandas Series."""
    kind = type(values)  # pandas would offer a column that is called "columns" as an attribute
    if kind is np.ndarray or not hasattr(kind, "__array__"):
        return None
    if hasattr(kind, "column_names"):  # Arrow, whose `columns` are the values
        return tuple(values.column_names)
    if hasattr(kind, "iloc"):
        return tuple(map(str, values.index if values.ndim == 1 else values.columns))
    return tuple(map(str, values.columns)) if hasattr(kind, "columns") else None


def matched(values: Any, names: Names | None, name: str = "queries", owner: str = "data") -> Any:
    """``values`` with just the columns ``names``, in that order, or unchanged to go by position."""
    if names is None:
        return values
    if isinstance(values, list | tuple):
        if any(hasattr(kind, "iloc") for kind in set(map(type, values))):
            return [matched(row, names, name, owner) for row in values]
        return values
    given = column_names(values)
    if given is None or given == names:
        return values
    if set(names) <= set(given) and not (_is_default(names) and _is_default(given)):
        _refuse_repeats(names, names, owner)
        _refuse_repeats(given, names, name)
        place_of = {label: place for place, label in enumerate(given)}
        return _take(values, [place_of[label] for label in names])
    if not (_is_default(names) or _is_default(given)):
        _check_by_position(given, names, name, owner)
    return values


def matched_pair(a: Any, b: Any) -> tuple[Any, Any]:
    """Two tables in the same columns, where either may be the one that has more.

    The order of columns decides how sums round. It is b's, so that ``cdist(queries, data)`` gives
    the bits of a search.
    """
    of_a, of_b = column_names(a), column_names(b)
    if of_b is None or (of_a is not None and len(of_a) < len(of_b)):
        return a, matched(b, of_a, "b", "a")
    return matched(a, of_b, "a", "b"), b


def _is_default(names: Names) -> bool:
    """Whether these are the numbers that pandas gives to columns which nobody named."""
    return all(label == str(place) for place, label in enumerate(names))


def _refuse_repeats(labels: Names, wanted: Names, name: str) -> None:
    counts = Counter(labels)
    if repeated := [label for label in dict.fromkeys(wanted) if counts[label] > 1]:
        raise ValueError(
            f"{name} has more than one column named {_listed(repeated)}, so columns cannot be "
            "matched by name; rename them, or pass an array to go by position"
        )


def _check_by_position(given: Names, names: Names, name: str, owner: str) -> None:
    """Some names are missing, which is taken for renaming if the others are where they were."""
    shared = set(given) & set(names)
    in_place = len(given) == len(names) and all(
        ours == theirs or shared.isdisjoint((ours, theirs))
        for ours, theirs in zip(names, given, strict=True)
    )
    if shared and not in_place:
        missing = _listed(label for label in names if label not in shared)
        raise ValueError(
            f"{name} lacks the columns {missing} of {owner}, and its own, {_listed(given)}, do not "
            f"line up with {_listed(names)}; add or rename them, or pass an array to go by position"
        )


def _take(table: Any, places: list[int]) -> Any:
    if hasattr(type(table), "column_names"):
        return table.select(places)
    if hasattr(type(table), "iloc"):
        return table.iloc[places] if table.ndim == 1 else table.iloc[:, places]
    return table[:, places]


def _listed(labels: Iterable[str]) -> str:
    shown = list(map(repr, labels))
    return f"[{', '.join(shown[:MOST_LISTED])}{', ...' if len(shown) > MOST_LISTED else ''}]"
