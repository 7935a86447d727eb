"""Score an evaluation, and say the result as JSON or as text."""

import json
import math
import unicodedata
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from knnfast.cli._reporting.evaluation import Evaluation
from knnfast.learn._types import Floats, Integers

MOST_CLASSES_IN_MATRIX = 1000  # its size is the square of this
MOST_SHOWN = 30
SCORES = ("errors", "error_rate", "balanced_error", "rmse", "mae", "r2")

Summary = dict[str, Any]


def summarize(evaluation: Evaluation) -> Summary:
    """Everything that the report says, as plain values."""
    dataset, trained = evaluation.dataset, evaluation.trained
    settings, curve = trained.settings, evaluation.curve
    metric = settings.how.resolved(len(dataset.features))
    name = "chebyshev" if metric.p == math.inf else metric.name  # JSON has no infinity
    columns = list(zip(dataset.features, dataset.data.columns, strict=True))
    holes = np.isnan(dataset.data.values)
    n_holes = holes.sum(axis=0).tolist() if holes.any() else []
    summary: Summary = {
        "task": "regress" if dataset.classes is None else "classify",
        "n_rows": len(dataset.data),
        "n_unlabelled": dataset.n_unlabelled,
        "features": dataset.features,
        "categories": {name: len(each.categories) for name, each in columns if each.categories},
        "times": [name for name, each in columns if each.kind == "time"],
        "missing": {dataset.features[n]: count for n, count in enumerate(n_holes) if count},
        "ignored": dataset.ignored,
        "label": dataset.label,
        "k": trained.predictor.k,
        "scoring": settings.scoring,
        "fold_ks": evaluation.fold_ks if evaluation.plan.is_cross_validation else None,
        "error_by_k": curve and dict(zip(curve.ks.tolist(), curve.errors.tolist(), strict=True)),
        "metric": name,
        "p": metric.p if name == "minkowski" else None,
        "metric_params": settings.how.metric_params,
        "scale": settings.how.scale or "none",
        "weights": settings.weights,
        "balanced": settings.balanced,
        "reduce": settings.reduce,
        "n_train": evaluation.n_train,
        "n_kept": len(trained.rows),
        "n_test": len(evaluation.truth),
        "n_repeated": int(evaluation.is_repeat.sum()),
        "notes": dataset.notes,
    }
    truth, predicted, is_new = evaluation.truth, evaluation.predicted, ~evaluation.is_repeat
    without = None
    if 0 < summary["n_repeated"] < len(truth):
        scores = _score(truth[is_new], predicted[is_new], dataset.classes)
        without = {"n_test": int(is_new.sum())} | {n: scores[n] for n in SCORES if n in scores}
    return summary | {"without_repeats": without} | _score(truth, predicted, dataset.classes)


def _score(truth: Any, predicted: Any, classes: list[str] | None) -> Summary:
    if classes is None:
        return _score_quantities(truth, predicted)
    return _score_classes(truth, predicted, classes)


def _score_quantities(truth: Floats, predicted: Floats) -> Summary:
    unit = float(np.abs([truth, predicted]).max()) or 1.0  # keeps the squares within float64
    misses = predicted / unit - truth / unit
    squared, variance = float(np.mean(misses**2)), float(np.var(truth / unit))
    return {
        "errors": None,
        "error_rate": None,
        "balanced_error": None,
        "rmse": math.sqrt(squared) * unit,
        "mae": float(np.abs(misses).mean()) * unit,
        "r2": 1 - squared / variance if variance and truth.min() < truth.max() else None,
    }


def _score_classes(truth: Integers, predicted: Integers, classes: list[str]) -> Summary:
    n_classes = len(classes)
    tested = np.bincount(truth, minlength=n_classes).tolist()
    right = np.bincount(truth[truth == predicted], minlength=n_classes).tolist()
    errors, confusion = len(truth) - sum(right), None
    if n_classes <= MOST_CLASSES_IN_MATRIX:
        counts = np.bincount(truth * n_classes + predicted, minlength=n_classes**2)
        confusion = counts.reshape(n_classes, n_classes).tolist()
    recalls = [hits / total if total else None for hits, total in zip(right, tested, strict=True)]
    return {
        "errors": errors,
        "error_rate": errors / len(truth),
        "balanced_error": 1 - fmean(recall for recall in recalls if recall is not None),
        "classes": classes,
        "tested": dict(zip(classes, tested, strict=True)),
        "recall": dict(zip(classes, recalls, strict=True)),
        "confusion": confusion,
    }


def as_json(summary: Summary) -> str:
    return json.dumps(summary, ensure_ascii=False)


