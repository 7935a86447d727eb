"""From files to labelled features, with what the report says about where they came from."""

import math
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast.cli._columns import Roles, assign_roles, match_roles
from knnfast.cli._labels import labelled_rows, look_alikes, look_continuous, read_classes
from knnfast.cli._model import Dataset
from knnfast.cli._reading.formats import read_table
from knnfast.cli._reading.spelling import MISSING
from knnfast.cli._reading.table import Column, Table, TableError, normal_form, quote
from knnfast.cli._reading.values import read_numbers, read_times
from knnfast.learn._neighbors import Searching
from knnfast.learn._tables import features as learned
from knnfast.learn._tables.features import NO_CATEGORY, Feature, Features, Kind
from knnfast.learn._types import Floats

MOST_LISTED = 10


@dataclass(frozen=True)
class Source:
    """The training rows as they were typed, and what a second file must be read like."""

    roles: Roles
    decimal: str  # the mark that they have


def read_training(path: Path, options: Namespace, how: Searching) -> tuple[Dataset, Source]:
    whole, kinds = assign_roles(read_table(path, options), options)
    roles = labelled_rows(whole, options.regress)
    assert roles.label is not None
    data, targets, mark = _read_features(roles, kinds, options, options.regress, ".")
    _check_on_globe(roles, data, how)
    try:
        how.resolved(len(kinds))
    except (TypeError, ValueError) as error:
        is_about_one = how.metric_params or "parameter" in str(error)
        raise ValueError(f"--metric-param: {error}" if is_about_one else str(error)) from None
    classes, doubts = None, list[str]()
    if not options.regress:
        classes, targets, _ = read_classes(roles.label)
        doubts += look_alikes(classes, "classes")
        if not options.classify and look_continuous(classes, len(targets)):
            problem = f"the labels are {len(classes):,} different numbers, which look continuous"
            advice = "pass --regress to predict them, --label for another column, or --classify"
            raise TableError(path, f"{problem}; {advice}", column=roles.label)
    for column, feature in zip(roles.features, data.columns, strict=True):
        doubts += look_alikes(feature.categories[:1000], f"categories of column {column}")
    used = {*roles.features, roles.label}
    dataset = Dataset(
        data,
        targets,
        classes,
        features=[column.title for column in roles.features],
        label=roles.label.title,
        sources=[describe(whole.table)],
        ignored=[column.title for column in roles.table.columns if column not in used],
        notes=[*roles.notes, *doubts, *_holes(roles, data, how)],
        doubts=doubts,
        n_unlabelled=len(whole.table) - len(roles.table),
    )
    return dataset, Source(roles, mark)


def with_test_rows(dataset: Dataset, source: Source, options: Namespace, how: Searching) -> Dataset:
    """The training rows, and then those of the second file."""
    whole = match_roles(source.roles, read_table(options.test, options), labelled=True)
    roles = labelled_rows(whole, options.regress, dataset.classes)
    assert roles.label is not None
    data, targets, notes = read_like(roles, source, dataset.data, options, how)
    classes = None
    if dataset.classes is not None:
        classes, targets, matched = read_classes(roles.label, dataset.classes)
        notes += matched
        if targets.min() >= len(dataset.classes):
            problem = f"no class is in common with the training file: {quote(classes[-1])} is none "
            problem += f"of {', '.join(map(quote, dataset.classes[:MOST_LISTED]))}"
            raise TableError(options.test, f"{problem}; spell them alike", column=roles.label)
    return replace(
        dataset,
        data=replace(data, values=np.concatenate([dataset.data.values, data.values])),
        targets=np.concatenate([dataset.targets, targets]),
        classes=classes,
        sources=[*dataset.sources, describe(whole.table)],
        notes=list(dict.fromkeys(dataset.notes + roles.notes + notes)),
        n_unlabelled=dataset.n_unlabelled + len(whole.table) - len(roles.table),
    )


