"""The one distance between two points.

Sums are explicit loops, left to right: the built-in ``sum`` is compensated from Python 3.12 on,
and so rounds differently.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, SupportsFloat

Point = list[float]
PointLike = Iterable[SupportsFloat]
PointsLike = Iterable[PointLike]
OneOrMany = SupportsFloat | Iterable[SupportsFloat]
Params = Mapping[str, Any] | None

EXPONENTS = {
    "euclidean": 2.0,
    "sqeuclidean": 2.0,
    "manhattan": 1.0,
    "cityblock": 1.0,
    "chebyshev": math.inf,
    "minkowski": 2.0,
    "seuclidean": 2.0,
    "mahalanobis": 2.0,
    "cosine": 2.0,
    "correlation": 2.0,
    "haversine": 2.0,
}
# Below this, terms that underflowed could have changed the last bit of a sum.
SMALLEST_ACCURATE_SUM = 2.0**-970
# The same for terms that are weighted afterwards.
SMALLEST_WEIGHTED_SUM = 2.0**-600
# Values within this factor of 1 can be squared and added without overflow or underflow.
SAFE_TO_SQUARE = 2.0**400


def add_up(values: Iterable[float]) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


def floats(values: PointLike) -> list[float]:
    return [float(value) for value in values]


def one_each(values: OneOrMany, length: int) -> list[float]:
    """Take ``length`` numbers as they are, or repeat a single one."""
    return floats(values) if isinstance(values, Iterable) else [float(values)] * length


def power(base: float, p: float) -> float:
    """``pow`` as C has it, where an overflow gives infinity."""
    try:
        return math.pow(base, p)
    except OverflowError:
        return math.inf


def term(gap: float, p: float) -> float:
    """``gap`` to the power ``p``, by square-and-multiply if ``p`` is whole."""
    if not p.is_integer() or p >= 2**31:
        return power(gap, p)
    result, remaining = 1.0, int(p)
    while remaining:
        if remaining % 2:
            result *= gap
        remaining //= 2
        gap *= gap
    return result


def sum_of_terms(gaps: list[float], p: float) -> float:
    return add_up(term(gap, p) for gap in gaps)


def root(total: float, p: float) -> float:
    return math.sqrt(total) if p == 2 else power(total, 1.0 / p)


def norm(gaps: list[float], p: float) -> float:
    """The Lp length of a vector whose entries are not negative."""
    if p == 1:
        return add_up(gaps)
    largest = max(gaps, default=0.0)
    if p == math.inf or largest in (0.0, math.inf):
        return largest
    total = sum_of_terms(gaps, p)
    if SMALLEST_ACCURATE_SUM <= total < math.inf:
        return root(total, p)
    return largest * root(sum_of_terms([gap / largest for gap in gaps], p), p)


def unit_vector(point: Point) -> Point:
    largest = max(abs(value) for value in point)
    if largest == 0:
        return point
    if not 1 / SAFE_TO_SQUARE <= largest <= SAFE_TO_SQUARE:
        point = [value / largest for value in point]
    length = math.sqrt(sum_of_terms(point, 2.0))
    return [value / length for value in point]


def cosine_distance(gaps: list[float]) -> float:
    """Half the squared chord. What is within rounding of 1 is 1, so that all right angles tie."""
    half = min(sum_of_terms(gaps, 2.0) / 2, 2.0)
    return 1.0 if abs(half - 1) <= (len(gaps) + 8) * 2.0**-52 else half


def centred(point: Point) -> Point:
    """Less its mean. The first value goes first, so that a constant row becomes exactly zero."""
    offsets = [value - point[0] for value in point]
    mean = add_up(offsets) / len(point)
    return [offset - mean for offset in offsets]


def weighted_norm(gaps: list[float], weights: list[float], p: float, is_rooted: bool) -> float:
    counted = [(gap, weight) for gap, weight in zip(gaps, weights, strict=True) if weight]
    if p == math.inf:
        return max((gap for gap, _ in counted), default=0.0)
    total = add_up(term(gap, p) * weight for gap, weight in counted)
    if p == 1 or not is_rooted:
        return total
    if SMALLEST_WEIGHTED_SUM <= total < math.inf:
        return root(total, p)
    return norm([gap * power(weight, 1 / p) for gap, weight in counted], p)


def cholesky(matrix: list[Point]) -> list[list[tuple[int, float]]]:
    """Rows of (axis, entry) whose outer products add up to the symmetric part of the matrix.

    Each pivot is the largest diagonal entry that rounding cannot account for.
    """
    axes = list(range(len(matrix)))
    rest = [[(matrix[i][j] + matrix[j][i]) / 2 for j in axes] for i in axes]
    noise = [len(axes) * 2.0**-50 * abs(matrix[i][i]) for i in axes]
    order, rows = [], []
    while places := [place for place, i in enumerate(axes) if rest[i][i] > noise[i]]:
        place = max(places, key=lambda place: rest[axes[place]][axes[place]])
        axes[0], axes[place] = axes[place], axes[0]
        row = {i: rest[axes[0]][i] / math.sqrt(rest[axes[0]][axes[0]]) for i in axes}
        for i in axes:
            for j in axes:
                rest[i][j] -= row[i] * row[j]
        rows.append(row)
        order.append(axes.pop(0))
    return [[(i, row[i]) for i in order + axes if i in row] for row in rows]


def mahalanobis(a: Point, b: Point, factor: list[list[tuple[int, float]]]) -> float:
    products = [add_up(entry * (a[i] - b[i]) for i, entry in row) for row in factor]
    return math.inf if any(map(math.isnan, products)) else norm(list(map(abs, products)), 2.0)


def on_sphere(latitude: float, longitude: float) -> Point:
    ring = math.cos(latitude)
    return [ring * math.cos(longitude), ring * math.sin(longitude), math.sin(latitude)]


def wrap(value: float, period: float) -> float:
    if period == 0:
        return value
    wrapped = value % period
    return 0.0 if wrapped == period else wrapped  # a tiny negative value rounds up to the period


def inner_product(a: Point, b: Point) -> float:
    """Minus the dot product, and never -0. Infinities that cancel count as an overflow."""
    total = add_up(x * y for x, y in zip(a, b, strict=True))
    return -math.inf if math.isnan(total) else 0.0 - total


def jaccard(a: Point, b: Point) -> float:
    """Of the columns where either is not zero, the share where only one is. 0 if there are none."""
    either = sum(x != 0 or y != 0 for x, y in zip(a, b, strict=True))
    only_one = sum((x != 0) != (y != 0) for x, y in zip(a, b, strict=True))
    return only_one / either if either else 0.0


def canberra(a: Point, b: Point) -> float:
    return add_up(abs(x - y) / (abs(x) + abs(y)) for x, y in zip(a, b, strict=True) if x or y)


def braycurtis(a: Point, b: Point) -> float:
    """Two rows of zeros are at 0. Opposite rows are infinitely far apart."""
    above = add_up(abs(x - y) for x, y in zip(a, b, strict=True))
    below = add_up(abs(x + y) for x, y in zip(a, b, strict=True))
    return above / below if below else math.inf if above else 0.0


def nan_euclidean(a: Point, b: Point) -> float:
    """Over the columns that both have, scaled up to all the columns. NaN if there are none."""
    gaps = [abs(x - y) for x, y in zip(a, b, strict=True) if not math.isnan(x - y)]
    if not gaps:
        return math.nan
    total, ratio = sum_of_terms(gaps, 2.0), len(a) / len(gaps)
    if total >= SMALLEST_ACCURATE_SUM and total * ratio < math.inf:
        return math.sqrt(total * ratio)
    return norm(gaps, 2.0) * math.sqrt(ratio)


def hamming(a: Point, b: Point) -> float:
    """The share of the columns whose values differ."""
    return sum(x != y for x, y in zip(a, b, strict=True)) / len(a)


def agreements(a: Point, b: Point) -> tuple[int, int, int, int]:
    """The columns that are not zero in both, only in ``a``, only in ``b``, and in neither."""
    pairs = [(x != 0, y != 0) for x, y in zip(a, b, strict=True)]
    both, only_a, only_b = map(pairs.count, [(True, True), (True, False), (False, True)])
    return both, only_a, only_b, len(pairs) - both - only_a - only_b


def dice(a: Point, b: Point) -> float:
    both, only_a, only_b, _ = agreements(a, b)
    return (only_a + only_b) / (2 * both + only_a + only_b or 1)


def rogerstanimoto(a: Point, b: Point) -> float:
    both, only_a, only_b, neither = agreements(a, b)
    return 2 * (only_a + only_b) / (both + neither + 2 * (only_a + only_b))


def russellrao(a: Point, b: Point) -> float:
    return (len(a) - agreements(a, b)[0]) / len(a)


def sokalsneath(a: Point, b: Point) -> float:
    both, only_a, only_b, _ = agreements(a, b)
    return 2 * (only_a + only_b) / (both + 2 * (only_a + only_b) or 1)


def yule(a: Point, b: Point) -> float:
    both, only_a, only_b, neither = map(float, agreements(a, b))
    unlike = only_a * only_b
    return 2 * unlike / (both * neither + unlike) if unlike else 0.0


def unpacked(point: Point) -> Point:
    return [int(byte) >> place & 1 for byte in point for place in range(8)]


def bit_hamming(a: Point, b: Point) -> float:
    return float(sum((int(x) ^ int(y)).bit_count() for x, y in zip(a, b, strict=True)))


def bit_jaccard(a: Point, b: Point) -> float:
    return jaccard(unpacked(a), unpacked(b))


# The metrics that are not a norm of the gaps between two placed points.
OWN_FORMULAS: dict[str, Callable[[Point, Point], float]] = {
    "braycurtis": braycurtis,
    "canberra": canberra,
    "nan_euclidean": nan_euclidean,
    "inner_product": inner_product,
    "jaccard": jaccard,
    "hamming": hamming,
    "matching": hamming,
    "dice": dice,
    "rogerstanimoto": rogerstanimoto,
    "sokalmichener": rogerstanimoto,
    "russellrao": russellrao,
    "sokalsneath": sokalsneath,
    "yule": yule,
    "bit_hamming": bit_hamming,
    "bit_jaccard": bit_jaccard,
}


def reportable(distances: list[float]) -> list[float]:
    if math.inf in distances or -math.inf in distances:
        raise OverflowError("a distance is too large for float64; rescale the data")
    return distances


class Space:
    """A metric and its periods: where points are placed, and how far apart they then are."""

    def __init__(
        self, metric: str | None, p: float | None, boxsize: OneOrMany | None, params: Params = None
    ) -> None:
        self.metric, self.params = metric or "minkowski", params or {}
        self.formula = OWN_FORMULAS.get(self.metric)
        self.p = float(p or (2 if self.formula else EXPONENTS[self.metric]))
        self.weights = None if self.params.get("w") is None else floats(self.params["w"])
        if self.metric == "seuclidean":
            self.weights = [1 / variance for variance in floats(self.params["V"])]
        if self.metric == "mahalanobis":
            factor = cholesky([floats(row) for row in self.params["VI"]])
            self.formula = lambda a, b: mahalanobis(a, b, factor)
        self.boxsize = 0.0 if boxsize is None else boxsize

    def periods(self, point: Point) -> list[float]:
        """The period of each axis; 0 where the axis is open."""
        return one_each(self.boxsize, len(point))

    def place(self, values: PointLike) -> Point:
        """The coordinates in which a point is measured."""
        point = floats(values)
        if self.metric == "cosine":
            return unit_vector(point)
        if self.metric == "correlation":
            return unit_vector(centred(point))
        if self.metric == "haversine":
            unit = math.pi / 180 if self.params.get("degrees") else 1.0
            return on_sphere(point[0] * unit, point[1] * unit)
        return [wrap(x, period) for x, period in zip(point, self.periods(point), strict=True)]

    def between(self, a: Point, b: Point) -> float:
        """The distance between two placed points, or infinity if float64 cannot hold it."""
        if self.formula:
            return self.formula(a, b)
        gaps = []
        for x, y, period in zip(a, b, self.periods(a), strict=True):
            gap = abs(x - y)
            gaps.append(min(gap, period - gap) if period else gap)
        if self.weights is not None:
            return weighted_norm(gaps, self.weights, self.p, self.metric != "sqeuclidean")
        if self.metric == "sqeuclidean":
            return sum_of_terms(gaps, 2.0)
        if self.metric in ("cosine", "correlation"):
            return cosine_distance(gaps) if any(a) and any(b) else 1.0
        if self.metric == "haversine":
            arc = 2 * math.asin(min(norm(gaps, 2.0) / 2, 1.0))
            return float(self.params.get("radius", 1)) * arc
        return norm(gaps, self.p)


def distance(
    a: PointLike,
    b: PointLike,
    metric: str | None = None,
    p: float | None = None,
    boxsize: OneOrMany | None = None,
    metric_params: Params = None,
) -> float:
    """Measure the distance between two points.

    Examples
    --------
    >>> distance([0, 0], [3, 4])
    5.0
    >>> distance([1, 1], [9, 2], "manhattan", boxsize=10)
    3.0
    """
    space = Space(metric, p, boxsize, metric_params)
    return reportable([space.between(space.place(a), space.place(b))])[0]


def cdist(
    a: PointsLike, b: PointsLike, metric: str | None = None, p: float | None = None, **params: Any
) -> list[list[float]]:
    """Measure the distance from each row of ``a`` to each row of ``b``.

    Examples
    --------
    >>> cdist([[0, 0]], [[3, 4], [0, 1]])
    [[5.0, 1.0]]
    """
    space = Space(metric, p, None, params)
    rows, columns = [space.place(x) for x in a], [space.place(y) for y in b]
    return [reportable([space.between(x, y) for y in columns]) for x in rows]
