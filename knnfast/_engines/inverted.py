"""Building the inverted index of sparse rows: numbering its lists, and sharing out its memory."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import VALUES_A_PASS
from knnfast._base.sparse import SparseRows, Words, offsets_of
from knnfast._base.threads import resolve_workers, run_chunks, usable_cpus
from knnfast._core.base import Metric
from knnfast._core.sparse import ROWS_A_RUN, Inverted
from knnfast._engines import costs

POSTING = np.dtype([("row", np.int32), ("value", np.float32)])
# Common columns are held whole while the index stays within this many times the rows' own bytes,
# with their values counted as float32 at least.
MOST_GROWTH = 2.45
# With fewer entries than this for each column, only the columns that are used get a list.
ENTRIES_A_COLUMN = 2
ENTRIES_WORTH_A_THREAD = 2**17
FLOATS_A_LINE = 16


def invert(rows: SparseRows, metric: Metric, workers: int | None) -> tuple[Inverted, float]:
    """The index, and a guess at the seconds that it takes to search for one query."""
    index = Inverted(rows, metric, rows.values.min(initial=0), rows.values.max(initial=0))
    if not index.screens:
        return index, 1e-6 + len(rows) * costs.seconds_to_merge(2 * rows.size / (len(rows) + 1))
    lists = rows.shape[1]
    spare_bytes = (MOST_GROWTH - 1) * max(rows.nbytes, 4 * (2 * rows.size + len(rows)))
    if rows.size < ENTRIES_A_COLUMN * lists:
        columns, directory, shift = _used_columns(rows)
        index.number_lists(columns, directory, shift)
        lists, spare_bytes = len(columns), spare_bytes - columns.nbytes - directory.nbytes
    firsts = _divided(rows, lists, workers)
    counts = np.zeros((len(firsts) - 1, lists), np.int32)
    _for_each_share(index.count, counts, firsts, workers)

    lengths = counts.sum(axis=0, dtype=np.int32)
    spare_bytes -= POSTING.itemsize * rows.size + 4 * (lists + len(rows))
    common = _common_lists(lengths, len(rows), spare_bytes)
    listed = lengths.copy()
    listed[common] = 1
    starts = offsets_of(listed)
    cursors = starts[:-1] + counts.cumsum(axis=0, dtype=np.int32) - counts
    postings = np.empty(starts[-1], POSTING)
    cursors[:, common] = postings["row"][starts[common]] = -1 - np.arange(len(common))
    whole = _float_lines(len(common), len(rows))
    sizes = _float_lines(1, len(rows))[0]
    index.lay_out(starts, postings, whole, sizes)
    _for_each_share(index.write, cursors, firsts, workers)
    index.finish(sizes[: max(len(rows), 1)].min(), sizes.max())
    return index, costs.sparse_seconds_a_query(len(rows), lengths / np.float32(len(rows) + 1))


def _used_columns(rows: SparseRows) -> tuple[Words, Words, int]:
    """The columns that have entries, and a directory of them by their leading bits."""
    columns = np.sort(rows.columns)
    columns = columns[np.diff(columns, prepend=np.int32(-1)) > 0]
    last = rows.shape[1] - 1
    shift = min((2 * last // (len(columns) + 1)).bit_length(), 30)
    directory = offsets_of(np.bincount(columns >> shift, minlength=(last >> shift) + 1))
    return columns, directory, shift


def _divided(rows: SparseRows, lists: int, workers: int | None) -> list[int]:
    """The rows at which shares of the entries start, and the end. Each counts every list."""
    shares = min(rows.size // ENTRIES_WORTH_A_THREAD, rows.size // (4 * lists + 1))
    if shares < 2:
        return [0, len(rows)]
    threads = min(resolve_workers(workers), usable_cpus())
    shares = min(shares, max(threads, rows.size // VALUES_A_PASS))
    return [*rows.offsets.searchsorted(np.arange(shares) * rows.size // shares), len(rows)]


def _for_each_share(
    work: Callable[[Words, int, int], None], by_share: Words, firsts: list[int], workers: int | None
) -> None:
    def do_share(share: int, _: int) -> int:
        work(by_share[share], firsts[share], firsts[share + 1])
        return share + 1

    run_chunks(do_share, len(by_share), workers, seconds=1.0)  # so long that each is a chunk


def _common_lists(lengths: Words, rows: int, spare_bytes: float) -> NDArray[np.intp]:
    lists = np.flatnonzero(lengths > costs.COMMON_SHARE * rows)
    lists = lists[np.argsort(-lengths[lists], kind="stable")]
    growth = np.cumsum(4.0 * _padded(rows) - float(POSTING.itemsize) * lengths[lists])
    return lists[growth <= max(spare_bytes, 0)]


def _padded(rows: int) -> int:
    """Whole runs, and a cache line more, so that long columns fall in different sets of a cache."""
    return -(-rows // ROWS_A_RUN) * ROWS_A_RUN + FLOATS_A_LINE


def _float_lines(count: int, rows: int) -> NDArray[np.float32]:
    """Zeros for each of the rows, in ``count`` arrays that start cache lines."""
    size = count * _padded(rows)
    memory = np.zeros(size + FLOATS_A_LINE, np.float32)
    first = -memory.ctypes.data // 4 % FLOATS_A_LINE
    return memory[first : first + size].reshape(count, _padded(rows))
