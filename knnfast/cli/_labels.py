"""A label column as classes, and the rows that have no label."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from knnfast.cli._columns import Roles, loose_form
from knnfast.cli._reading.spelling import MISSING, NO_NUMBER, is_number, rough_value
from knnfast.cli._reading.table import Column, TableError, matches, normal_form, quote
from knnfast.learn._types import Integers

# More numbers than this in a label column, and they may be measurements.
MOST_NUMERIC_CLASSES = 20


def labelled_rows(roles: Roles, is_quantity: bool, classes: list[str] | None = None) -> Roles:
    """Leave out the rows with no label. ``classes`` are the training file's, for a test file."""
    assert roles.label is not None
    label, notes = roles.label, []
    if label.plain is not None:
        is_unlabelled = np.isnan(label.plain)
    else:
        cells, places = label.distinct
        is_missing = matches(cells, NO_NUMBER if is_quantity else MISSING)
        for place in () if is_quantity else np.flatnonzero(is_missing).tolist():
            word = cells[place].as_py()
            if _is_class(label, place, is_missing) if classes is None else word in classes:
                is_missing[place] = False
                notes.append(f"{quote(word)} counts as a class; if it means no label, empty it")
        is_unlabelled = is_missing[places]
    if is_unlabelled.all():
        raise TableError(roles.table.path, "no row has a label; see --label", column=label)
    if not (count := int(is_unlabelled.sum())):
        return replace(roles, notes=roles.notes + notes)
    where = f"the first on line {roles.table.lines[is_unlabelled.argmax()]} of {roles.table.path}"
    notes.append(f"{count:,} row{'s' * (count > 1)} with no label left out, {where}")
    return replace(roles.take(np.flatnonzero(~is_unlabelled)), notes=roles.notes + notes)


def _is_class(label: Column, place: int, is_missing: NDArray[np.bool_]) -> bool:
    """NA may be North America, if it stands among words and is not the rarest by far."""
    cells, places = label.distinct
    counts, are_numbers = np.bincount(places), matches(cells, r"^[-+.,\d]+$")[~is_missing].all()
    is_word = re.search(r"\w", cells[place].as_py()) is not None
    return bool(is_word and not are_numbers and 2 * counts[place] >= counts[~is_missing].min())


def read_classes(label: Column, known: Iterable[str] = ()) -> tuple[list[str], Integers, list[str]]:
    """The ``known`` classes and then the others, each row's place among them, and notes."""
    cells, places = label.distinct
    known, spellings = list(known), [normal_form(each) for each in cells.to_pylist()]
    alike: dict[object, list[str]] = {}
    for each in known:
        alike.setdefault(_likeness(each), []).append(each)
    others = sorted(set(spellings) - set(known))
    meant = {each: like[0] for each in others if len(like := alike.get(_likeness(each), [])) == 1}
    others = [each for each in others if each not in meant]
    if not any(math.isnan(rough_value(each)) for each in others):
        others.sort(key=rough_value)
    place_of = {each: place for place, each in enumerate(known + others)}
    codes = np.array([place_of[meant.get(each, each)] for each in spellings], np.intp)
    pairs = ", ".join(f"{quote(a)} as {quote(b)}" for a, b in list(meant.items())[:10])
    return known + others, codes[places], [f"test labels are read alike: {pairs}"] * bool(meant)


def look_continuous(classes: list[str], n_rows: int) -> bool:
    numbers = [label for label in classes if is_number(label)]
    if 10 * len(numbers) < 9 * len(classes):
        return False
    is_many, is_mostly_unique = len(classes) > MOST_NUMERIC_CLASSES, 2 * len(classes) > n_rows
    if all(rough_value(label).is_integer() for label in numbers):
        return is_many and is_mostly_unique
    return is_many or is_mostly_unique


def _likeness(label: str) -> object:
    word = loose_form(normalize("NFKC", label)).rstrip(".")
    return word if math.isnan(value := rough_value(word)) else value


def look_alikes(names: Iterable[str], noun: str) -> Iterator[str]:
    seen: dict[object, str] = {}
    for name in names:
        if (other := seen.setdefault(_likeness(name), name)) != name:
            yield f"{quote(other)} and {quote(name)} look alike, but count as different {noun}"
            return
