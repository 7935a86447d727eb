"""Counts, hits and pairs within a radius, from the engines' streams.

A query's hits have no place in the answer until all those before it are counted. So chunks wait
until then. Once too many are waiting, the other queries are only counted, and are searched again.
"""

import zlib
from collections.abc import Callable
from functools import partial

import numpy as np

from knnfast._base.checks import CHANGED, is_ready
from knnfast._base.memory import available_bytes, require_memory
from knnfast._base.sparse import SparseRows
from knnfast._base.threads import SECONDS_WORTH_A_THREAD, run_chunks
from knnfast._core import merge
from knnfast._core.hits import HitTable
from knnfast._core.small import hits_at_once
from knnfast._engines.protocol import Chunk, Counts, Engine, Floats, Order, Rows, Search, Stream
from knnfast._engines.sparse import reads_sparse
from knnfast._parts.part import Numbering, Part, Parts, slabs
from knnfast._results import Hits

MOST_WAITING_BYTES = 48 * 2**20
MOST_QUERIES_AT_ONCE, MOST_PAIRS_AT_ONCE = 256, 2**21
SECONDS_A_HIT = 4e-9
ADVICE = "use a smaller radius or fewer queries at a time, or `count` if numbers are enough"


def count(parts: Parts, search: Search, queries: int) -> Counts:
    counts = np.empty(queries, np.intp)
    for number, part in enumerate(parts):
        for span, slab in slabs(part.own(search), sparse=reads_sparse(part.engine)):
            if number == 0:
                part.engine.count(slab, counts[span])
            else:
                part.engine.count(slab, more := np.empty_like(counts[span]))
                counts[span] += more
    return counts


def within(parts: Parts, search: Search, queries: int, order: Order) -> Hits:
    """The rows within each radius. With "rows_alone", the distances are left empty."""
    if isinstance(parts, list) and len(parts) == 1 and (few := _at_once(parts[0], search, order)):
        return tuple.__new__(Hits, few)
    answer = _Answer(queries, order)
    sparse = isinstance(search.queries, SparseRows) and all(reads_sparse(p.engine) for p in parts)
    try:
        for span, slab in slabs(search, sparse=sparse):
            answer.extend(parts, slab, span)
    except MemoryError as error:
        raise _explained(error, lambda: int(count(parts, search, queries).sum())) from None
    return Hits(answer.offsets, answer.indices, answer.distances)


def pairs(engine: Engine, search: Search) -> Rows:
    """The pairs of rows ``i < j`` within the radius, in order."""
    if search.mask is not None:  # a hidden row starts no pair
        search = search._replace(radii=np.where(search.mask, search.radii, -np.inf))
    parts = [Part(engine)]
    later = Search(search.metric, None, search.radii, search.mask, search.workers, True)
    if few := _at_once(parts[0], later, "rows_alone", as_pairs=True):
        return few[1]

    def count_pairs() -> int:
        """Quick however many there are, as a tree counts whole nodes if it may count both ways."""
        return int(count(parts, search, len(engine)).sum()) // 2

    answer = _Answer(len(engine), "rows_alone", count_pairs)
    try:
        answer.extend(parts, later, slice(None))
    except MemoryError as error:
        raise _explained(error, count_pairs) from None
    return answer.indices


def _at_once(
    part: Part, search: Search, order: Order, as_pairs: bool = False
) -> tuple[Rows, Rows, Floats] | None:
    """The short way, for a search that will most likely give one chunk."""
    engine, rows, live = part
    queries = search.size(engine)
    if not 0 < queries * len(engine) <= MOST_PAIRS_AT_ONCE or live is not None:
        return None
    if type(rows) is not int or rows or queries > MOST_QUERIES_AT_ONCE:
        return None
    if isinstance(search.queries, np.ndarray) and not is_ready(search.queries):
        return None
    if isinstance(search.queries, SparseRows) and not reads_sparse(engine):
        return None
    stream = engine.hits(search, order)
    if queries * stream.seconds > SECONDS_WORTH_A_THREAD:
        return None
    try:
        return hits_at_once(stream, queries, order != "rows_alone", as_pairs)
    except MemoryError:  # the long way explains it
        return None


def renumber(indices: Rows, rows: Numbering, workers: int | None) -> None:
    run_chunks(partial(merge.renumber_flat, indices, rows), indices.size, workers, SECONDS_A_HIT)


def _require_room(hits: int, bytes_a_hit: int, held: int = 0) -> None:
    require_memory((hits - held) * bytes_a_hit, f"the {hits:,} hits", ADVICE)


def _explained(error: MemoryError, count_hits: Callable[[], int]) -> MemoryError:
    if ADVICE in str(error):
        return error
    return MemoryError(f"the {count_hits():,} hits do not fit in memory; {ADVICE}")


