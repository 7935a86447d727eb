"""The pairs within a radius, with their distances."""

import numpy as np

from knnfast._base.memory import require_memory
from knnfast._engines.protocol import Floats, Rows, Search
from knnfast._parts.hits import ADVICE
from knnfast._parts.snapshots import Snapshot


def measured_pairs(snapshot: Snapshot, search: Search) -> tuple[Rows, Floats]:
    if search.mask is not None:  # a hidden row starts no pair
        search = search._replace(radii=np.where(search.mask, search.radii, -np.inf))
    hits = snapshot.within(search._replace(later_rows_only=True), "by_row")
    require_memory(24 * len(hits.indices), f"the {len(hits.indices):,} pairs", ADVICE)
    lower_rows = np.arange(len(hits.counts)).repeat(hits.counts)
    return np.column_stack([lower_rows, hits.indices]), hits.distances
