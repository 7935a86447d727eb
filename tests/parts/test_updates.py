import gc
import sys
import threading
import tracemalloc
import weakref
from unittest import mock

import numpy as np
import pytest

import knnfast
from knnfast import MISSING, Index
from knnfast._engines import settings
from knnfast._engines.protocol import Search
from knnfast._parts import store as store_module
from tests.parts.histories import segment_sizes, segments_kept


def line(start, stop):
    return np.arange(start, stop, dtype=float)[:, None]


def found_rows(index):
    return index.radius([[0]], np.inf, order="row").indices.tolist()


@pytest.fixture
def changed():
    """Two segments, a batch in neither, and removed rows both dropped (1) and still held (3)."""
    with segments_kept():
        index = Index(line(0, 20))
        index.remove(1)
        index.pairs(0)
        index.add(line(20, 24))
        index.remove(3)
        index.count([0], 1)
        index.add(line(24, 25))
        assert segment_sizes(index) == [19, 4]
        yield index


LIVE = [row for row in range(25) if row not in (1, 3)]


@pytest.fixture
def points_built():
    """The size of each engine that is built."""
    sizes, build = [], settings.build_engine

    def counted(points, metric, **options):
        sizes.append(len(points))
        return build(points, metric, **options)

    with mock.patch.object(settings, "build_engine", counted):
        yield sizes


def test_numbers_are_never_reused():
    index = Index(line(0, 3))
    index.remove([0, 1, 2])
    assert (len(index), index.pairs(9).shape, found_rows(index)) == (0, (0, 2), [])
    assert index.add([7.0]) == 3
    assert index.knn([0]).indices.tolist() == [3]
    assert (index.rows.tolist(), index.data.tolist(), index.rows_issued) == ([3], [[7.0]], 4)


def test_a_self_query_answers_by_row_number():
    index = Index([[0], [1], [3], [9]])
    index.remove([1, 3])
    assert index.knn().indices.tolist() == [[2], [MISSING], [0], [MISSING]]
    assert index.count(None, [3, 3, 2, 3]).tolist() == [1, 0, 0, 0]
    assert index.radius(None, 3).offsets.tolist() == [0, 1, 1, 2, 2]


def test_k_and_masks_follow_the_history(changed):
    for queries in [0.0], [[0]]:
        with pytest.raises(ValueError, match="k is 24, but there are only 23 points"):
            changed.knn(queries, 24)
    with pytest.raises(ValueError, match=r"one entry for each row \(25\)"):
        changed.knn([0], mask=np.ones(23, bool))


@pytest.mark.parametrize(
    "rows", [4, np.uint8(4), [4], (4,), {4}, range(4, 5), np.array([[4]], ">u8")], ids=repr
)
def test_rows_come_in_any_form(changed, rows):
    changed.remove([])
    changed.remove(rows)
    assert found_rows(changed) == [row for row in LIVE if row != 4]


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([0, 1], ValueError, "row 1 has been removed already"),
        ([24, 3], ValueError, "row 3 has been removed already"),
        ([0, 25], ValueError, "row 25 cannot be removed: the index has issued rows 0 to 24"),
        ([0, -1], ValueError, "row -1 cannot be removed"),
        ([0, MISSING], ValueError, f"row {MISSING} cannot be removed"),
        (np.array([2**64 - 1], "uint64"), ValueError, f"row {2**64 - 1} cannot be removed"),
        ([5, 0, 5], ValueError, "5 more than once"),
        ([2.0], TypeError, "must be integers"),
        (None, TypeError, "must be integers"),
        (np.ones(25, bool), TypeError, "np.flatnonzero"),
    ],
)
def test_a_refused_removal_changes_nothing(changed, rows, error, message):
    with pytest.raises(error, match=message):
        changed.remove(rows)
    assert (found_rows(changed), len(changed)) == (LIVE, len(LIVE))


@pytest.mark.parametrize("dropped", [[0], [4], [3, 4], [0, 1, 2, 3, 4]])
def test_a_dropped_row_cannot_be_removed_again(dropped):
    index = Index(line(0, 5))
    index.remove(dropped)
    index.pairs(0)
    index.add(line(5, 6))
    for row in dropped:
        with pytest.raises(ValueError, match=f"row {row} has been removed already"):
            index.remove([row, 5])


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([[1, 1], [np.nan, 1]], "points has NaN in row 1, column 0"),
        ([[1, 1, 1]], "points has 3 columns, but the data has 2"),
        ([[2**53 + 1, 0.5]], "cannot hold exactly"),
        (np.ones((1, 1, 2)), "points must be 2-D"),
        (3, "points must be a point or an array of points, but is 3$"),
    ],
)
def test_a_refused_addition_changes_nothing(points, message):
    index = Index([[1, 2]], metric="cosine")
    with pytest.raises(ValueError, match=message):
        index.add(points)
    assert (len(index), index.add([2, 1])) == (1, 1)


def test_the_limit_on_points_is_refused_at_once(changed):
    with mock.patch.object(store_module, "MOST_ROWS", 24), pytest.raises(ValueError, match="limit"):
        changed.add(line(0, 2))
    assert found_rows(changed) == LIVE


def test_wider_points_lose_no_digits():
    index = Index(np.array([[1], [3]], "uint8"))
    index.add(np.array([[2.5]], "float16"))
    index.add([[2 + 2**-40]])
    assert index.knn([2], 3).distances.tolist() == [2**-40, 0.5, 1]


