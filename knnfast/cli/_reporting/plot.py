"""Draw an evaluation: error against k, the mistakes, and for two features the regions."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from knnfast._base.files import whole_file
from knnfast.cli._reporting.evaluation import Evaluation
from knnfast.cli._reporting.report import MOST_SHOWN, Summary, printable
from knnfast.learn._types import Integers

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
# Matplotlib's own font has no Chinese, Japanese or Korean. These come with the usual systems.
EAST_ASIAN_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Hiragino Sans GB", "WenQuanYi Zen Hei")
GRID_SIDE = 300
MOST_DOTS = 1500
MOST_ANNOTATED = 12
LONGEST_NAME = 24


def image_format(path: Path) -> str:
    suffix = path.suffix.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise ValueError(f"--plot {path} must end in one of .{', .'.join(FORMATS)}")
    return suffix


def draw(evaluation: Evaluation, summary: Summary, path: Path) -> None:
    installed = font_manager.get_font_names()
    fonts = ["DejaVu Sans", *(font for font in EAST_ASIAN_FONTS if font in installed)]
    with matplotlib.rc_context({"font.family": fonts, "text.parse_math": False}):
        figure = make_figure(evaluation, summary)
        with whole_file(path) as file:
            figure.savefig(file, format=image_format(path), dpi=120)


def make_figure(evaluation: Evaluation, summary: Summary) -> Figure:
    panels = []
    if evaluation.curve:
        panels.append(_draw_curve)
    if evaluation.dataset.classes is None:
        panels.append(_draw_fit)
    elif summary["confusion"]:
        panels.append(_draw_confusion)
    if [each.kind for each in evaluation.dataset.data.columns] == ["number"] * 2:
        panels.append(_draw_regions)
    figure = Figure(figsize=(5 * max(len(panels), 1), 4.6), layout="constrained")
    for place, panel in enumerate(panels):
        panel(figure.add_subplot(1, len(panels), place + 1), evaluation, summary)
    return figure


def _drawable(names: Iterable[str], noun: str) -> list[str]:
    """Shorten names, and number those that the installed fonts would draw as empty boxes."""
    letters: set[int] = set()
    for family in matplotlib.rcParams["font.family"]:
        file = font_manager.findfont(font_manager.FontProperties(family=[family]))
        letters.update(font_manager.get_font(file).get_charmap())
    return [
        name[:LONGEST_NAME] if letters.issuperset(map(ord, name)) else f"{noun} {place + 1}"
        for place, name in enumerate(map(printable, names))
    ]


def _some(n_rows: int) -> Integers:
    return np.random.default_rng(0).permutation(n_rows)[:MOST_DOTS]


def _draw_curve(axes: Axes, evaluation: Evaluation, summary: Summary) -> None:
    assert evaluation.curve is not None
    _, ks, errors = evaluation.curve
    if evaluation.dataset.classes is None:
        is_squared = summary["scoring"] == "squared_error"
        errors = np.sqrt(errors) if is_squared else errors
        axes.set_ylabel("RMSE" if is_squared else "MAE")
    else:
        axes.set_ylabel("error rate" if summary["scoring"] == "error" else "balanced error")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.plot(ks, errors, marker="o", markersize=4)
    axes.axvline(summary["k"], color="gray", linestyle="--", label=f"k = {summary['k']}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(title="Leave-one-out error on the training rows", xlabel="k")
    axes.legend()


def _draw_confusion(axes: Axes, evaluation: Evaluation, summary: Summary) -> None:
    counts = np.array(summary["confusion"])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    title = f"Confusion on the test rows ({summary['error_rate']:.2%} wrong)"
    axes.set(title=title, xlabel="predicted class", ylabel="true class")
    if len(counts) <= MOST_SHOWN:
        names, size = _drawable(summary["classes"], "class"), min(10, 200 / len(counts))
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if max(map(len, names)) > 2 else {}
        axes.set_xticks(range(len(names)), names, fontsize=size, **slant)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    if len(counts) <= MOST_ANNOTATED:
        for (row, column), count in np.ndenumerate(counts):
            color, size = (
                "white" if shares[row, column] > 0.5 else "black",
                min(10, 80 / len(counts)),
            )
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=color, size=size)


def _draw_fit(axes: Axes, evaluation: Evaluation, summary: Summary) -> None:
    rows = _some(len(evaluation.truth))
    axes.scatter(evaluation.truth[rows], evaluation.predicted[rows], s=10, alpha=0.5)
    axes.axline((evaluation.truth[0], evaluation.truth[0]), slope=1, color="gray", linewidth=1)
    axes.set(title=f"The test rows (RMSE {summary['rmse']:.4g})", xlabel="true", ylabel="predicted")


def _draw_regions(axes: Axes, evaluation: Evaluation, summary: Summary) -> None:
    dataset, trained = evaluation.dataset, evaluation.trained
    points = dataset.data.values
    low, high = (np.nan_to_num(extreme.reduce(points)) for extreme in (np.fmin, np.fmax))
    margin = np.where(high > low, 0.04 * (high - low), 0.5)
    low, high = low - margin, high + margin
    if trained.settings.how.metric == "haversine":
        pole = 90 if (summary["metric_params"] or {}).get("degrees") else np.pi / 2
        low[0], high[0] = np.clip([low[0], high[0]], -pole, pole)
    grid = np.stack(np.meshgrid(*np.linspace(low, high, GRID_SIDE).T), axis=-1).reshape(-1, 2)
    regions = trained.predict(grid)

    colors: dict[str, Any] = {"vmin": dataset.targets.min(), "vmax": dataset.targets.max()}
    if dataset.classes is not None:
        n_classes = len(dataset.classes)
        palette = matplotlib.colormaps["tab10" if n_classes <= 10 else "turbo"]
        colors = {"cmap": palette, "vmin": -0.5, "vmax": max(n_classes, 10) - 0.5}
    image = axes.imshow(
        regions.reshape(GRID_SIDE, GRID_SIDE),
        extent=(low[0], high[0], low[1], high[1]),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        alpha=0.3,
        **colors,
    )
    rows = trained.rows[_some(len(trained.rows))]
    x, y = points[rows].T
    dots = axes.scatter(x, y, c=dataset.targets[rows], s=7, **colors)
    x_name, y_name = _drawable(dataset.features, "feature")
    title = "Predictions" if dataset.classes is None else "Decision regions"
    axes.set(title=f"{title} and training rows", xlabel=x_name, ylabel=y_name)
    if dataset.classes is None:
        axes.figure.colorbar(dots, label=_drawable([dataset.label], "label")[0])
    elif len(dataset.classes) <= MOST_ANNOTATED:
        names = _drawable(dataset.classes, "class")
        patches = [Patch(color=color) for color in image.to_rgba(np.arange(len(names)))]
        axes.legend(patches, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
