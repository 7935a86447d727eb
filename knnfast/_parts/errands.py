"""The tasks of a distributed search that sends a query only to the shards within its bound.

A query first visits its *home*, the shard that it comes from or lies nearest to. That bounds its
k-th distance, and it then visits the other shards whose boxes it reaches. No task changes its
arguments, as it may run again.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import Points
from knnfast._base.metrics import placed
from knnfast._core import outlines
from knnfast._core.base import Metric
from knnfast._engines.protocol import Floats, Rows
from knnfast._engines.settings import Settings
from knnfast._parts.nearest import merge_into, room_for_neighbors
from knnfast._parts.shards import Shard, aligned
from knnfast._results import MISSING, Neighbors

ROUTE_BITS = 64
LP_POWERS = ("square", "absolute", "largest", "whole_power", "real_power")
LP_ROOTS = ("square_root", "no_root", "pth_root", "arc")
# Far more than the rounding of a distance, and than what a sum can lose to underflow.
RELATIVE_MARGIN, ABSOLUTE_MARGIN = 1e-6, 1e-300


class Errand(NamedTuple):
    """Some queries, with an entry for each in every field."""

    slots: Rows  # their numbers among all the queries, ascending
    points: Points
    radii: Floats
    homes: NDArray[np.int32]
    routes: NDArray[np.uint64]  # bit n % 64 for each shard n that it must visit next

    def only(self, places: Rows) -> "Errand":
        return Errand._make(field.take(places, 0) for field in self)


class Piece(NamedTuple):
    """What some shards found for some queries."""

    slots: Rows
    found: Neighbors


def can_be_routed(metric: Metric) -> bool:
    """Whether distances are Lp norms between placed points or arcs, as `_reaches` needs."""
    definition = metric.definition
    if definition.engine or definition.directions or metric.p < 1:
        return False
    power, root = definition.formula(metric.p)
    return power in LP_POWERS and root in LP_ROOTS


def _reaches(radii: Floats, metric: Metric) -> Floats:
    """No row within a radius is farther than this along a placed axis.

    A norm is at least its largest gap, and an arc at least its chord.
    """
    with np.errstate(over="ignore"):
        lengths = (radii + ABSOLUTE_MARGIN) / metric.definition.params.get("radius", 1)
        lengths = np.sqrt(lengths) if metric.definition.is_squared else lengths
        wrapping = 0 if metric.periods is None else metric.periods.max()
        return np.asarray(lengths + RELATIVE_MARGIN * (lengths + RELATIVE_MARGIN * wrapping))


def outline(block: ArrayLike, settings: Settings, first_row: int) -> Floats:
    points = np.asarray(settings.points(block, "data", first_row))
    return outlines.box_around(placed(points, settings.metric, settings.workers))


def start(
    block: ArrayLike,
    max_distance: ArrayLike,
    homes: Floats | int,
    settings: Settings,
    name: str,
    first_query: int,
) -> Errand:
    """``homes`` is the shard that the block is, or else every shard's box."""
    metric, points = (
        settings.metric,
        np.asarray(settings.block_of_queries(block, name, first_query)),
    )
    count = len(points)
    radii = np.full(count, settings.radii(max_distance, "max_distance", count))
    if isinstance(homes, int):
        nearest = np.full(count, homes, np.int32)
    else:
        nearest = outlines.nearest_boxes(_placed(points, settings), aligned(homes), metric.periods)
    slots, routes = np.arange(first_query, first_query + count), np.zeros(count, np.uint64)
    return Errand(slots, points, radii, nearest, routes)


def _placed(points: Points, settings: Settings) -> Floats:
    return np.asarray(placed(aligned(points), settings.metric, settings.workers), np.float64)


def joined(errands: list[Errand]) -> Errand:
    return (
        errands[0]
        if len(errands) == 1
        else Errand(*map(np.concatenate, zip(*errands, strict=True)))
    )


