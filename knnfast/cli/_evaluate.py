"""``knnfast evaluate``."""

from argparse import Namespace

from knnfast.cli._columns import assign_roles, match_roles, read_dataset
from knnfast.cli._dataset import Dataset
from knnfast.cli._evaluation import Plan, cross_validate, evaluate, hold_out, second_file
from knnfast.cli._model import Settings
from knnfast.cli._present import check_plot, present
from knnfast.cli._progress import show_progress
from knnfast.cli._report import summarize
from knnfast.cli._table import read_table


def run(options: Namespace) -> None:
    settings = Settings.from_options(options)
    check_plot(options, filter(None, [options.file, options.test]))
    dataset, plan = _read(options)
    with_curve = options.plot is not None
    with show_progress(plan.steps(settings, with_curve)) as progress:
        evaluation = evaluate(dataset, plan, settings, with_curve, progress)
    present(evaluation, summarize(evaluation), options)


def _read(options: Namespace) -> tuple[Dataset, Plan]:
    files = [assign_roles(read_table(options.file, options), options)]
    if options.test:
        files.append(match_roles(files[0], read_table(options.test, options), labelled=True))
    dataset, _ = read_dataset(files, options)
    if options.test:
        return dataset, second_file(dataset, len(files[0].table))
    if options.holdout:
        return dataset, hold_out(dataset, options.holdout)
    return dataset, cross_validate(dataset, options.folds, options.seed)
