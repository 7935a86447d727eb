"""Print and draw an evaluation, as ``--json`` and ``--plot`` ask."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from knnfast.cli._output import check_output
from knnfast.cli._reporting.evaluation import Evaluation
from knnfast.cli._reporting.report import Summary, as_json, as_text


def check_plot(options: Namespace, inputs: Iterable[Path]) -> None:
    if options.plot:
        from knnfast.cli._reporting.plot import image_format

        check_output(options.plot, inputs)
        image_format(options.plot)


def present(evaluation: Evaluation, summary: Summary, options: Namespace) -> None:
    print(as_json(summary) if options.json else as_text(evaluation, summary))
    if options.plot:
        from knnfast.cli._reporting.plot import draw

        draw(evaluation, summary, options.plot)
