"""The groups that links within a radius make, and DBSCAN's clusters, which are built on them.

Searches have no queries and one radius. Memory is in proportion to the rows, never to the links.
"""

import math
import sys

import numpy as np
from numpy.typing import NDArray

from knnfast._base.threads import run_chunks
from knnfast._core.graph import Components
from knnfast._core.tree import Tree
from knnfast._engines.choose import build_engine
from knnfast._engines.protocol import Counts, Engine, Floats, Rows, Search
from knnfast._parts import hits
from knnfast._parts.part import Part
from knnfast._parts.walks import stream_hits, tree_to_walk

Flags = NDArray[np.bool_]

SECONDS_A_BLOCK = 1e-7  # the radius decides, and the clock corrects this
PROBES = 16
# A group is a crowd if it has this many rows, and this share of them all. Fewer hits for each row
# take less time to list than the scan takes to find them.
LEAST_CROWD, SHARE_OF_A_CROWD = 128, 1 / 256
# In dense data, a sample shows that most rows are cores. Each is this many times the one before.
GROWTH_OF_SAMPLES = 32


def components(engine: Engine, search: Search) -> Rows:
    """A label for each row. Groups are numbered by their lowest rows, and a hidden row has -1."""
    return _linked(engine, search, tree_to_walk(engine, search)).labels()


def clusters(
    engine: Engine, search: Search, min_samples: int, weights: Floats | None
) -> tuple[Rows, Flags]:
    """DBSCAN's labels, and which rows are cores. Any other row joins its lowest near cluster."""
    tree = tree_to_walk(engine, search)
    is_core = _cores(engine, search, tree, min_samples, weights)
    search = search._replace(mask=is_core)
    groups = _linked(engine, search, tree)
    labels = groups.labels()
    if is_core.all() or not is_core.any():
        return labels, is_core
    if tree is not None:
        groups.aim_at_borders()
        _sweep(groups, search)
        return labels, is_core
    others = np.flatnonzero(~is_core)

    def take_lowest(queries: Rows, rows: Rows) -> None:
        starts = _starts(queries)
        labels[others[queries[starts]]] = np.minimum.reduceat(labels[rows], starts)

    stream_hits(engine, search._replace(queries=engine.points(~is_core)), take_lowest)
    return labels, is_core


def _starts(queries: Rows) -> Rows:
    return np.flatnonzero(np.diff(queries, prepend=-1))


def _sweep(groups: Components, search: Search) -> None:
    run_chunks(groups.run, groups.blocks, search.workers, SECONDS_A_BLOCK)


def _linked(engine: Engine, search: Search, tree: Tree | None) -> Components:
    groups = Components(len(engine), search.metric, tree, search.mask, float(search.radii))
    if tree is None:
        _link_by_hits(groups, engine, search)
        return groups
    for level in range(groups.height + 1):
        groups.aim_to_link(level)
        _sweep(groups, search)
        groups.settle()
    return groups


def _link_by_hits(groups: Components, engine: Engine, search: Search) -> None:
    """Only links between two pending rows are unknown. Crowds go first, as they have the most."""
    pending = np.ones(len(engine), np.bool_) if search.mask is None else search.mask.copy()
    crowd, has_probed = max(LEAST_CROWD, SHARE_OF_A_CROWD * len(engine)), False
    of_row = groups.groups[: len(engine)]
    while len(rows := np.flatnonzero(pending)) > crowd:
        sizes = np.bincount(of_row[rows])
        if sizes.max() >= crowd:
            members = pending & (of_row == sizes.argmax())
            pending &= ~members
            reached = np.flatnonzero(pending)[_count(engine, search, pending, members) > 0]
            groups.join(reached, np.full_like(reached, members.argmax()))
            has_probed = False
        elif has_probed:
            break
        else:
            probes = np.zeros_like(pending)
            probes[rows[:: len(rows) // PROBES]] = has_probed = True
            _link_from(groups, engine, search._replace(mask=pending), probes)
            pending &= ~probes
        groups.settle()
    if len(rows) > len(engine) / 2:
        radii = np.where(pending, search.radii, -math.inf)
        rest = search._replace(radii=radii, mask=pending, later_rows_only=True)
        stream_hits(engine, rest, groups.join)
    elif len(rows):
        _link_from(groups, engine, search._replace(mask=pending), pending)
    groups.settle()


def _link_from(groups: Components, engine: Engine, search: Search, chosen: Flags) -> None:
    own = np.flatnonzero(chosen)
    search = search._replace(queries=engine.points(chosen))
    stream_hits(engine, search, lambda queries, rows: groups.join(own[queries], rows))


def _count(engine: Engine, search: Search, chosen: Flags, among: Flags | None) -> Counts:
    """For each chosen row, how many of some others are within the radius."""
    if not (count := int(np.count_nonzero(chosen))):
        return np.empty(0, np.intp)
    queries = engine.points() if count == len(engine) else engine.points(chosen)
    search = search._replace(queries=queries, mask=None)
    if among is not None:
        points = engine.points(among)
        engine = build_engine(points, search.metric, workers=search.workers, queries=count)
    return hits.count([Part(engine)], search, count)


def _cores(
    engine: Engine, search: Search, tree: Tree | None, min_samples: int, weights: Floats | None
) -> Flags:
    """Whether the rows within the radius of each, itself among them, weigh enough."""
    count, doubt, is_rising = len(engine), 0.0, True
    if weights is None and min_samples == 1:
        return np.ones(count, np.bool_)
    if weights is not None:
        is_rising, largest = bool(weights.min() >= 0), float(np.abs(weights).sum())
        if largest > 2**53 or (weights % 1).any():  # otherwise every sum is exact
            doubt = 2 * count * sys.float_info.epsilon * (min_samples if is_rising else largest)
    if tree is not None:
        groups = Components(count, search.metric, tree, None, float(search.radii))
        totals = np.empty(count)
        groups.aim_to_weigh(weights, min_samples + 2 * doubt if is_rising else math.inf, totals)
        _sweep(groups, search)
    elif weights is None:
        return _cores_by_counts(engine, search, min_samples)
    else:
        totals = _totals(engine, search, np.ones(count, np.bool_), weights, in_order=False)
    if weights is not None and doubt and (close := np.abs(totals - min_samples) <= doubt).any():
        totals[close] = _totals(engine, search, close, weights, in_order=True)
    return totals >= min_samples


def _cores_by_counts(engine: Engine, search: Search, min_samples: int) -> Flags:
    is_core, step = np.zeros(len(engine), np.bool_), 1
    while len(engine) > 8 * min_samples * step * GROWTH_OF_SAMPLES:
        step *= GROWTH_OF_SAMPLES
    while step > 1:
        sample = np.zeros_like(is_core)
        sample[::step], step = True, step // GROWTH_OF_SAMPLES
        is_core[~is_core] = _count(engine, search, ~is_core, sample) >= min_samples
    is_core[~is_core] = _count(engine, search, ~is_core, None) >= min_samples
    return is_core


def _totals(
    engine: Engine, search: Search, chosen: Flags, weights: Floats, in_order: bool
) -> Floats:
    """The weight around each chosen row. ``in_order``, it is what `numpy.sum` makes of it."""
    totals = weights[chosen]  # a row that is not near itself is near nothing

    def add(queries: Rows, rows: Rows) -> None:
        starts = _starts(queries)
        totals[queries[starts]] = (
            [each.sum() for each in np.split(weights[rows], starts[1:])]
            if in_order
            else np.add.reduceat(weights[rows], starts)
        )

    stream_hits(engine, search._replace(queries=engine.points(chosen)), add)
    return totals