def read_like(
    roles: Roles, source: Source, known: Features, options: Namespace, how: Searching
) -> tuple[Features, NDArray[Any], list[str]]:
    """A second file's features in the codes of the ``known`` ones, any quantities, and notes."""
    kinds = [each.kind for each in known.columns]
    has_quantities = options.regress and roles.label is not None
    given, quantities, mark = _read_features(roles, kinds, options, has_quantities, source.decimal)
    if mark == "," != source.decimal and not options.decimal:
        _read_features(source.roles, kinds, options, False, mark)  # refuses a 1.200 now in doubt
    _check_on_globe(roles, given, how)
    data, _ = learned.as_queries_for(known, given)
    notes = list(_holes(roles, data, how))
    for column, codes, feature in zip(roles.features, data.values.T, known.columns, strict=True):
        if feature.kind == "category" and (is_new := codes == len(feature.categories)).any():
            example = quote(column.cells[is_new.argmax()].as_py())
            notes.append(
                f"column {column} of {roles.table.path} has categories that no training row has, "
                f"such as {example}, in {is_new.sum():,} of its rows"
            )
    return data, quantities, notes


def _read_features(
    roles: Roles, kinds: Sequence[Kind], options: Namespace, has_quantities: bool, usual: str
) -> tuple[Features, NDArray[Any], str]:
    """The features, the label as quantities if it has them, and the decimal mark."""
    pairs = list(zip(roles.features, kinds, strict=True))
    numeric = [column for column, kind in pairs if kind == "number"]
    numeric += [roles.label] if roles.label and has_quantities else []
    numbers, mark = read_numbers(roles.table, numeric, options.decimal, usual)
    numbers_of = dict(zip(numeric, numbers, strict=True))

    def read(column: Column, kind: Kind) -> tuple[Floats, Feature]:
        if kind == "category":
            cells, places = column.distinct
            return learned.coded(list(map(_category, cells.to_pylist())), places)
        if kind == "time":
            return read_times(roles.table, column, options.date_order), Feature(kind)
        return numbers_of[column], Feature(kind)

    names = tuple(column.name for column in roles.features)
    data = learned.joined((read(*pair) for pair in pairs), names if all(names) else None)
    return data, numbers[-1] if has_quantities else np.empty(0), mark


def _category(cell: str) -> str:
    return NO_CATEGORY if re.match(MISSING, cell) else learned.category_name(normal_form(cell))


def _check_on_globe(roles: Roles, data: Features, how: Searching) -> None:
    """Refuse here, with its line, a point that haversine would refuse by its row."""
    if how.metric != "haversine":
        return
    if len(data.columns) != 2:
        problem = f"haversine takes 2 features, latitude then longitude, not {len(data.columns)}"
        raise TableError(roles.table.path, f"{problem}; see --features")
    degrees = (how.metric_params or {}).get("degrees")
    if (is_off_globe := np.abs(data.values[:, 0]) > (90 if degrees else math.pi / 2)).any():
        advice = "latitude comes first" if degrees else "pass --degrees if it is in degrees"
        problem = f"this latitude is beyond the pole; {advice}"
        raise roles.table.error(is_off_globe.argmax(), roles.features[0], problem)


def _holes(roles: Roles, data: Features, how: Searching) -> Iterator[str]:
    if (is_hole := np.isnan(data.values)).any():
        places, lines = np.flatnonzero(is_hole.any(axis=0)), roles.table.lines
        where = ", ".join(
            f"{is_hole[:, n].sum():,} in {roles.features[n].title} "
            f"(from line {lines[is_hole[:, n].argmax()]})"
            for n in places[:MOST_LISTED]
        )
        count, more = int(is_hole.sum()), ", ..." * (len(places) > MOST_LISTED)
        fate = "filled with the training median" if how.missing == "median" else "not filled"
        values = f"{count:,} missing value{'s' * (count > 1)}"
        yield f"{values} of {roles.table.path} {fate}: {where}{more}"


def describe(table: Table) -> str:
    header = "no header" if table.header_line is None else f"header on line {table.header_line}"
    facts = [f"{len(table):,} rows", table.form, *[header] * (table.header_line != 0)]
    return f"{table.path}: {', '.join(facts + table.skipped)}"
