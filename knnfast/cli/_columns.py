"""Give each column its role (feature, label or ignored), in every file alike."""

import math
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from knnfast.cli._dataset import Dataset
from knnfast.cli._errors import TableError, quote
from knnfast.cli._numbers import read_numbers
from knnfast.cli._spelling import is_number, rough_value
from knnfast.cli._table import Column, Table, loose_form, normal_form, to_numpy
from knnfast.learn._types import Floats, Integers

# More numbers than this in a label column, and they may be measurements.
MOST_NUMERIC_CLASSES = 20


@dataclass(frozen=True)
class Roles:
    table: Table
    features: list[Column]
    label: Column | None  # None for rows that are yet to be predicted


def _named(table: Table, name: str) -> Column | None:
    alike = table.by_name.get(loose_form(name), [])
    found = [column for column in alike if column.name == name] or alike
    if len(found) > 1:
        problem = f"column {found[0].number} has this name too; rename one"
        raise TableError(table.path, problem, _header_line(table), found[1])
    return found[0] if found else None


def _header_line(table: Table) -> int:
    return table.layout.header.line if table.layout.header else 0


def _find(table: Table, word: str, option: str) -> Column:
    numbered = {str(column.number): column for column in table.columns}
    if column := (word.strip() and _named(table, word)) or numbered.get(word.strip()):
        return column
    known = ", ".join(map(str, table.columns[:20])) + (", ..." if len(table.columns) > 20 else "")
    raise TableError(table.path, f"{option} {quote(word)} is not one of the columns: {known}")


def assign_roles(table: Table, options: Namespace) -> Roles:
    ignored = [
        _find(table, word, "--ignore")
        for words in options.ignore
        for word in ([words] if words and _named(table, words) else words.split(","))
    ]
    kept = [column for column in table.columns if column not in ignored]
    if len(kept) < 2:
        advice = "ignore fewer columns" if ignored else "if it has more, pass --sep"
        problem = f"a feature and a label take 2 columns, but {len(kept)} can be used; {advice}"
        raise TableError(table.path, problem, table.lines[0])
    label = kept[-1] if options.label is None else _find(table, options.label, "--label")
    if label in ignored:
        raise TableError(table.path, "the label cannot be ignored too", column=label)
    return Roles(table, [column for column in kept if column is not label], label)


def match_roles(train: Roles, table: Table, *, labelled: bool) -> Roles:
    """Find the training file's columns in another: by name if both have headers, else by place."""
    wanted = [*train.features, *([train.label] if labelled and train.label else [])]
    names = [[column.name for column in each.columns] for each in (train.table, table)]
    if train.table.layout.header and table.layout.header and names[0] != names[1]:
        found = [_match_name(train.table, column, table) for column in wanted]
    else:
        found = _match_places(train, wanted, table)
    return Roles(table, found[: len(train.features)], found[-1] if labelled else None)


def _match_name(train: Table, column: Column, table: Table) -> Column:
    _named(train, column.name)  # refuses a name that two training columns share
    if found := _named(table, column.name):
        return found
    problem = f"no column is named {quote(column.name)}, as column {column.number} of {train.path}"
    raise TableError(table.path, f"{problem} is; add it, or pass --ignore", _header_line(table))


def _match_places(train: Roles, wanted: list[Column], table: Table) -> list[Column]:
    """The file may have all the training columns, all but the label, or only those wanted."""
    every, needed = train.table.columns, set(wanted)
    unlabelled = [column for column in every if column in needed or column is not train.label]
    orders = every, unlabelled, [column for column in every if column in needed]
    # Empty columns are counted first, lest a blank cell in a short file shift those after it.
    numbered = {column.number: column for column in table.columns}
    for numbers in (range(1, table.layout.width + 1), list(numbered)):
        if order := next((each for each in orders if len(each) == len(numbers)), None):
            place_of = dict(zip(order, numbers, strict=True))
            places = [place_of[column] for column in wanted]
            if empty := min(set(places) - set(numbered), default=0):
                raise TableError(table.path, "the cell is empty; fill it in", table.lines[0], empty)
            return [numbered[place] for place in places]
    raise TableError(
        table.path,
        f"there are {len(table.columns)} columns, but {len(wanted)} of the {len(every)} in "
        f"{train.table.path} are needed; give the same columns, or give both files a header",
        table.lines[0],
    )


