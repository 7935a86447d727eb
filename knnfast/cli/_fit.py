"""``knnfast fit``, and the training table that its file keeps for ``predict``."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from knnfast.cli._columns import Roles
from knnfast.cli._dataset import Source, read_training
from knnfast.cli._model import Dataset, Settings, train
from knnfast.cli._output import check_output
from knnfast.cli._progress import show_progress
from knnfast.cli._reading.cells import split
from knnfast.cli._reading.table import Column, Table
from knnfast.cli._reporting.report import printable
from knnfast.learn import Predictor
from knnfast.learn._stored import as_bytes

KEPT_OPTIONS = ("decimal", "date_order")  # which then apply to new files too


def run(options: Namespace) -> None:
    settings = Settings.from_options(options)
    check_output(options.output, [options.file])
    if options.output.suffix.lower() != ".npz":
        raise ValueError(f"{options.output}: a model is an .npz file; give it that ending")
    dataset, source = read_training(options.file, options, settings.how)
    predictor, source = fit(dataset, source, settings)
    replace(predictor, extras=_pack(source, options)).save(options.output)


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        print("knnfast: note:", printable(note), file=sys.stderr)


def fit(dataset: Dataset, source: Source, settings: Settings) -> tuple[Predictor, Source]:
    """Train on all the rows. The source that is returned has just the predictor's."""
    tell(dataset.sources * bool(source.roles.table.skipped) + dataset.notes)
    with show_progress(settings.steps_to_train) as progress:
        trained = train(dataset, np.arange(len(dataset.data)), settings, progress)
    if trained.choice:
        print(f"knnfast: k = {trained.predictor.k}, chosen by cross-validation", file=sys.stderr)
    roles = source.roles.take(trained.rows) if settings.reduce else source.roles
    return trained.predictor, replace(source, roles=roles)


def _pack(source: Source, options: Namespace) -> dict[str, Any]:
    roles, table = source.roles, source.roles.table
    place_of = {column: place for place, column in enumerate(table.columns)}
    layout = {
        "columns": [(each.number, each.name) for each in table.columns],
        "roles": [place_of[each] for each in (*roles.features, roles.label) if each],
        "table": (table.form, table.width, table.header_line),
        "decimal": source.decimal,
        "options": {name: getattr(options, name) for name in KEPT_OPTIONS},
    }
    cells = pa.Table.from_arrays([c.cells for c in table.columns], list(map(str, table.columns)))
    pa.csv.write_csv(
        cells, text := pa.BufferOutputStream(), pa.csv.WriteOptions(include_header=False)
    )
    return {
        "layout": as_bytes(json.dumps(layout)),
        "cells": np.frombuffer(text.getvalue(), np.uint8),
        "lines": table.lines.astype(np.int64),
    }


def load(path: Path, options: Namespace) -> tuple[Predictor, Source]:
    """Read a model, and complete ``options`` with those that it was fitted with."""
    predictor = Predictor.load(path)
    if not predictor.extras:
        return predictor, _source_of(predictor, path)
    try:
        layout, lines = json.loads(predictor.extras["layout"].tobytes()), predictor.extras["lines"]
        cells = split(
            predictor.extras["cells"].tobytes().decode()[:-1], ",", len(layout["columns"])
        )
        named = zip(layout["columns"], cells, strict=True)
        columns = [Column(number, name, each) for (number, name), each in named]
        *features, label = (columns[place] for place in layout["roles"])
        if (len(cells[0]), len(features)) != predictor.data.values.shape or lines.shape != (
            len(cells[0]),
        ):
            raise ValueError("its table does not fit its rows")
        for name in KEPT_OPTIONS:
            setattr(options, name, getattr(options, name) or layout["options"][name])
        table = Table(path, columns, lines, *layout["table"])
        return predictor, Source(Roles(table, features, label), layout["decimal"])
    except (ValueError, TypeError, LookupError) as error:
        raise ValueError(f"cannot load {path}: it is damaged ({error})") from None


def _source_of(predictor: Predictor, path: Path) -> Source:
    """A table for a model from Python, whose lines are its rows, counted from 1."""
    data, classes, cells = predictor.data, predictor.classes, []
    for values, feature in zip(data.values.T, data.columns, strict=True):
        if feature.kind == "category":
            values = np.array(feature.categories, object)[values.astype(np.intp)]
        elif feature.kind == "time":
            values = (values * 1e6).round().astype("datetime64[us]")
        cells.append(pa.array(values, from_pandas=True).cast(pa.string()).fill_null(""))
    labels = predictor.targets if classes is None else classes[predictor.targets]
    cells.append(pa.array(map(str, labels.tolist())))
    names = [*data.names, "label"] if data.names else [""] * len(cells)
    columns = [Column(n + 1, names[n], pa.chunked_array([each])) for n, each in enumerate(cells)]
    lines, header_line = np.arange(1, len(data) + 1), 0 if data.names else None
    table = Table(path, columns, lines, "a model", len(columns), header_line)
    return Source(Roles(table, columns[:-1], columns[-1]), ".")
