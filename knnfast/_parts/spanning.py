"""The minimum spanning tree, seeded by each row's nearest. _core/graph/forest.h has the method."""

import math
import sys
from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._base.threads import run_chunks
from knnfast._core.base import TOO_FAR
from knnfast._core.graph import Forest
from knnfast._engines.choose import build_engine
from knnfast._engines.protocol import Engine, Floats, Search
from knnfast._parts import nearest
from knnfast._parts.part import Part
from knnfast._parts.walks import tree_to_walk
from knnfast._results import Edges, Neighbors

# Seeds for each row. A tree searches again at little cost, and a scan at full cost.
TREE_SEEDS, SEEDS = 6, 16
# Up to this many columns, a tree finds the far edges between clusters sooner than a scan does.
MOST_WALKED_DIMS = 14
# The nearest rows that are held for every row at once. Core distances past them come in blocks.
MOST_NEAREST = 32
# A row of a group up to this size looks past all its fellows. A larger group is hidden by a mask.
LARGEST_SMALL_GROUP = 256
SECONDS_A_SEED = 3e-9
SECONDS_A_BLOCK = 2e-7


def spanning_tree(engine: Engine, search: Search, min_samples: int = 1, alpha: float = 1) -> Edges:
    """Of the shown rows. An edge is no shorter than the core distance of either end, which is
    ``alpha`` times the radius that holds ``min_samples`` rows, its own among them.
    """
    if search.mask is not None:
        mask = search.mask.copy()  # it is read twice, and must hold still
        shown = build_engine(engine.points(mask), search.metric, workers=search.workers)
        pairs, lengths = spanning_tree(shown, search._replace(mask=None), min_samples, alpha)
        return Edges(np.flatnonzero(mask)[pairs], lengths)
    if (count := len(engine)) < 2:
        return Edges(np.empty((0, 2), np.intp), np.empty(0))
    # Only the tree's own edges may overflow. With NaN, a missing edge is no fault.
    may_fall_apart = search.metric.definition.takes_nan
    search = search._replace(radii=math.inf if may_fall_apart else sys.float_info.max)
    walks, forest = _sown(engine, search, min_samples, alpha)
    while (taken := forest.taken) < count - 1:
        _offer(forest)
        if walks:
            run_chunks(forest.search, forest.blocks, search.workers, SECONDS_A_BLOCK)
        else:
            _sow_the_needy(forest, engine, search)
        forest.take_edges()
        if forest.taken == taken:
            if may_fall_apart:
                break
            raise OverflowError(TOO_FAR)
    return Edges(*forest.edges())


def _sown(engine: Engine, search: Search, min_samples: int, alpha: float) -> tuple[bool, Forest]:
    """Whether the forest has a tree to walk, and the forest with its first seeds."""
    count, tree = len(engine), tree_to_walk(engine, search, MOST_WALKED_DIMS)
    width = TREE_SEEDS if engine.algorithm == "kd_tree" and tree is not None else SEEDS
    # One row past the core distance shows that no other ties with it.
    k = min(max(width, min_samples if min_samples <= MOST_NEAREST else 0), count - 1)
    found = nearest.fill_nearest(nearest.room_for_neighbors(count, k), [Part(engine)], search)
    cores = None if min_samples == 1 else alpha * _cores(engine, search, min_samples, found)
    forest = Forest(count, search.metric, tree, cores, width)
    if tree is not None:
        forest.hide_copies(found)
    run_chunks(partial(forest.sow, found, None), count, search.workers, k * SECONDS_A_SEED)
    return tree is not None, forest


def _cores(engine: Engine, search: Search, min_samples: int, found: Neighbors) -> Floats:
    if min_samples - 1 <= found.distances.shape[1]:
        return found.distances[:, min_samples - 2]
    cores, everyone = np.empty(len(engine)), search._replace(queries=engine.points())
    for span, block in nearest.nearest_in_blocks([Part(engine)], everyone, min_samples - 1, 0):
        cores[span] = block.distances[:, -1]
    return cores


def _offer(forest: Forest) -> None:
    run_chunks(forest.offer, forest.blocks, workers=1, seconds=SECONDS_A_BLOCK)


def _sow_the_needy(forest: Forest, engine: Engine, search: Search) -> None:
    """Search for more and more of their nearest rows, until every group has its least edge."""
    count, wanted = len(engine), SEEDS
    groups = forest.groups[:count]
    sizes = forest.sizes[groups]
    while (needy := forest.needy()).any():
        small = needy & (sizes <= LARGEST_SMALL_GROUP)
        while small.any():
            fellows = int(sizes[small].max())
            alike = small & (4 * sizes > fellows)
            _sow(forest, engine, search, alike, fellows + wanted)
            small &= ~alike
        for group in np.unique(groups[needy & (sizes > LARGEST_SMALL_GROUP)]):
            others = groups != group
            _sow(forest, engine, search._replace(mask=others), needy & ~others, wanted)
        _offer(forest)
        wanted *= 4


def _sow(forest: Forest, engine: Engine, search: Search, chosen: NDArray[np.bool_], k: int) -> None:
    rows, search = np.flatnonzero(chosen), search._replace(queries=engine.points(chosen))
    k = min(k, len(engine) + 1)  # an empty slot shows that no row is left
    for span, block in nearest.nearest_in_blocks([Part(engine)], search, k):
        forest.sow(block, rows[span], 0, len(block.indices))
