"""Building the inverted index of sparse rows: numbering its lists, and sharing out its memory."""

from collections.abc import Callable
from typing import Any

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
ENTRIES_WORTH_A_THREAD = 2**17
CACHE_LINE = 64
# A column is rounded to bytes if at least this share of all entries are in rare columns, and it is
# then off by at most this share of the usual value.
RARE_SHARE, COARSEST = 1 / 8, 1 / 16


def invert(rows: SparseRows, metric: Metric, workers: int | None) -> tuple[Inverted, float]:
    """The index, and a guess at the seconds that it takes to search for one query."""
    index = Inverted(rows, metric, rows.values.min(initial=0), rows.values.max(initial=0))
    if not index.screens:
        return index, 1e-6 + len(rows) * costs.seconds_to_merge(2 * rows.size / (len(rows) + 1))
    lists = rows.shape[1]
    spare_bytes = (MOST_GROWTH - 1) * max(rows.nbytes, 4 * (2 * rows.size + len(rows)))
    if rows.size < lists:  # a list for every column would outweigh the entries
        columns, directory, shift = _used_columns(rows)
        index.number_lists(columns, directory, shift)
        lists, spare_bytes = len(columns), spare_bytes - columns.nbytes - directory.nbytes
    firsts = _divided(rows, lists, workers)
    counts = np.zeros((len(firsts) - 1, lists), np.int32)
    _for_each_share(index.count, counts, firsts, workers)

    lengths = counts.sum(axis=0, dtype=np.int32)
    starts, postings = offsets_of(lengths), np.empty(rows.size, POSTING)
    [sizes] = _zeros_by_row(1, len(rows), np.float32)
    index.lay_out(starts, postings, sizes)
    cursors = starts[:-1] + counts.cumsum(axis=0, dtype=np.int32) - counts
    _for_each_share(index.write, cursors, firsts, workers)

    spare_bytes -= postings.nbytes + starts.nbytes + sizes.nbytes
    if common := _hold_common_whole(index, postings, lengths, len(rows), spare_bytes):
        index.lay_out(*_without_common(starts, postings, common), sizes)
    index.finish(sizes[: max(len(rows), 1)].min(), sizes.max())
    return index, costs.sparse_seconds_a_query(len(rows), lengths[lengths > 0] / (len(rows) + 1))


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


def _hold_common_whole(
    index: Inverted, postings: NDArray[Any], lengths: Words, rows: int, spare_bytes: float
) -> list[int]:
    """Returns the lists that became common columns, in the order of their numbers as such."""
    lists = np.flatnonzero(lengths > costs.COMMON_SHARE * rows)
    lists = lists[np.argsort(-lengths[lists], kind="stable")]
    if not len(lists := lists[: costs.columns_worth_holding(lengths[lists] / rows)]):
        return []
    surveys = np.array([index.survey(each) for each in lists.tolist()])
    shares, errors = lengths[lists] / rows, surveys[:, 1]
    # Where rare columns keep all rows well apart, as in text, a coarse overlap screens as well.
    has_rare = lengths[lists][shares > costs.FLOATS_SHARE].sum() < (1 - RARE_SHARE) * len(postings)
    usual = np.sort(np.abs(postings["value"][:: len(postings) // 256 + 1]))
    is_bytes = errors <= (COARSEST * usual[len(usual) // 2] if has_rare else 0)
    is_held = is_bytes | (shares > costs.FLOATS_SHARE)
    growth = np.where(is_bytes, 1.0, 4.0) * _padded(rows) - 8.0 * lengths[lists]
    is_held &= np.cumsum(growth * is_held) <= max(spare_bytes, 0)
    order = np.concatenate([np.flatnonzero(is_held & kind) for kind in (is_bytes, ~is_bytes)])
    in_bytes = int(np.count_nonzero(is_held & is_bytes))
    columns = [
        *_zeros_by_row(in_bytes, rows, np.uint8),
        *_zeros_by_row(len(order) - in_bytes, rows, np.float32),
    ]
    common: list[int] = lists[order].tolist()
    index.hold_whole(common, surveys[order].tolist(), columns)
    return common


def _without_common(
    starts: Words, postings: NDArray[Any], common: list[int]
) -> tuple[Words, NDArray[Any]]:
    """Each common list keeps one posting, which tells its number."""
    postings["row"][starts[common]] = -1 - np.arange(len(common))
    lengths, lists = np.diff(starts), np.sort(common)
    lengths[lists] = 1
    spans = zip([0, *starts[lists + 1]], [*(starts[lists] + 1), len(postings)], strict=True)
    words = postings.view(np.int64)
    return offsets_of(lengths), np.concatenate([words[start:stop] for start, stop in spans])


def _padded(rows: int) -> int:
    """An odd number of whole runs, so that long columns fall in different sets of a cache."""
    return (-(-rows // ROWS_A_RUN) | 1) * ROWS_A_RUN


def _zeros_by_row(count: int, rows: int, dtype: type[np.generic]) -> NDArray[Any]:
    """Arrays that start cache lines."""
    size = count * _padded(rows) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    first = -memory.ctypes.data % CACHE_LINE
    return memory[first : first + size].view(dtype).reshape(count, _padded(rows))