def as_text(evaluation: Evaluation, summary: Summary) -> str:
    sections = [_facts(_what_was_read(evaluation, summary)), _facts(_settings(evaluation, summary))]
    if evaluation.dataset.classes is None:
        r2 = (
            "undefined: the targets do not vary"
            if summary["r2"] is None
            else f"{summary['r2']:.4f}"
        )
        scores = [(name.upper(), f"{summary[name]:.6g}") for name in ("rmse", "mae")]
        sections.append(_facts([*scores, ("R²", r2), *_repeats(summary)]))
    else:
        errors = f"{_plural(summary['errors'], 'error')} in {summary['n_test']:,}"
        scores = [("Error rate", f"{summary['error_rate']:.2%} ({errors})")]
        if summary["balanced"] or summary["scoring"] == "balanced_error":
            mean = f"{summary['balanced_error']:.2%} (the mean of the classes' error rates)"
            scores.append(("Balanced", mean))
        sections.append(_facts(scores + _repeats(summary)))
        sections.append(_class_table(summary))
    if "rows_per_second" in summary:
        speed = f"{summary['rows_per_second']:,.0f} rows a second, with scaling and indexing"
        sections.append(_facts([("Speed", speed)]))
    return "\n\n".join(sections)


def _repeats(summary: Summary) -> list[tuple[str, str]]:
    if not summary["n_repeated"]:
        return []
    fact = f"{_plural(summary['n_repeated'], 'test row')} with an exact copy in training"
    if (rest := summary["without_repeats"]) and summary["task"] == "classify":
        fact += f"; the error rate of the other {rest['n_test']:,} is {rest['error_rate']:.2%}"
    elif rest:
        fact += f"; the RMSE of the other {rest['n_test']:,} is {rest['rmse']:.6g}"
    return [("Repeats", fact)]


def _what_was_read(evaluation: Evaluation, summary: Summary) -> list[tuple[str, str]]:
    dataset = evaluation.dataset
    facts = [("Data", printable(source)) for source in dataset.sources]
    facts.append(("Features", _listing(dataset.features)))
    if counts := summary["categories"]:
        facts.append(("Categories", _listing([f"{name} ({n:,})" for name, n in counts.items()])))
    if summary["times"]:
        facts.append(("Times", _listing(summary["times"])))
    if dataset.ignored:
        facts.append(("Ignored", _listing(dataset.ignored)))
    facts.append(("Label", printable(dataset.label)))
    if dataset.classes is not None:
        sizes = zip(dataset.classes, np.bincount(dataset.targets).tolist(), strict=True)
        facts.append(("Classes", _listing([f"{label} ({size:,})" for label, size in sizes])))
    return facts + [("Note", printable(note)) for note in dataset.notes]


def _settings(evaluation: Evaluation, summary: Summary) -> list[tuple[str, str]]:
    k = str(summary["k"])
    if evaluation.trained.choice:
        k += ", chosen by leave-one-out cross-validation on the training rows"
        if summary["scoring"] in ("balanced_error", "absolute_error"):
            k += f", for the least {summary['scoring'].replace('_', ' ')}"
        if summary["fold_ks"]:
            k += f"; the folds chose {', '.join(map(str, summary['fold_ks'][:MOST_SHOWN]))}"
    model = [
        f"{summary['metric']} metric" + (f" with p = {summary['p']:g}" if summary["p"] else "")
    ]
    model += [f"scale {summary['scale']}", f"{summary['weights']} weights"]
    if summary["balanced"]:
        model.append("balanced classes")
    training = _plural(summary["n_train"], "row")
    if summary["reduce"]:
        training += f", of which --reduce {summary['reduce']} keeps {summary['n_kept']:,}"
    if summary["fold_ks"]:
        training += ", less one fold at a time"
    testing = evaluation.plan.description
    return [("k", k), ("Model", ", ".join(model)), ("Trained on", training), ("Tested on", testing)]


def _class_table(summary: Summary) -> str:
    classes, recall = summary["classes"], summary["recall"]
    header = ["", "tested", "recall"]
    rows = [
        [printable(label), f"{size:,}", "-" if recall[label] is None else f"{recall[label]:.1%}"]
        for label, size in summary["tested"].items()
    ]
    if len(classes) > MOST_SHOWN:
        tested = [place for place, label in enumerate(classes) if recall[label] is not None]
        worst = sorted(tested, key=lambda place: recall[classes[place]])[:MOST_SHOWN]
        title = f"The lowest recalls among {len(classes):,} classes (--json has the rest)"
        return f"{title}\n{_grid([header, *(rows[place] for place in worst)])}"
    header += map(printable, classes)
    for row, counts in zip(rows, summary["confusion"], strict=True):
        row += [f"{count:,}" for count in counts]
    title = "Recall and confusion matrix (a row is a true class, a column a predicted one)"
    return f"{title}\n{_grid([header, *rows])}"


def printable(text: str) -> str:
    """Escape the line breaks and terminal codes that a cell may hold."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_SHOWN:,} more" if len(names) > MOST_SHOWN else ""
    return printable(", ".join(names[:MOST_SHOWN])) + more


def _facts(facts: list[tuple[str, str]]) -> str:
    return "\n".join(f"{name:<12}{value}" for name, value in facts)


def _screen_width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _grid(rows: list[list[str]]) -> str:
    widths = [max(map(_screen_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        pads = [
            " " * (width - _screen_width(cell)) for cell, width in zip(row, widths, strict=True)
        ]
        numbers = [pad + cell for pad, cell in zip(pads[1:], row[1:], strict=True)]
        lines.append("  ".join([row[0] + pads[0], *numbers]))
    return "\n".join(lines)
