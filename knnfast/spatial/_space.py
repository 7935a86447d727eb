"""What a tree holds: its engine, its box, and what is made from them on first use."""

from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.lenient import TimeUnits
from knnfast._base.metrics import placed, resolve_metric, with_periods
from knnfast._core.base import Measure
from knnfast._engines.protocol import Engine, build_engine
from knnfast._engines.tree import TreeEngine
from knnfast._parts import hits as _queries
from knnfast.spatial._arguments import check_inside_box
from knnfast.spatial._nodes import Layout

OPEN_EUCLIDEAN = resolve_metric(None, None)
PROBES, QUERIES_WORTH_A_PROBE = 8, 256
DENSE_SHARE = 0.1

Array = TypeVar("Array", bound=NDArray[Any])


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


class Space:
    def __init__(
        self,
        points: Points,
        leafsize: int,
        boxsize: NDArray[np.float64] | None,
        time_units: TimeUnits,
    ) -> None:
        self.time_units = time_units
        self.count: int = len(points)
        self.dims: int = points.shape[1]
        self.leafsize = leafsize
        self.boxsize = None if boxsize is None else _read_only(boxsize)
        self.euclidean = with_periods(OPEN_EUCLIDEAN, boxsize, self.dims)
        if self.euclidean.periods is not None:
            check_inside_box(points, self.euclidean.periods)
        self.engine = build_engine(points, self.euclidean, workers=1)

    def measure(self, p: float) -> Measure:
        if p == 2:
            return self.euclidean
        open_measure = resolve_metric(None, p)
        return Measure(open_measure.name, open_measure.p, self.euclidean.periods)

    def in_box_of(self, other: "Space") -> "Space":
        """These points, wrapped into the other's periodic box if it has a different one."""
        if other.dims != self.dims:
            raise ValueError(
                f"the trees have different dimensionality: {other.dims} and {self.dims}"
            )
        if self.time_units and other.time_units and self.time_units != other.time_units:
            raise ValueError(
                f"the trees count time in different units, by column {other.time_units} and "
                f"{self.time_units}; convert the data of one with astype"
            )
        periods = other.euclidean.periods
        if periods is None or (self.boxsize is not None and (periods == self.boxsize).all()):
            return self
        wrapped = placed(self.engine.points(), other.euclidean, 1)
        return Space(wrapped, self.leafsize, periods, self.time_units)

    def engine_for(
        self, measure: Measure, queries: Points | TreeEngine, radii: float | NDArray[np.float64]
    ) -> Engine:
        """A scan is quick while its screen rejects nearly all. For wider radii, a tree is."""
        if isinstance(self.engine, TreeEngine) or len(queries) < QUERIES_WORTH_A_PROBE:
            return self.engine
        points = queries.points() if isinstance(queries, TreeEngine) else queries
        step = len(points) // PROBES
        some_radii = radii if isinstance(radii, float) else radii[::step].copy()
        counts = _queries.count(self.engine, measure, points[::step].copy(), some_radii, None, 1)
        return self.tree_engine if counts.mean() > DENSE_SHARE * self.count else self.engine

    @property
    def as_queries(self) -> Points | TreeEngine:
        return self.engine if isinstance(self.engine, TreeEngine) else self.engine.points()

    @cached_property
    def tree_engine(self) -> TreeEngine:
        """A tree even where a scan serves the other searches."""
        if isinstance(self.engine, TreeEngine):
            return self.engine
        return TreeEngine(self.engine.points(), self.euclidean, workers=1)

    @cached_property
    def data(self) -> NDArray[np.float64]:
        return _read_only(np.asarray(self.engine.points(), np.float64).view())

    @cached_property
    def corners(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The least and the greatest value of each column."""
        data = self.data if self.count else np.zeros((1, self.dims))
        return _read_only(data.min(axis=0)), _read_only(data.max(axis=0))

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.data, self.leafsize)
