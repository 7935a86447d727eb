"""``knnfast evaluate``."""

import sys
from argparse import Namespace

from knnfast.cli._dataset import read_training, with_test_rows
from knnfast.cli._model import Dataset, Settings
from knnfast.cli._progress import show_progress
from knnfast.cli._reporting import check_plot, present
from knnfast.cli._reporting.evaluation import Plan, cross_validate, evaluate, hold_out, second_file
from knnfast.cli._reporting.report import printable, summarize


def run(options: Namespace) -> None:
    settings = Settings.from_options(options)
    check_plot(options, filter(None, [options.file, options.test]))
    dataset, plan = _read(options, settings)
    for doubt in dataset.doubts:  # which a program that takes the report would pass over
        print("knnfast: warning:", printable(doubt), file=sys.stderr)
    with_curve = options.plot is not None
    with show_progress(plan.steps(settings, with_curve)) as progress:
        evaluation = evaluate(dataset, plan, settings, with_curve, progress)
    present(evaluation, summarize(evaluation), options)


def _read(options: Namespace, settings: Settings) -> tuple[Dataset, Plan]:
    dataset, source = read_training(options.file, options, settings.how)
    if options.test:
        both = with_test_rows(dataset, source, options, settings.how)
        return both, second_file(both, len(dataset.data))
    if options.holdout:
        return dataset, hold_out(dataset, options.holdout)
    return dataset, cross_validate(dataset, options.folds, options.seed)
