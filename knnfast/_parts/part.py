"""A part of the data, and a slab of the queries: what an engine is given at one time."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from knnfast._base.checks import is_ready, kept_dtype
from knnfast._base.sparse import SparseRows
from knnfast._engines.protocol import Engine, Mask, Rows, Search

# What the whole calls a part's rows: the first of consecutive numbers, or an ascending array. So
# ties fall the same way in both.
Numbering = int | Rows

# Placing a slab takes up to 8 bytes for each of these values, and so does ordering it.
SLAB_VALUES = 2**22
# A slab that has to be converted is this many times smaller.
COST_OF_CONVERTING = 4
EVERY = slice(None)


class Part(NamedTuple):
    engine: Engine
    rows: Numbering = 0
    live: Mask = None  # by the engine's own rows

    @property
    def is_renumbered(self) -> bool:
        return not isinstance(self.rows, int) or self.rows > 0

    def own(self, search: Search) -> Search:
        """The search by the engine's rows, where it goes by those of the whole."""
        if search.mask is None and self.live is None and isinstance(self.rows, int):
            return search
        rows = self.rows
        mine = slice(rows, rows + len(self.engine)) if isinstance(rows, int) else rows
        mask, radii = self.live, search.radii
        if search.mask is not None:
            mask = search.mask[mine] if mask is None else search.mask[mine] & mask
        if search.queries is None and not isinstance(radii, float):
            radii = radii[mine]
        return search._replace(mask=mask, radii=radii)


# In the order of their rows. They may be gone through more than once. A search without queries
# takes one part, which has its own numbers.
Parts = Iterable[Part]


def slabs(
    search: Search, most: int = SLAB_VALUES, sparse: bool = False
) -> Iterator[tuple[slice, Search]]:
    """Runs of at most ``most`` queries, converted for the kernels. There is at least one.

    Sparse queries are made dense, a run at a time, unless they may stay ``sparse``.
    """
    queries, radii = search.queries, search.radii
    if not isinstance(queries, np.ndarray | SparseRows):
        yield EVERY, search
        return
    sparse = sparse and isinstance(queries, SparseRows)
    ready = is_ready(queries) if isinstance(queries, np.ndarray) else sparse
    values = SLAB_VALUES if ready else SLAB_VALUES // COST_OF_CONVERTING
    step = most if sparse else min(values // (queries.shape[1] + 1) + 1, most)
    if ready and len(queries) <= step:
        yield EVERY, search
        return
    for start in range(0, max(len(queries), 1), step):
        span = slice(start, start + step)
        points: Any = queries[span]
        if not sparse:
            points = np.require(points, kept_dtype(queries.dtype), ["C", "A", "E"])
        own_radii = radii if isinstance(radii, float) else radii[span]
        yield span, search._replace(queries=points, radii=own_radii)
