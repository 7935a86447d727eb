"""The kNN method for one column of labels or targets: scale, search, weigh, vote or average."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from knnfast.reference._distance import Point, PointsLike, add_up, floats
from knnfast.reference._search import knn

Label = Any
Weights = str | Callable[[list[float]], Iterable[float]]
ClassWeight = str | Mapping[Label, float] | None
Folds = Sequence[tuple[Sequence[int], Sequence[int]]]
Ballot = list[tuple[int, float]]  # (row, weight) for each neighbour of a query, nearest first


def fit_column(values: list[float], scale: str) -> tuple[float, float]:
    """What to subtract from a column and what to divide it by."""
    low, extent = min(values), max(values) - min(values)
    if extent == 0:
        return low, math.inf  # a constant column becomes 0 for every point
    if scale == "minmax":
        return low, extent
    fractions = [(value - low) / extent for value in values]  # whose squares cannot overflow
    mean = add_up(fractions) / len(values)
    variance = add_up((x - mean) * (x - mean) for x in fractions) / len(values)
    return low + mean * extent, math.sqrt(variance) * extent


def rescale(points: PointsLike, training: list[Point], scale: str | None) -> list[Point]:
    """Scale ``points`` by the columns of ``training``."""
    if scale is None:
        return [floats(point) for point in points]
    columns = [fit_column(list(values), scale) for values in zip(*training, strict=True)]
    return [
        [(x - offset) / unit for x, (offset, unit) in zip(floats(point), columns, strict=True)]
        for point in points
    ]


def weigh(distances: list[float], weights: Weights) -> list[float]:
    if callable(weights):
        given = floats(weights(distances))
        return [float(weight == math.inf) for weight in given] if math.inf in given else given
    if weights == "uniform":
        return [1.0] * len(distances)
    nearest = distances[0]
    if nearest == 0:
        return [1.0 if distance == 0 else 0.0 for distance in distances]
    return [nearest / distance for distance in distances]  # in proportion to 1 / distance


def collect_ballots(
    data: PointsLike,
    queries: PointsLike | None,
    k: int,
    row_weights: list[float],
    *,
    metric: str | None = None,
    p: float | None = None,
    metric_params: Mapping[str, Any] | None = None,
    scale: str | None = None,
    weights: Weights = "uniform",
) -> list[Ballot]:
    points = [floats(point) for point in data]
    mask = [weight > 0 for weight in row_weights]
    training = [point for point, counts in zip(points, mask, strict=True) if counts]
    if queries is not None:
        queries = rescale(queries, training, scale)
    scaled = rescale(points, training, scale)
    found = knn(scaled, queries, k, metric=metric, p=p, metric_params=metric_params, mask=mask)
    return [
        [
            (row, weight * row_weights[row])
            for row, weight in zip(rows, weigh(distances, weights), strict=True)
        ]
        for distances, rows in zip(*found, strict=True)
    ]


def tally(ballot: Iterable[tuple[int, float]], labels: Sequence[Label]) -> dict[Label, float]:
    """The total weight of each class, in the order of the classes' first members."""
    totals: dict[Label, float] = {}
    for row, weight in ballot:
        totals[labels[row]] = totals.get(labels[row], 0.0) + weight
    return totals


def weigh_rows(
    labels: Sequence[Label], sample_weight: Sequence[float] | None, class_weight: ClassWeight
) -> list[float]:
    weights = [1.0] * len(labels) if sample_weight is None else floats(sample_weight)
    if class_weight is None:
        return weights
    if isinstance(class_weight, str):  # "balanced": every class gets the same total weight
        totals = tally(enumerate(weights), labels)
        class_weight = {label: 1 / total for label, total in totals.items() if total > 0}
    return [w * class_weight.get(label, 1.0) for w, label in zip(weights, labels, strict=True)]


def classify(
    data: PointsLike,
    labels: Sequence[Label],
    queries: PointsLike | None,
    k: int = 5,
    *,
    sample_weight: Sequence[float] | None = None,
    class_weight: ClassWeight = None,
    ties: str = "first",
    **options: Any,
) -> list[Label]:
    """Give each query the label that weighs most among its k nearest neighbours.

    The options are those of `knnfast.classify`.

    Examples
    --------
    >>> classify([[0], [1], [5], [6]], ["low", "low", "high", "high"], [[2], [4]], k=3)
    ['low', 'high']
    """
    row_weights = weigh_rows(labels, sample_weight, class_weight)
    predicted = []
    for ballot in collect_ballots(data, queries, k, row_weights, **options):
        totals = tally(ballot, labels)
        most = max(totals.values())
        tied = [label for label, total in totals.items() if total == most]
        predicted.append(tied[0] if ties == "nearest" else min(tied))
    return predicted


def class_probabilities(
    data: PointsLike,
    labels: Sequence[Label],
    queries: PointsLike | None,
    k: int = 5,
    *,
    sample_weight: Sequence[float] | None = None,
    class_weight: ClassWeight = None,
    **options: Any,
) -> tuple[list[Label], list[list[float]]]:
    """List the classes in sorted order, and each one's share of each query's vote.

    Examples
    --------
    >>> class_probabilities([[0], [1], [2], [6]], ["a", "a", "a", "b"], [[2]], k=4)
    (['a', 'b'], [[0.75, 0.25]])
    """
    classes = sorted(set(labels))
    row_weights = weigh_rows(labels, sample_weight, class_weight)
    probabilities = []
    for ballot in collect_ballots(data, queries, k, row_weights, **options):
        totals = tally(ballot, labels)
        whole = add_up(weight for _, weight in ballot)
        probabilities.append([totals.get(label, 0.0) / whole for label in classes])
    return classes, probabilities


