"""The commands and their options."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from knnfast._base.metrics import DEFINITIONS
from knnfast._version import __version__

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
SCORINGS = ("error", "balanced_error", "squared_error", "absolute_error")
# Those that a saved model has settled. Each is false unless it is given.
TRAINING_OPTIONS = (
    *("label", "features", "ignore", "categorical", "regress", "classify", "k", "scoring"),
    *("metric", "p", "metric_param", "degrees", "scale", "weights", "balanced", "reduce"),
)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="knnfast", description="Exact k-nearest-neighbour learning on tables."
    )
    parser.add_argument("--version", action="version", version=f"knnfast {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    evaluate = add_command("evaluate", "measure how well kNN predicts a table's label column")
    evaluate.add_argument(
        "file", metavar="FILE", type=Path, help="a table, or - for standard input"
    )
    _add_testing(evaluate)
    _add_reporting(evaluate)

    fit = add_command("fit", "train on a table, and save the model for predict")
    fit.add_argument("file", metavar="TRAIN", type=Path, help="the labelled rows")
    fit.add_argument("-o", "--output", metavar="MODEL.npz", type=Path, required=True)

    predict = add_command("predict", "predict the label of new rows, and write them as a table")
    predict.add_argument("file", metavar="TRAIN", type=Path, help="labelled rows, or a MODEL.npz")
    predict.add_argument("new", metavar="NEW", type=Path, help="the rows to predict")
    predict.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        help="a .csv, .tsv, .csv.gz, .xlsx or .parquet (default: print CSV)",
    )
    predict.add_argument(
        "--explain", action="store_true", help="write a line for each of a row's k neighbours"
    )
    predict.add_argument(
        "--probabilities", action="store_true", help="add each class's share of the vote"
    )

    for command in (evaluate, fit, predict):
        _add_columns(command)
        _add_model(command)
        _add_format(command)
    _add_reporting(add_command("demo", "evaluate a built-in data set, and show the speed"))
    info = add_command("info", "show the version, the instruction set and the number of threads")
    info.add_argument(
        "--check", action="store_true", help="compare this CPU's kernels with the reference"
    )
    _add_program(add_command("run", "run a Python program with knnfast in place of its KD-trees"))
    return parser.parse_args(argv)


def _add_program(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--report", action="store_true", help="end with what was replaced, used and left to others")
    add("-m", dest="module", action="store_true", help="PROGRAM is a module, not a script")
    add("program", metavar="PROGRAM ...", nargs=argparse.REMAINDER, help="with its arguments")


def _add_testing(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("rows to test on")
    add = group.add_mutually_exclusive_group().add_argument
    add("--holdout", metavar="N", type=_count, help="the first N rows")
    add("--test", metavar="FILE", type=Path, help="the rows of another file")
    add("--folds", metavar="N", type=_count, help="all, by cross-validation (the default, with 5)")
    group.add_argument("--seed", metavar="N", type=_whole, default=0, help="shuffles the folds")


def _add_reporting(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("report").add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--plot", metavar="IMAGE", type=Path, help="also draw it, as .png, .svg or .pdf")


def _add_columns(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("columns, by name or by number from 1")
    group.add_argument("--label", metavar="COLUMN", help="what to predict (default: the last)")
    either = group.add_mutually_exclusive_group()
    for where, option, summary in (
        (either, "--features", "the features, with commas between (default: all but ids)"),
        (either, "--ignore", "columns that are not features; may be repeated"),
        (group, "--categorical", "features that are categories, though they look like numbers"),
    ):
        where.add_argument(option, metavar="COLUMNS", action="append", default=[], help=summary)
    add = group.add_mutually_exclusive_group().add_argument
    add("--regress", action="store_true", help="the label is a quantity")
    add("--classify", action="store_true", help="the label is a class, even if it looks continuous")


def _add_model(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("model").add_argument
    add("-k", type=_count, help="neighbours to ask (default: cross-validated on the training rows)")
    add("--scoring", choices=SCORINGS, metavar="NAME", help=f"picks k: {', '.join(SCORINGS)}")
    add("--metric", choices=DEFINITIONS, metavar="NAME", help=", ".join(DEFINITIONS))
    add("-p", type=float, help="the power of the Minkowski metric")
    add(
        "--metric-param",
        metavar="NAME=VALUE",
        type=_parameter,
        action="append",
        default=[],
        help="such as w=1,2,0.5 or VI=[[2,0],[0,1]]; may be repeated",
    )
    add("--degrees", action="store_true", help="haversine's two features are degrees, not radians")
    add(
        "--scale",
        choices=["minmax", "standard", "none"],
        help="default: minmax, but none for metrics such as cosine and haversine",
    )
    add("--weights", choices=["uniform", "distance"], help="default: uniform")
    add("--balanced", action="store_true", help="give every class the same total weight")
    add("--reduce", choices=["edit", "condense"], help="drop noisy, or redundant, training rows")


def _add_format(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("file format, detected unless given").add_argument
    add("--sep", type=_separator, help="one character, 'tab', or 'space' for runs of spaces")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    add("--date-order", choices=["dmy", "mdy"], help="whether 01/02/2024 starts with the day")
    add("--sheet", metavar="NAME", help="of a workbook, by name or number (default: the first)")
    add("--skip", metavar="N", type=_whole, help="the number of lines above the table")
    add("--header", action=argparse.BooleanOptionalAction, help="the first row names the columns")
    add("--encoding", default="utf-8", help="default: utf-8 (never detected)")


def _whole(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
    return int(text)


def _count(text: str) -> int:
    return _whole(text, least=1)


def _parameter(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(f"[{value}]" if "," in value and "[" not in value else value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, such as w=1,2") from None


def _separator(text: str) -> str:
    separator = SEPARATOR_NAMES.get(text, text)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character, 'tab' or 'space'")
    return separator
