"""What a tree holds: its engine, its box, and what is made from them on first use."""

from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import Points
from knnfast._base.lenient import TimeUnits
from knnfast._base.metrics import placed, resolve_metric
from knnfast._core.base import Metric
from knnfast._core.small import knn_of_few
from knnfast._engines.choose import build_engine
from knnfast._engines.costs import ALWAYS_A_TREE_DIMS
from knnfast._engines.protocol import Engine, Ranking
from knnfast._engines.tree import TreeEngine
from knnfast.spatial._arguments import check_inside_box
from knnfast.spatial._nodes import Layout

MOST_UNINDEXED_ROWS = 256

Array = TypeVar("Array", bound=NDArray[Any])


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


class Space:
    count: int
    dims: int

    def __init__(
        self,
        points: Points,
        leafsize: int,
        boxsize: NDArray[np.float64] | None,
        time_units: TimeUnits,
    ) -> None:
        self.time_units, self.leafsize = time_units, leafsize
        self.count, self.dims = points.shape
        self.boxsize = None if boxsize is None else _read_only(boxsize)
        self.euclidean = resolve_metric(None, None, self.dims, boxsize)
        self._last_metric = 2.0, self.euclidean
        if boxsize is None and 0 < self.count <= MOST_UNINDEXED_ROWS and points.itemsize >= 4:
            self._unindexed, self._is_searched = points.copy(), False
            return
        if self.euclidean.periods is not None:
            check_inside_box(points, self.euclidean.periods)
        self.engine = self._indexed(points)
        self.nearest_to_few = self.engine.nearest_to_few  # type: ignore[method-assign]

    @cached_property
    def engine(self) -> Engine:
        return self._indexed(self._unindexed)

    def _indexed(self, points: Points) -> Engine:
        if self.dims <= ALWAYS_A_TREE_DIMS:  # choosing would slow small trees
            return TreeEngine(points, self.euclidean, workers=1)
        return build_engine(points, self.euclidean, workers=1)

    def nearest_to_few(self, metric: Metric, queries: object, k: object) -> Ranking | None:
        """As the engine's. A small tree is often searched only once, and then needs no engine."""
        if self._is_searched or queries is None:
            return self.engine.nearest_to_few(metric, queries, k)
        self._is_searched = True
        return knn_of_few(self._unindexed, queries, k, metric)

    def metric(self, p: float) -> Metric:
        if p == 2:
            return self.euclidean
        last_p, metric = self._last_metric  # a loop of small calls asks for the same one each time
        if type(p) is not type(last_p) or p != last_p:
            metric = resolve_metric(None, p, self.dims, self.boxsize)
            self._last_metric = p, metric
        return metric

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