def regress(
    data: PointsLike,
    targets: Sequence[float],
    queries: PointsLike | None,
    k: int = 5,
    *,
    sample_weight: Sequence[float] | None = None,
    **options: Any,
) -> list[float]:
    """Give each query the weighted mean of its k nearest neighbours' targets.

    Examples
    --------
    >>> regress([[0], [1], [9]], [10, 20, 90], [[0.4]], k=2)
    [15.0]
    """
    row_weights = weigh_rows(targets, sample_weight, None)
    return [
        add_up(weight * float(targets[row]) for row, weight in ballot)
        / add_up(weight for _, weight in ballot)
        for ballot in collect_ballots(data, queries, k, row_weights, **options)
    ]


def take(values: Sequence[Any], rows: Iterable[int]) -> list[Any]:
    return [values[row] for row in rows]


def score(predicted: Sequence[Any], truth: Sequence[Any], scoring: str) -> float:
    pairs = list(zip(predicted, truth, strict=True))
    if scoring == "balanced_error":
        classes = [[guess != right for guess, right in pairs if right == c] for c in set(truth)]
        return math.fsum(sum(wrong) / len(wrong) for wrong in classes) / len(classes)
    losses: dict[str, Callable[[Any, Any], float]] = {
        "error": lambda guess, right: float(guess != right),
        "squared_error": lambda guess, right: (guess - right) * (guess - right),
        "absolute_error": lambda guess, right: abs(guess - right),
    }
    return add_up(losses[scoring](guess, right) for guess, right in pairs) / len(pairs)


def choose_k(
    data: Sequence[Point],
    labels: Sequence[Label],
    ks: Sequence[int],
    cv: Folds | None = None,
    task: str = "classify",
    *,
    scoring: str | None = None,
    **options: Any,
) -> tuple[int, list[int], list[float]]:
    """Predict held-out rows with each k in turn; return the best k, the ks and their errors.

    ``cv`` is a list of (train, test) rows, or None to leave out one row at a time.

    Examples
    --------
    >>> choose_k([[0], [1], [5], [6]], ["a", "a", "b", "b"], [1, 3])
    (1, [1, 3], [0.0, 1.0])
    """
    predict = classify if task == "classify" else regress
    if scoring is None and task == "classify":
        scoring = "balanced_error" if options.get("class_weight") == "balanced" else "error"
    errors = []
    for k in ks:
        if cv is None:
            truth, predicted = list(labels), predict(data, labels, None, k, **options)
        else:
            truth, predicted = [], []
            for train, test in cv:
                truth += take(labels, test)
                known = take(data, train), take(labels, train)
                predicted += predict(*known, take(data, test), k, **options)
        errors.append(score(predicted, truth, scoring or "squared_error"))
    _, best_k = min(zip(errors, ks, strict=True))
    return best_k, list(ks), errors


def edit(data: Sequence[Point], labels: Sequence[Label], k: int = 3, **options: Any) -> list[int]:
    """List the rows that their own neighbours classify correctly (Wilson 1972).

    A class that would vanish keeps its first row.

    Examples
    --------
    >>> edit([[0], [1], [2], [3], [8], [9], [10]], ["a", "a", "b", "a", "b", "b", "b"])
    [0, 1, 3, 4, 5, 6]
    """
    predicted = classify(data, labels, None, k, **options)
    kept = [row for row, label in enumerate(labels) if predicted[row] == label]
    vanished = set(labels) - set(take(labels, kept))
    return sorted(kept + [list(labels).index(label) for label in vanished])


def absorb(
    points: list[Point], labels: Sequence[Label], kept: list[int], **options: Any
) -> list[int]:
    """Go through the rows once, and keep each that the rows kept so far misclassify."""
    for row, point in enumerate(points):
        [[distance]], [[nearest]] = knn(take(points, kept), [point], **options)
        is_wrong = distance == math.inf or labels[kept[nearest]] != labels[row]
        if is_wrong and distance != 0 and row not in kept:
            kept = sorted([*kept, row])
    return kept


def condense(
    data: PointsLike, labels: Sequence[Label], *, scale: str | None = None, **options: Any
) -> list[int]:
    """List rows that are enough to classify all the rows by their nearest neighbour (Hart 1968).

    With ``scale``, that holds whether the scaling is fitted on all the rows or on those kept.

    Examples
    --------
    >>> condense([[0], [1], [4], [5], [6]], ["a", "a", "a", "b", "b"])
    [0, 2, 3]
    """
    points = [floats(point) for point in data]
    kept = sorted(list(labels).index(label) for label in set(labels))
    while True:
        grown = absorb(rescale(points, points, scale), labels, kept, **options)
        if grown == kept and scale is not None:
            grown = absorb(rescale(points, take(points, kept), scale), labels, kept, **options)
        if grown == kept:
            return kept
        kept = grown