def read_dataset(files: list[Roles], options: Namespace) -> tuple[Dataset, Floats]:
    """Join the labelled files' rows, the training file first. Also return the unlabelled points."""
    labelled: list[tuple[Table, Column]] = []
    known, unknown, quantities = [], [np.empty((0, len(files[0].features)))], []
    notes, usual = [], "."
    for roles in files:
        numbers, mark = _read_numbers(roles, options, usual)
        if roles is not files[0] and mark == "," != usual:
            _read_numbers(files[0], options, mark)  # refuses a 1.200 that is now in doubt
        points = _prepare(roles, numbers[:, : len(roles.features)], options)
        if roles is files[0]:
            notes, usual = list(_counting_features(roles, points)), mark
        if roles.label is None:
            unknown.append(points)
        else:
            labelled.append((roles.table, roles.label))
            known.append(points)
            quantities.append(numbers[:, -1])

    (table, label), features = labelled[0], files[0].features
    classes, used = None, {*features, label}
    targets: NDArray[Any]
    if options.regress:
        targets = np.concatenate(quantities)
    else:
        classes, targets = _read_classes(labelled)
        notes += _similar_classes(classes)
        if not options.classify and _look_continuous(classes, len(targets)):
            problem = f"the labels are {len(classes):,} different numbers, which look continuous"
            advice = "pass --regress to predict them, --label for another column, or --classify"
            raise TableError(table.path, f"{problem}; {advice}", column=label)
    dataset = Dataset(
        np.concatenate(known) if len(known) > 1 else known[0],
        targets,
        classes,
        features=[column.title for column in features],
        label=label.title,
        sources=[describe(table) for table, _ in labelled],
        ignored=[column.title for column in table.columns if column not in used],
        notes=notes,
    )
    return dataset, unknown[-1]


def _read_numbers(roles: Roles, options: Namespace, usual: str) -> tuple[Floats, str]:
    target = [roles.label] if roles.label and options.regress else []
    return read_numbers(roles.table, roles.features + target, options.decimal, usual)


def _prepare(roles: Roles, points: Floats, options: Namespace) -> Floats:
    """Refuse here, with its line, a point that the metric would refuse by its row."""
    if options.metric != "haversine":
        return points
    if points.shape[1] != 2:
        problem = f"haversine takes 2 features, latitude then longitude, not {points.shape[1]}"
        raise TableError(roles.table.path, f"{problem}; see --ignore")
    points = np.radians(points) if options.degrees else points
    if (is_off_globe := np.abs(points[:, 0]) > math.pi / 2).any():
        advice = "latitude comes first" if options.degrees else "pass --degrees if it is in degrees"
        problem = f"this latitude is beyond the pole; {advice}"
        raise roles.table.error(is_off_globe.argmax(), roles.features[0], problem)
    return points


def _read_classes(labelled: list[tuple[Table, Column]]) -> tuple[list[str], Integers]:
    for table, label in labelled:
        if not (lengths := to_numpy(pc.binary_length(label.cells))).all():
            problem = "the label is empty; fill it in, remove the row, or pass --label"
            raise table.error(lengths.argmin(), label, problem)
    cells = pa.concat_arrays([chunk for _, label in labelled for chunk in label.cells.chunks])
    encoded = cells.dictionary_encode()
    spellings = [normal_form(label) for label in encoded.dictionary.to_pylist()]
    classes = sorted(set(spellings))
    values = {label: rough_value(label) for label in classes}
    if not any(map(math.isnan, values.values())):
        classes.sort(key=values.__getitem__)
    places = {label: place for place, label in enumerate(classes)}
    codes = np.array([places[each] for each in spellings], np.intp)
    return classes, codes[to_numpy(pa.chunked_array([encoded.indices]))]


def _look_continuous(classes: list[str], n_rows: int) -> bool:
    numbers = [label for label in classes if is_number(label)]
    if 10 * len(numbers) < 9 * len(classes):
        return False
    is_many, is_mostly_unique = len(classes) > MOST_NUMERIC_CLASSES, 2 * len(classes) > n_rows
    if all(rough_value(label).is_integer() for label in numbers):
        return is_many and is_mostly_unique
    return is_many or is_mostly_unique


def _similar_classes(classes: list[str]) -> Iterator[str]:
    seen: dict[object, str] = {}
    for label in classes:
        likeness = (
            rough_value(label)
            if is_number(label)
            else loose_form(normalize("NFKC", label)).rstrip(".")
        )
        if (other := seen.setdefault(likeness, label)) != label:
            yield f"{quote(other)} and {quote(label)} look alike, but count as different classes"
            return


def _counting_features(roles: Roles, points: Floats) -> Iterator[str]:
    for column, values in zip(roles.features, points.T, strict=True):
        if len(values) > 2 and values[1] - values[0] == 1 and (np.diff(values) == 1).all():
            yield f"column {column} counts the rows; if it is an id, pass --ignore {column.number}"


def describe(table: Table) -> str:
    layout = table.layout
    facts = [f"{len(table):,} rows", f"separated by {layout.dialect.name}"]
    facts.append(f"header on line {layout.header.line}" if layout.header else "no header")
    if layout.titles:
        facts.append(f"title skipped up to line {layout.titles[-1]}")
    return f"{table.path}: {', '.join(facts)}"
