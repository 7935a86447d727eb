"""``knnfast predict``."""

import csv
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from knnfast._files import whole_file
from knnfast.cli._columns import Roles, assign_roles, describe, match_roles, read_dataset
from knnfast.cli._model import Settings, Trained, train
from knnfast.cli._output import check_output
from knnfast.cli._progress import show_progress
from knnfast.cli._report import printable
from knnfast.cli._spelling import is_number
from knnfast.cli._table import Column, Table, read_table, take
from knnfast.learn._types import Integers, Neighbors

FORMULA_STARTS = frozenset("=+-@")
CELLS_PER_BATCH = 500_000

Fields = list[tuple[str, list[Any]]]  # each output column's name and cells


@dataclass(frozen=True)
class Predictions:
    known: Roles
    new: Table
    classes: list[str] | None
    trained: Trained
    neighbors: Neighbors

    def fields(self, rows: Integers, explain: bool) -> Fields:
        """The output for these new rows: a line each, or with ``explain`` one a neighbour."""
        distances, found = neighbors = self.neighbors[0][rows], self.neighbors[1][rows]
        repeats = self.trained.k if explain else 1
        repeated = rows.repeat(repeats)
        fields: Fields = [(each.title, _cells(each, repeated)) for each in self.new.columns]
        if self.classes is None:
            means = self.trained.model.predict(neighbors)
            fields.append(("prediction", means.repeat(repeats).tolist()))
        else:
            codes, shares = self.trained.model.vote(neighbors)
            labels = _keep_as_text(self.classes[code] for code in codes.repeat(repeats).tolist())
            fields += [("prediction", labels), ("vote_share", shares.repeat(repeats).tolist())]
        if explain:
            table, label = self.known.table, self.known.label
            assert label is not None
            sources = self.trained.rows[found.ravel()]
            fields += [
                ("neighbor_rank", list(range(1, repeats + 1)) * len(rows)),
                ("neighbor_line", table.lines[sources].tolist()),
                ("neighbor_distance", distances.ravel().tolist()),
                ("neighbor_label", _cells(label, sources)),
            ]
            others = (column for column in table.columns if column is not label)
            fields += [(f"neighbor_{each.title}", _cells(each, sources)) for each in others]
        return fields

    def batches(self, explain: bool) -> Iterator[Fields]:
        size = max(1, CELLS_PER_BATCH // (len(self.new.columns) * self.trained.k))
        for first in range(0, len(self.new), size):
            yield self.fields(np.arange(first, min(first + size, len(self.new))), explain)


def run(options: Namespace) -> None:
    settings = Settings.from_options(options)
    if options.output:
        check_output(options.output, [options.file, options.new])
    known = assign_roles(read_table(options.file, options), options)
    new = match_roles(known, read_table(options.new, options), labelled=False)
    dataset, queries = read_dataset([known, new], options)
    titled = [describe(each.table) for each in (known, new) if each.table.layout.titles]
    for note in titled + dataset.notes:
        print("knnfast: note:", printable(note), file=sys.stderr)

    with show_progress(settings.steps_to_train + 1 + bool(options.output)) as progress:
        trained = train(dataset, np.arange(len(known.table)), settings, progress)
        progress("predicting")
        neighbors = trained.neighbors(queries)
        predictions = Predictions(known, new.table, dataset.classes, trained, neighbors)
        if options.output:
            progress("writing")
            with (
                whole_file(options.output) as draft,
                draft.open("w", encoding="utf-8", newline="") as file,
            ):
                _write(predictions.batches(options.explain), file)
    if trained.choice:
        print(f"knnfast: k = {trained.k}, chosen by cross-validation", file=sys.stderr)
    if not options.output:
        _write(predictions.batches(options.explain), sys.stdout)


def _write(batches: Iterable[Fields], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    for number, fields in enumerate(batches):
        names, columns = zip(*fields, strict=True)
        if number == 0:
            writer.writerow(_keep_as_text(_distinct(names)))
        writer.writerows(zip(*columns, strict=True))


def _distinct(names: Iterable[str]) -> list[str]:
    """Rename an added column, such as "prediction", if the file has one already."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def _cells(column: Column, rows: Integers) -> list[str]:
    return _keep_as_text(take(column.cells, rows).to_pylist())


def _keep_as_text(cells: Iterable[str]) -> list[str]:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    return [
        "'" + cell if cell[:1] in FORMULA_STARTS and not is_number(cell) else cell for cell in cells
    ]
