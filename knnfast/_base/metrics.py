"""A record for each metric. Nothing else in the package knows a metric by its name."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from numbers import Real
from types import MappingProxyType, NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.bits import Counting, check_bytes, fill_by_counting
from knnfast._base.checks import VALUES_A_PASS, Points, as_choice, as_floats, refuse_first
from knnfast._base.formulas import check_addable, fill_centred
from knnfast._base.parameters import (
    Frozen,
    as_frozen,
    as_parameter,
    as_sphere_radius,
    as_switch,
    as_variances,
    as_weights,
    factored,
    gap_scales,
)
from knnfast._base.threads import run_chunks
from knnfast._core.base import Metric, place_on_sphere
from knnfast._core.formulas import Formula

# A latitude may be past its pole by the rounding of float16. A map whose longitudes run from 0 to
# 360 degrees may be padded by half a turn.
LARGEST_ANGLES = np.array([math.pi / 2, 3 * math.pi]) * (1 + 2.0**-10)

Params = Mapping[str, Any]
Fill = Callable[[NDArray[np.float64], Points, Points, Metric, int | None], None]


def as_given(_: float) -> tuple[str, str]:
    """The formula of a metric whose own engine offers the collector finished distances."""
    return "absolute", "as_given"


def _lp_formula(p: float) -> tuple[str, str]:
    if p == 2:
        return "square", "square_root"
    if p in (1, math.inf):
        return "absolute" if p == 1 else "largest", "no_root"
    return "whole_power" if p.is_integer() and p < 2**31 else "real_power", "pth_root"


class Definition(NamedTuple):
    name: str
    p: float  # the exponent of its terms
    takes_p: bool = False  # whether that is only a default
    # From p, the power and the root, as _core/metric/ names them.
    formula: Callable[[float], tuple[str, str]] = _lp_formula
    is_squared: bool = False  # whether distances grow as the squares of lengths
    # Raises for points outside the domain, given their name and the number of their first row.
    check: Callable[[NDArray[Any], str, int], None] | None = None
    # Maps points to the coordinates where they are measured, given the workers.
    place: Callable[[Points, int | None], Points] | None = None
    placed_dims: int | None = None  # if that changes the number of columns
    # Whether placing only makes unit vectors, which the scan and cdist can do as they read.
    directions: bool = False
    # Each also screens by whatever suits the formula.
    engines: tuple[str, ...] = ("kd_tree", "brute")
    engine: str | None = None  # one of its own, by its name in _engines/choose.py
    # A cdist of its own. It fills a table from two sets of checked points, given the workers.
    fill: Fill | None = None
    sparse: str | None = None  # what the sparse engine measures, as _core/sparse/rows.h names it
    is_signed: bool = False  # whether distances, and so radii, may be negative
    takes_nan: bool = False
    parameters: tuple[str, ...] = ()  # the names that it takes
    # Checks the parameters, given p and the number of columns. Returns the record that has them.
    configure: Callable[["Definition", Params, float, int], "Definition"] | None = None
    params: Params = MappingProxyType({})  # as checked: numbers, and read-only arrays
    own_formula: Formula | None = None  # for the engines in _engines/formulas/
    counting: Counting | None = None  # for the bit engine


def _unit_vectors(points: Points, workers: int | None) -> Points:
    units = np.empty(points.shape)
    work = partial(place_on_sphere, points, False, units)
    run_chunks(work, len(points), workers, seconds=2e-9 * points.shape[1])
    return units


def _sphere_vectors(angles: Points, workers: int | None) -> Points:
    units = np.empty((len(angles), 3))
    run_chunks(partial(place_on_sphere, angles, True, units), len(angles), workers, seconds=3e-8)
    return units


def _from_degrees(angles: Points, workers: int | None) -> Points:
    return _sphere_vectors(np.multiply(angles, math.pi / 180, dtype=np.float64), workers)


def _check_angles(points: NDArray[Any], name: str, first_row: int, degrees: bool = False) -> None:
    if points.shape[1] != 2:
        raise ValueError(
            f"haversine needs 2 columns, latitude and longitude, but {name} has {points.shape[1]}"
        )
    largest = np.degrees(LARGEST_ANGLES) if degrees else LARGEST_ANGLES
    if (beyond := np.abs(points, dtype=np.float64) > largest).any():
        fault = (
            "a latitude beyond ±90 or a longitude beyond ±540 (haversine takes latitude first)"
            if degrees
            else "a latitude beyond ±pi/2 or a longitude beyond ±3pi (haversine takes latitude "
            "first, in radians: use np.radians on degrees, or the parameter degrees=True)"
        )
        refuse_first(beyond, name, fault, first_row)


def _on_sphere(definition: Definition, given: Params, p: float, dims: int) -> Definition:
    params: dict[str, Any] = {}
    if as_switch(given.get("degrees", False), "degrees"):
        check, params["degrees"] = partial(_check_angles, degrees=True), True
        definition = definition._replace(check=check, place=_from_degrees)
    if "radius" in given:
        params["radius"] = as_sphere_radius(given["radius"])
    return definition._replace(params=params)


def _by_formula(definition: Definition, formula: Formula, engine: str, **more: Any) -> Definition:
    return definition._replace(formula=as_given, own_formula=formula, engine=engine, **more)


def _plain(name: str, engine: str, **more: Any) -> Definition:
    """A metric that has a formula of the same name, and no parameters."""
    definition = Definition(name, p=2, **more)
    return _by_formula(definition, Formula(name, Metric(EUCLIDEAN, 2, 0)), engine)


def _weighted(
    definition: Definition, weights: NDArray[np.float64], p: float, params: Params
) -> Definition:
    axes = np.flatnonzero(weights)
    weights = np.ones(len(axes)) if p == math.inf else weights[axes]
    norm = Metric(definition, p, len(axes))
    formula = Formula("weighted", norm, axes, weights, gap_scales(weights, p))
    return _by_formula(definition, formula, "proxies", params=params)


def _with_weights(definition: Definition, given: Params, p: float, dims: int) -> Definition:
    if not given:
        return definition
    weights = as_weights(given["w"], dims, p)
    return _weighted(definition, weights, p, {"w": weights})


def _required(given: Params, definition: Definition, meaning: str) -> Any:
    if not given:
        raise ValueError(
            f"metric={definition.name!r} needs the parameter {definition.parameters[0]}, "
            f"{meaning}. It is never estimated, as the answer would then depend on the batch"
        )
    return given[definition.parameters[0]]


def _with_variances(definition: Definition, given: Params, p: float, dims: int) -> Definition:
    variances = as_variances(_required(given, definition, "the variance of each column"), dims)
    return _weighted(definition, 1 / variances, p, {"V": variances})


def _with_matrix(definition: Definition, given: Params, p: float, dims: int) -> Definition:
    values = _required(given, definition, "the inverse of the covariance matrix")
    matrix = as_parameter(values, "VI", (dims, dims))
    axes, factor = factored(matrix)
    formula = Formula("factored", Metric(EUCLIDEAN, 2, dims), axes, factor=factor)
    return _by_formula(definition, formula, "proxies", params={"VI": matrix})


def _lp(name: str, p: float, **more: Any) -> Definition:
    return Definition(name, p, parameters=("w",), configure=_with_weights, sparse="of_gaps", **more)


def _counted(name: str, coefficient: str = "", reading: str = "truths", **more: Any) -> Definition:
    more |= {"counting": Counting(coefficient or name, reading), "fill": fill_by_counting}
    return Definition(name, p=2, formula=as_given, engines=("brute",), engine="bits", **more)


EUCLIDEAN = _lp("euclidean", p=2)
COSINE = Definition(
    "cosine",
    p=2,
    formula=lambda _: ("square", "halved"),
    is_squared=True,
    place=_unit_vectors,
    directions=True,
    sparse="of_gaps",
)

DEFINITIONS = {
    each.name: each
    for each in [
        EUCLIDEAN,
        _lp("sqeuclidean", p=2, formula=lambda _: ("square", "no_root"), is_squared=True),
        _lp("manhattan", p=1),
        _lp("chebyshev", p=math.inf),
        _lp("minkowski", p=2, takes_p=True),
        Definition("seuclidean", p=2, parameters=("V",), configure=_with_variances),
        Definition("mahalanobis", p=2, parameters=("VI",), configure=_with_matrix),
        COSINE,
        Definition(
            "correlation",
            p=2,
            formula=as_given,
            check=check_addable,
            engine="centred",
            fill=partial(fill_centred, Metric(COSINE, 2, 0)),
        ),
        Definition(
            "haversine",
            p=2,
            formula=lambda _: ("square", "arc"),
            check=_check_angles,
            place=_sphere_vectors,
            placed_dims=3,
            parameters=("degrees", "radius"),
            configure=_on_sphere,
        ),
        _counted("hamming", reading="categories"),
        _counted("jaccard", sparse="of_sets"),
        *map(_counted, ["dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]),
        _counted("sokalmichener", "rogerstanimoto"),
        _counted("bit_hamming", "mismatches", "packed", check=check_bytes),
        _counted("bit_jaccard", "jaccard", "packed", check=check_bytes),
        _plain(
            "inner_product", "formula", engines=("brute",), is_signed=True, sparse="of_products"
        ),
        _plain("canberra", "proxies", check=check_addable),
        _plain("braycurtis", "proxies", check=check_addable),
        _plain("nan_euclidean", "formula", engines=("brute",), takes_nan=True),
    ]
}
DEFINITIONS["cityblock"] = DEFINITIONS["manhattan"]
DEFINITIONS["matching"] = DEFINITIONS["hamming"]


def resolve_metric(
    name: str | None,
    p: float | None = None,
    dims: int = 0,
    boxsize: ArrayLike | None = None,
    params: Params | None = None,
) -> Metric:
    """The metric for points of ``dims`` columns, which only a search and parameters need."""
    if p is None and boxsize is None and params is None and (name is None or type(name) is str):
        return _metric_named(name, dims)
    is_plain = (
        boxsize is None and type(p) in (int, float, NoneType) and type(name) in (str, NoneType)
    )
    if is_plain and (frozen := as_frozen(params)):
        return _metric_with(name, p, dims, frozen)
    return _checked_metric(name, p, dims, boxsize, params)


@lru_cache(maxsize=8)
def _metric_with(name: str | None, p: float | None, dims: int, frozen: Frozen) -> Metric:
    """Checking parameters and factoring a matrix take longer than a small call."""
    params = {key: np.frombuffer(data, dtype).reshape(shape) for key, dtype, shape, data in frozen}
    return _checked_metric(name, p, dims, None, params)


@lru_cache
def _metric_named(name: str | None, dims: int) -> Metric:
    """Remembered for the calls that take microseconds."""
    return _checked_metric(name, None, dims, None, None)


def _checked_metric(
    name: str | None, p: float | None, dims: int, boxsize: ArrayLike | None, params: Params | None
) -> Metric:
    if name is None:
        name = "euclidean" if p is None else "minkowski"
    definition = DEFINITIONS[as_choice(name, "metric", tuple(DEFINITIONS))]
    if p is None:
        p = definition.p
    elif isinstance(p, bool) or not isinstance(p, Real):
        raise TypeError(f"p must be a number, but is {p!r}")
    elif not float(p) > 0:  # a fraction or a long double may round to 0
        raise ValueError(f"p must be above 0, but is {p}")
    elif not definition.takes_p and p != definition.p:
        raise ValueError(f"p={p} conflicts with metric={name!r}; use metric='minkowski' or omit p")
    given = {} if params is None else _known_params(params, definition)
    if definition.configure:
        definition = definition.configure(definition, given, float(p), dims)
    periods = None if boxsize is None else _as_periods(boxsize, definition, dims)
    return Metric(definition, float(p), dims, periods)


def _known_params(params: Params, definition: Definition) -> Params:
    if not isinstance(params, Mapping):
        raise TypeError(f"metric_params must be a dict, but is {params!r}")
    for name in params:
        if name not in definition.parameters:
            known = " and ".join(definition.parameters) or "none"
            raise TypeError(f"metric={definition.name!r} has no parameter {name!r}; it has {known}")
    return {name: value for name, value in params.items() if value is not None}


def _as_periods(
    boxsize: ArrayLike, definition: Definition, dims: int
) -> NDArray[np.float64] | None:
    if definition.place or definition.engine:
        other = "weights" if "w" in definition.params else f"metric={definition.name!r}"
        raise ValueError(f"boxsize works with the Lp metrics, not with {other}")
    periods = as_floats(boxsize, "boxsize", dims, "column")
    if not (np.isfinite(periods) & (periods >= 0)).all():
        raise ValueError(f"boxsize must be finite and not negative, but is {boxsize!r}")
    periods.flags.writeable = False
    return periods if periods.any() else None


def check_domain(points: NDArray[Any], metric: Metric, name: str, first_row: int = 0) -> None:
    """Refuse the finite points that the metric cannot measure."""
    if check := metric.definition.check:
        step = VALUES_A_PASS // points.shape[1] + 1
        for start in range(0, max(len(points), 1), step):
            check(np.asarray(points[start : start + step]), name, first_row + start)


def placed(points: Points, metric: Metric, workers: int | None) -> Points:
    """The points in the coordinates where they are measured, which may be the same array."""
    if metric.periods is not None:
        return _wrapped(points, metric.periods)
    place = metric.definition.place
    assert not metric.definition.engine, "the tree and the scan cannot measure this metric"
    return points if place is None else place(points, workers)


def placed_for_reading(points: Points, metric: Metric, workers: int | None) -> Points:
    """The same for the scan and cdist, which make unit vectors themselves."""
    return points if metric.definition.directions else placed(points, metric, workers)


def _wrapped(points: Points, periods: NDArray[np.float64]) -> Points:
    if not len(points) or (points.min() >= 0 and float(points.max()) < min(periods.tolist())):
        return points
    wrapped = points
    for axis in np.flatnonzero(periods):
        column, period = points[:, axis], periods[axis]
        if column.min() < 0 or float(column.max()) >= period:
            wrapped = points.astype(np.float64) if wrapped is points else wrapped
            column = np.mod(wrapped[:, axis], period)
            column[column == period] = 0  # a tiny negative value rounds up to the period
            wrapped[:, axis] = column
    return wrapped
