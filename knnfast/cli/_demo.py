"""``knnfast demo``."""

from argparse import Namespace

import numpy as np

from knnfast.cli._model import Dataset, Settings
from knnfast.cli._progress import silent
from knnfast.cli._reporting import check_plot, present
from knnfast.cli._reporting.evaluation import evaluate, hold_out
from knnfast.cli._reporting.report import summarize
from knnfast.learn._tables.features import Feature, Features

N_ROWS, N_TESTED = 100_000, 50_000


def spirals() -> Dataset:
    """Three noisy arms that no straight line parts, with features in very different units."""
    random = np.random.default_rng(0)
    classes = ["alpha", "beta", "gamma"]
    arms = random.integers(len(classes), size=N_ROWS)
    radii = np.sqrt(random.random(N_ROWS))
    angles = 2 * np.pi * (radii + arms / len(classes))
    points = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    points += random.normal(scale=0.07, size=points.shape)
    source = f"three generated spirals: {N_ROWS:,} rows"
    data = Features(points * [1000, 1], [Feature("number")] * 2)
    return Dataset(data, arms, classes, ["x (mm)", "y (m)"], "arm", [source])


def run(options: Namespace) -> None:
    check_plot(options, [])
    dataset = spirals()
    evaluation = evaluate(dataset, hold_out(dataset, N_TESTED), Settings(), False, silent)
    speed = {"rows_per_second": N_TESTED / evaluation.seconds}
    present(evaluation, summarize(evaluation) | speed, options)