class _Answer:
    """Flat hits, or with ``count_pairs`` pairs, which grow by a slab of queries at a time."""

    def __init__(
        self, queries: int, order: Order, count_pairs: Callable[[], int] | None = None
    ) -> None:
        self._order, self._count_pairs = order, count_pairs
        self.offsets = np.zeros(queries + 1, np.intp)
        self.indices = np.empty((0, 2) if count_pairs else 0, np.intp)
        self.distances = np.empty(0)

    def extend(self, parts: Parts, search: Search, span: slice) -> None:
        # These hold each query's count, then the cursor that ends up at its end.
        cursors = self.offsets[1:][span]
        if not len(cursors):
            return
        found = self._find(parts, search, cursors)
        first_hit = len(self.indices)
        cursors[0] += first_hit
        np.add.accumulate(cursors, out=cursors)
        self._grow(cursors.item(-1))
        # A second search writes other counts than the first if another thread changes the queries.
        checksum = zlib.crc32(cursors.data) if any(each.later for _, each in found) else None
        cursors[1:], cursors[0] = cursors[:-1], first_hit
        self._write(found, cursors, len(self.indices) - first_hit, search.workers)
        if checksum is not None and checksum != zlib.crc32(cursors.data):
            raise RuntimeError(f"the queries or the mask were {CHANGED}")

    def _find(self, parts: Parts, search: Search, counts: Counts) -> list[tuple[Part, "_Waiting"]]:
        found: list[tuple[Part, _Waiting]] = []
        room = MOST_WAITING_BYTES
        for part in parts:
            own = np.zeros_like(counts) if found else counts
            stream = part.engine.hits(part.own(search), self._order)
            found.append((part, _Waiting(stream, own, room, partial(self._foresee, own))))
            room -= found[-1][1].nbytes
            if own is not counts:
                counts += own
        return found

    def _foresee(self, counts: Counts, searched: int) -> None:
        """Refuse too many pairs early, as counting each of them once would take long."""
        if self._count_pairs and 16 * counts.sum() * (len(counts) / searched) > available_bytes():
            _require_room(self._count_pairs(), 16)

    def _grow(self, hits: int) -> None:
        measured, held = self._order != "rows_alone", len(self.indices)
        _require_room(hits, 16 if measured or self._count_pairs else 8, held)
        if not held:
            self.indices = np.empty((hits, *self.indices.shape[1:]), np.intp)
            self.distances = np.empty(hits if measured else 0)
        else:
            self.indices.resize(hits, refcheck=False)
            self.distances.resize(hits if measured else 0, refcheck=False)

    def _write(
        self, found: list[tuple[Part, "_Waiting"]], cursors: Rows, hits: int, workers: int | None
    ) -> None:
        distances = None if self._order == "rows_alone" else self.distances
        table = HitTable(cursors, self.indices, distances)
        if len(found) == 1 and not found[0][0].is_renumbered:
            found[0][1].write(table, hits)
            return
        starts = cursors.copy()
        merged: Floats | None = distances if self._order == "by_distance" else None
        for part, waiting in found:
            middles = cursors.copy()
            waiting.write(table, hits)
            join = partial(
                merge.join_hits, self.indices, merged, starts, middles, cursors, part.rows
            )
            run_chunks(join, len(cursors), workers, (hits / len(cursors) + 1) * SECONDS_A_HIT)


class _Waiting:
    """Counts a stream's hits, and holds as many of its chunks as there is room for."""

    def __init__(
        self, stream: Stream, counts: Counts, room: int, when_full: Callable[[int], None]
    ) -> None:
        self._stream, self.nbytes = stream, 0
        self._chunks: list[Chunk] = []
        self.later: list[tuple[int, int]] = []  # the runs of queries that were only counted

        def find_or_count(start: int, stop: int) -> int:
            if self.nbytes < room:
                chunk, stop = stream.find(counts, start, stop)
                self._chunks.append(chunk)
                self.nbytes += chunk.nbytes
                return stop
            if start and not self.later:
                when_full(start)
            stop = stream.count(counts, start, stop)
            self.later.append((start, stop))
            return stop

        run_chunks(find_or_count, len(counts), stream.workers, stream.seconds, stream.step)
        self.later = self.later and _joined(self.later)

    def write(self, table: HitTable, hits: int) -> None:
        stream, chunks = self._stream, self._chunks

        def write_chunk(number: int, _: int) -> int:
            chunks[number].write(table)
            return number + 1

        def find_and_write(first: int, start: int, stop: int) -> int:
            chunk, reached = stream.find(None, first + start, first + stop)
            chunk.write(table)
            return reached - first

        if len(chunks) == 1:
            chunks[0].write(table)
        elif chunks:
            run_chunks(write_chunk, len(chunks), stream.workers, hits * SECONDS_A_HIT / len(chunks))
        chunks.clear()
        for first, stop in self.later:
            work = partial(find_and_write, first)
            run_chunks(work, stop - first, stream.workers, stream.seconds, stream.step)


def _joined(runs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(runs):
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, stop))
    return joined