def test_an_overflow_raises_only_if_it_is_in_the_answer():
    with segments_kept():
        index = Index([[-1e308]] * 3)
        index.add([1e308])
        assert index.knn([1e308]).indices.tolist() == [3]
        assert segment_sizes(index) == [3, 1]
        with pytest.raises(OverflowError):
            index.knn([1e308], 2)


def interrupt_at(step, call):
    """Run ``call`` with Ctrl-C before its step-th line in the store. False if it has fewer."""

    def trace(frame, event, argument):
        nonlocal step
        if frame.f_code.co_filename != store_module.__file__:
            return None
        # Python looks for signals at calls and jumps, so never before a `with` lets go of a lock.
        if event == "call" or (event == "line" and frame.f_lineno > reached.get(frame, 0)):
            reached[frame] = frame.f_lineno
            if (step := step - 1) < 0:
                raise KeyboardInterrupt
        return trace

    reached, before = {}, sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.mark.parametrize(
    ("update", "after"),
    [
        (lambda index: index.add(line(25, 27)), [*LIVE, 25, 26]),
        (lambda index: index.remove([0, 21, 24]), sorted({*LIVE} - {0, 21, 24})),
        (lambda index: index.knn([0]), LIVE),
        (lambda index: index.knn(), LIVE),
    ],
    ids=["add", "remove", "merge", "rebuild"],
)
def test_an_interruption_leaves_the_index_before_or_after(changed, update, after):
    store, state, step = changed._store, changed._store.state, 0
    while interrupt_at(step, lambda: update(changed)):
        assert found_rows(changed) == changed.rows.tolist() in (LIVE, after)
        assert len(changed) == len(changed.rows)
        store.ready = store._segmented = None
        store.state, step = state._replace(live=np.arange(19) != 2), step + 1
    assert step > 5
    assert found_rows(changed) == after


def test_a_search_that_has_begun_keeps_its_rows(changed):
    begun = changed._store.snapshot()
    changed.add(line(25, 26))
    changed.count([0], 1)
    changed.remove([0, 22])
    assert found_rows(changed) == sorted({*LIVE, 25} - {0, 22})
    assert (
        begun.box(Search(changed._store.settings.metric, None), *np.array([[0.0], [99]])).tolist()
        == LIVE
    )


def test_searches_beside_updates_see_whole_updates():
    batch, rounds = 50, 150
    index, stop, faults = Index(line(0, 5000)), threading.Event(), []

    def search():
        while not stop.is_set():
            rows = index.radius([[0]], np.inf).indices
            if rows[0] % batch or len(rows) not in (5000, 5000 + batch) or any(np.diff(rows) != 1):
                faults.append(rows)

    searchers = [threading.Thread(target=search) for _ in range(2)]
    for thread in searchers:
        thread.start()
    try:
        for start in range(0, rounds * batch, batch):
            index.add(line(5000 + start, 5000 + start + batch))
            index.count([0], 1)
            index.remove(range(start, start + batch))
            index.count([0], 1)
        assert all(thread.is_alive() for thread in searchers)
    finally:
        stop.set()
        for thread in searchers:
            thread.join()
    assert not faults


def test_threads_that_add_get_rows_of_their_own():
    index, issued = Index(np.empty((0, 1))), {}

    def add(values):
        issued.update((int(index.add([value])), value) for value in values)

    threads = [threading.Thread(target=add, args=(range(n, 3000, 3),)) for n in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert index.data[:, 0].tolist() == [issued[row] for row in range(3000)]


def test_a_stream_of_points_is_indexed_a_logarithmic_number_of_times(points_built):
    points = np.random.default_rng(0).random((1023, 2))
    with segments_kept():
        index = Index(points[:0])
        for row, point in enumerate(points):
            index.add(point)
            assert index.knn(point).indices == row
            assert len(segment_sizes(index)) <= 7
    assert sum(points_built) <= 10 * len(points)


def test_removing_a_row_copies_no_mask():
    with segments_kept():
        index = Index(line(0, 200_000))
        index.remove(0)
        tracemalloc.start()
        for row in range(1, 20):
            assert index.knn([0.0]).indices == row
            index.remove(row)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 100_000


def test_removed_points_are_dropped_without_any_search():
    index = Index(line(0, 10))
    for row in range(2000):
        index.add([row])
        index.remove(row)
    assert index._store.state.held < 300
    assert index.rows.tolist() == list(range(2000, 2010))


@pytest.mark.parametrize("update", [lambda i: i.add([0.5]), lambda i: i.remove(7)])
def test_an_index_that_stops_changing_becomes_one_engine(update):
    with segments_kept(rent_a_part=0.2):
        index = Index(line(0, 100))
        update(index)
        index.knn([0.0])
        assert index._store.ready is None
        for _ in range(70):
            index.knn([0.0])
    assert segment_sizes(index) == [len(index)]


def test_a_large_batch_merges_the_segments_first():
    points = np.random.default_rng(0).random((9000, 3))
    index = Index(points[:7000])
    index.add(points[7000:])
    np.testing.assert_array_equal(index.knn(points, 3), knnfast.knn(points, points, 3))
    assert segment_sizes(index) == [9000]


def test_an_index_is_freed_without_the_cycle_collector():
    index = Index(line(0, 9000))
    index.remove(1)
    index.knn([0.0])
    engine = weakref.ref(index._store.state.segments[0].engine)
    gc.disable()
    try:
        del index
        assert engine() is None
    finally:
        gc.enable()


def test_a_large_index_with_no_pairs():
    index = Index(line(0, 300_000))
    index.remove(0)
    assert index.pairs(0.5).shape == (0, 2)
