"""``knnfast predict``."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from knnfast._base.files import whole_file
from knnfast.cli._columns import Roles, assign_roles, describe, match_roles, read_dataset
from knnfast.cli._model import Settings, Trained, train
from knnfast.cli._output import check_output
from knnfast.cli._progress import show_progress, silent
from knnfast.cli._report import printable
from knnfast.cli._table import Column, Table, read_table, take
from knnfast.cli._writers import Fields, write_csv, writer_for
from knnfast.learn._types import Floats, Integers, Neighbors

CELLS_PER_BATCH = 500_000


@dataclass(frozen=True)
class Predictions:
    known: Roles
    new: Table
    classes: list[str] | None
    trained: Trained
    queries: Floats

    def fields(self, rows: Integers, neighbors: Neighbors, explain: bool) -> Fields:
        """The output for these new rows: a line each, or with ``explain`` one a neighbour."""
        distances, found = neighbors
        repeats = self.trained.k if explain else 1
        repeated = rows.repeat(repeats)
        fields: Fields = [(each.title, _cells(each, repeated)) for each in self.new.columns]
        if self.classes is None:
            means = self.trained.model.predict(neighbors)
            fields.append(("prediction", means.repeat(repeats).tolist()))
        else:
            codes, shares = self.trained.model.vote(neighbors)
            labels = [self.classes[code] for code in codes.repeat(repeats).tolist()]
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
        cells_a_row = len(self.new.columns)
        if explain:
            cells_a_row = (cells_a_row + len(self.known.table.columns)) * self.trained.k
        size, all_rows = max(1, CELLS_PER_BATCH // cells_a_row), np.arange(len(self.new))
        for searched, (distances, found) in self.trained.search(self.queries):
            for first in range(0, len(found), size):
                part = slice(first, first + size)
                yield self.fields(all_rows[searched][part], (distances[part], found[part]), explain)


def run(options: Namespace) -> None:
    settings = Settings.from_options(options)
    if options.output:
        check_output(options.output, [options.file, options.new])
        write = writer_for(options.output)
    known = assign_roles(read_table(options.file, options), options)
    new = match_roles(known, read_table(options.new, options), labelled=False)
    dataset, queries = read_dataset([known, new], options)
    titled = [describe(each.table) for each in (known, new) if each.table.layout.titles]
    for note in titled + dataset.notes:
        print("knnfast: note:", printable(note), file=sys.stderr)

    with show_progress(settings.steps_to_train) as progress:
        trained = train(dataset, np.arange(len(known.table)), settings, progress)
    if trained.choice:
        print(f"knnfast: k = {trained.k}, chosen by cross-validation", file=sys.stderr)
    predictions = Predictions(known, new.table, dataset.classes, trained, queries)
    batches = predictions.batches(options.explain)
    rows_fill_the_screen = not options.output and sys.stdout.isatty()
    with nullcontext(silent) if rows_fill_the_screen else show_progress(1) as progress:
        progress("predicting")
        if options.output:
            with whole_file(options.output) as file:
                write(batches, file)
        else:
            write_csv(batches, sys.stdout)


def _cells(column: Column, rows: Integers) -> list[str]:
    cells: list[str] = take(column.cells, rows).to_pylist()
    return cells