def at_home(shard: Shard, max_distance: ArrayLike, k: int, first_row: int) -> list[Piece]:
    """A shard's answer to its own rows."""
    found = shard.nearest(None, max_distance, k, "data", first_row)
    return [Piece(np.arange(first_row, first_row + len(found.indices)), found)]


def onward(errand: Errand, pieces: list[Piece], boxes: Floats, settings: Settings) -> Errand:
    """Of consecutive queries, those that must go on from home, bounded by what they found there."""
    radii = errand.radii.copy()
    for slots, found in pieces:
        places = slice(None) if len(slots) == len(radii) else slots - errand.slots[0]
        radii[places] = np.minimum(radii[places], found.distances[:, -1])
    routes = _routes(errand.points, radii, errand.homes, boxes, settings)
    going = np.flatnonzero(routes != 0)
    return errand._replace(radii=radii, routes=routes).only(going)


def _routes(
    points: Points, radii: Floats, homes: NDArray[np.int32], boxes: Floats, settings: Settings
) -> NDArray[np.uint64]:
    where, metric = _placed(points, settings), settings.metric
    reaches = _reaches(radii, metric)
    return outlines.routes(where, reaches, aligned(homes), aligned(boxes), metric.periods)


def visit(shard: Shard, errand: Errand, boxes: Floats | None, number: int, k: int) -> list[Piece]:
    """Search for the queries that reach this shard, or without ``boxes``, whose home it is."""
    if boxes is None:
        chosen = np.flatnonzero(errand.homes == number)
    else:
        chosen = np.flatnonzero(errand.routes & np.uint64(1 << number % ROUTE_BITS) != 0)
    if boxes is not None and len(boxes) > ROUTE_BITS:  # other shards have the same bit
        _, points, radii, homes, _ = errand.only(chosen)
        own_box = boxes[number : number + 1]
        chosen = chosen[_routes(points, radii, homes - number, own_box, shard.settings) != 0]
    if not len(chosen):
        return []
    radii = errand.radii[chosen]
    limit = math.inf if radii.min() == math.inf else radii
    found = shard.nearest(errand.points.take(chosen, axis=0), limit, k, "queries", 0)
    if len(useful := np.flatnonzero(found.indices[:, 0] != MISSING)) < len(chosen):
        chosen, found = chosen[useful], _taken(found, useful)
    return [Piece(errand.slots[chosen], found)]


def gathered(parts: list[list[Piece]], workers: int | None, span: range, k: int) -> list[Piece]:
    """Pieces of the queries in ``span``. They are merged once that takes less memory."""
    pieces = [piece for part in parts for piece in part]
    if sum(len(piece.slots) for piece in pieces) <= len(span):
        return pieces
    return [Piece(np.arange(span.start, span.stop), merged([pieces], workers, span, k))]


def merged(parts: list[list[Piece]], workers: int | None, span: range, k: int) -> Neighbors:
    """All that the pieces have for the queries in ``span``."""
    best, is_filled = room_for_neighbors(len(span), k), np.zeros(len(span), np.bool_)
    for slots, whole in (piece for part in parts for piece in part):
        first, last = slots.searchsorted([span.start, span.stop])
        if first == last:
            continue
        places, found = (
            slots[first:last] - span.start,
            [aligned(each[first:last]) for each in whole],
        )
        if is_filled[places].any():
            _empty(best, places[~is_filled[places]])
            both = _taken(best, places)
            merge_into(both, Neighbors(*found), 0, workers)
            found = list(both)
        where = slice(None) if len(places) == len(span) else places
        best.distances[where], best.indices[where], is_filled[where] = *found, True
    _empty(best, np.flatnonzero(~is_filled))
    return best


def _taken(found: Neighbors, places: Rows) -> Neighbors:
    return Neighbors(found.distances.take(places, axis=0), found.indices.take(places, axis=0))


def _empty(found: Neighbors, places: Rows) -> None:
    found.distances[places], found.indices[places] = math.inf, MISSING
