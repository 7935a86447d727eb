"""Ways to hold an index in segments at sizes that the reference can check."""

import itertools
from contextlib import ExitStack, contextmanager
from unittest import mock

from knnfast._parts import snapshots as _views
from knnfast._parts import store as _updates


@contextmanager
def segments_kept(rent_a_part=0.0):
    """Merge by size alone, or by a made-up clock on which every build takes one second."""
    builds, searches = itertools.count(), itertools.count(step=rent_a_part)
    with ExitStack() as stack:
        for module, name, value in [
            (_updates, "FEW_VALUES", 0),
            (_updates, "POINTS_A_QUERY", 0),
            (_updates, "perf_counter", builds.__next__),
            (_views, "perf_counter", searches.__next__),
            (_views, "SLOTS_A_PASS", 10),
        ]:
            stack.enter_context(mock.patch.object(module, name, value))
        yield


def segment_sizes(index):
    return [len(segment.engine) for segment in index._store.state.segments]
