"""Ways to hold an index in segments at sizes that the reference can check."""

import itertools
from contextlib import ExitStack, contextmanager
from unittest import mock

from knnfast._engines import costs
from knnfast._parts import nearest, snapshots, store


@contextmanager
def segments_kept(rent_a_part=0.0):
    """Merge by size alone, or by a made-up clock on which every build takes one second."""
    builds, searches = itertools.count(), itertools.count(step=rent_a_part)
    with ExitStack() as stack:
        for module, name, value in [
            (store, "FEW_VALUES", 0),
            (costs, "POINTS_A_QUERY", 0),
            (store, "perf_counter", builds.__next__),
            (snapshots, "perf_counter", searches.__next__),
            (nearest, "SLOTS_A_BLOCK", 10),
        ]:
            stack.enter_context(mock.patch.object(module, name, value))
        yield


def segment_sizes(index):
    return [len(segment.engine) for segment in index._store.state.segments]
