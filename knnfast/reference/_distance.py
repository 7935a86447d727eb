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
    "cosine": 2.0,
    "haversine": 2.0,
}
# Below this, terms that underflowed could have changed the last bit of a sum.
SMALLEST_ACCURATE_SUM = 2.0**-970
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


# The metrics that are not a norm of the gaps between two placed points.
OWN_FORMULAS: dict[str, Callable[[Point, Point], float]] = {
    "inner_product": inner_product,
    "jaccard": jaccard,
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
        self.boxsize = 0.0 if boxsize is None else boxsize

    def periods(self, point: Point) -> list[float]:
        """The period of each axis; 0 where the axis is open."""
        return one_each(self.boxsize, len(point))

    def place(self, values: PointLike) -> Point:
        """The coordinates in which a point is measured."""
        point = floats(values)
        if self.metric == "cosine":
            return unit_vector(point)
        if self.metric == "haversine":
            return on_sphere(*point)
        return [wrap(x, period) for x, period in zip(point, self.periods(point), strict=True)]

    def between(self, a: Point, b: Point) -> float:
        """The distance between two placed points, or infinity if float64 cannot hold it."""
        if self.formula:
            return self.formula(a, b)
        gaps = []
        for x, y, period in zip(a, b, self.periods(a), strict=True):
            gap = abs(x - y)
            gaps.append(min(gap, period - gap) if period else gap)
        if self.metric == "sqeuclidean":
            return sum_of_terms(gaps, 2.0)
        if self.metric == "cosine":
            return cosine_distance(gaps) if any(a) and any(b) else 1.0
        if self.metric == "haversine":
            return 2 * math.asin(min(norm(gaps, 2.0) / 2, 1.0))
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
