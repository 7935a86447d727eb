"""``knnfast predict``."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from knnfast._base.files import whole_file
from knnfast.cli._arguments import TRAINING_OPTIONS
from knnfast.cli._columns import Roles, match_roles
from knnfast.cli._dataset import describe, read_like, read_training
from knnfast.cli._fit import fit, load, tell
from knnfast.cli._model import Settings
from knnfast.cli._output import check_output
from knnfast.cli._progress import show_progress, silent
from knnfast.cli._reading.formats import read_table
from knnfast.cli._reading.table import Column, Table, take
from knnfast.cli._writers import Fields, write_csv, writer_for
from knnfast.learn import Classifier, Predictor
from knnfast.learn._neighbors import find_in_batches
from knnfast.learn._tables.features import Features
from knnfast.learn._types import Integers, Neighbors

CELLS_PER_BATCH = 500_000


@dataclass(frozen=True)
class Predictions:
    predictor: Predictor
    known: Roles  # the predictor's rows
    new: Table
    queries: Features
    explain: bool
    probabilities: bool

    def fields(self, rows: Integers, neighbors: Neighbors) -> Fields:
        """The output for these new rows: a line each, or with ``explain`` one a neighbour."""
        model, classes = self.predictor.model, self.predictor.classes
        repeats = self.predictor.k if self.explain else 1
        repeated = rows.repeat(repeats)
        fields: Fields = [(each.title, _cells(each, repeated)) for each in self.new.columns]
        if classes is not None and isinstance(model, Classifier):
            codes, shares = model.vote(neighbors)
            labels = list(map(str, classes[codes.repeat(repeats)].tolist()))
            fields += [("prediction", labels), ("vote_share", shares.repeat(repeats).tolist())]
            if self.probabilities:
                by_class = model.probabilities(neighbors).repeat(repeats, axis=0).T.tolist()
                fields += zip((f"probability_{each}" for each in classes), by_class, strict=True)
        else:
            fields.append(("prediction", model.predict(neighbors).repeat(repeats).tolist()))
        if self.explain:
            table, label, sources = self.known.table, self.known.label, neighbors[1].ravel()
            assert label is not None
            fields += [
                ("neighbor_rank", list(range(1, repeats + 1)) * len(rows)),
                ("neighbor_line", table.lines[sources].tolist()),
                ("neighbor_distance", neighbors[0].ravel().tolist()),
                ("neighbor_label", _cells(label, sources)),
            ]
            others = (column for column in table.columns if column is not label)
            fields += [(f"neighbor_{each.title}", _cells(each, sources)) for each in others]
        return fields

    def batches(self) -> Iterator[Fields]:
        predictor, cells_a_row = self.predictor, len(self.new.columns)
        if self.probabilities and predictor.classes is not None:
            cells_a_row += len(predictor.classes)
        if self.explain:
            cells_a_row = (cells_a_row + len(self.known.table.columns)) * predictor.k
        size, all_rows = max(1, CELLS_PER_BATCH // cells_a_row), np.arange(len(self.new))
        searches = find_in_batches(predictor.data, self.queries, predictor.k, predictor.how)
        for searched, (distances, found) in searches:
            for first in range(0, len(found), size):
                part = slice(first, first + size)
                yield self.fields(all_rows[searched][part], (distances[part], found[part]))


def run(options: Namespace) -> None:
    if options.output:
        check_output(options.output, [options.file, options.new])
        write = writer_for(options.output)
    batches = _prepare(options).batches()
    rows_fill_the_screen = not options.output and sys.stdout.isatty()
    with nullcontext(silent) if rows_fill_the_screen else show_progress(1) as progress:
        progress("predicting")
        if options.output:
            with whole_file(options.output) as file:
                write(batches, file)
        else:
            write_csv(batches, sys.stdout)


def _prepare(options: Namespace) -> Predictions:
    """Read both files before any long training, so that a fault in either shows at once."""
    is_fitted = options.file.suffix.lower() == ".npz"
    if is_fitted:
        if given := [each for each in TRAINING_OPTIONS if getattr(options, each)]:
            option = ("-" if len(given[0]) == 1 else "--") + given[0].replace("_", "-")
            raise ValueError(f"{options.file} is fitted already; give {option} to knnfast fit")
        predictor, source = load(options.file, options)
        known, how, is_regression = (
            predictor.data,
            predictor.how,
            predictor.classes is None,
        )
    else:
        settings = Settings.from_options(options)
        dataset, source = read_training(options.file, options, settings.how)
        known, how, is_regression = dataset.data, settings.how, options.regress
    if options.probabilities and is_regression:
        raise ValueError("--probabilities is for classes, and a regression has none")
    new = match_roles(source.roles, read_table(options.new, options), labelled=False)
    queries, _, notes = read_like(new, source, known, options, how)
    if not is_fitted:
        predictor, source = fit(dataset, source, settings)
    tell([describe(new.table)] * bool(new.table.skipped) + notes)
    wanted = options.explain, options.probabilities
    return Predictions(predictor, source.roles, new.table, queries, *wanted)


def _cells(column: Column, rows: Integers) -> list[str]:
    cells: list[str] = take(column.cells, rows).to_pylist()
    return cells
