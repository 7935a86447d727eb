"""Checked sparse rows. They stand in for an array of points wherever rows are only counted,
picked or joined, and become dense only when NumPy asks for that.
"""

from collections.abc import Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from knnfast._base.checks import VALUES_A_PASS, Points
from knnfast._base.memory import require_memory

Words = NDArray[np.int32]

MOST_ENTRIES = MOST_COLUMNS = 2**31 - 1  # the kernels number both with 32 bits


def check_entry_count(count: int, name: str) -> None:
    if count > MOST_ENTRIES:
        raise ValueError(f"{name} has {count:,} stored values, but the limit is {MOST_ENTRIES:,}")


def offsets_of(counts: NDArray[np.integer | np.bool_]) -> Words:
    offsets = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=offsets[1:])
    return offsets


class SparseRows:
    """Row i has the ``columns`` and ``values`` from ``offsets[i]`` to ``offsets[i + 1]``.

    Its columns ascend, and its values are finite, not zero and of a dtype that the kernels read.
    The arrays are never the caller's, and never change.
    """

    ndim = 2

    def __init__(
        self, offsets: Words, columns: Words, values: Points, dims: int, is_frame: bool = False
    ) -> None:
        self.is_frame = is_frame  # whether they came as a data frame, which may also be made dense
        self.offsets, self.columns, self.values = offsets, columns, values
        self.shape, self.dtype = (len(offsets) - 1, dims), values.dtype
        self.longest = int(self.counts.max(initial=0))

    @classmethod
    def of(cls, points: "Points | Self") -> Self:
        """Checked points in this form."""
        if not isinstance(points, np.ndarray):
            return points
        (rows, dims), entries, pieces = points.shape, 0, []
        for start in range(0, max(rows, 1), step := VALUES_A_PASS // (4 * dims) + 1):
            some = points[start : start + step]
            places = np.flatnonzero(some != 0)
            check_entry_count(entries := entries + len(places), "the matrix")
            row_starts = np.arange(0, some.size + 1, dims)
            offsets = places.searchsorted(row_starts).astype(np.int32)
            columns = places - row_starts[:-1].repeat(offsets[1:] - offsets[:-1])
            pieces.append(cls(offsets, columns.astype(np.int32), some.take(places), dims))
        return cls.joined(pieces)

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        check_entry_count(sum(len(each.values) for each in pieces), "the index")
        counts, columns, values = (
            np.concatenate([getattr(each, field) for each in pieces])
            for field in ("counts", "columns", "values")
        )
        return cls(offsets_of(counts), columns, values, pieces[0].shape[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return _realigned, (self.offsets, self.columns, self.values, self.shape[1], self.is_frame)

    def __len__(self) -> int:
        return self.shape[0]

    def __sizeof__(self) -> int:
        return self.nbytes

    @property
    def counts(self) -> Words:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def size(self) -> int:
        """The number of values that are stored, as in SciPy."""
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return self.offsets.nbytes + self.columns.nbytes + self.values.nbytes

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.integer]) -> Self:
        entries: slice | NDArray[np.integer]
        if isinstance(rows, slice) and rows.step is None:
            start, stop, _ = rows.indices(len(self))
            if stop - start == len(self):
                return self
            offsets = self.offsets[start : max(start, stop) + 1]
            entries, offsets = slice(offsets[0], offsets[-1]), offsets - offsets[0]
        else:
            counts = self.counts[rows]
            check_entry_count(int(counts.sum()), "the selection")
            offsets = offsets_of(counts)
            entries = (self.offsets[:-1][rows] - offsets[:-1]).repeat(counts)
            entries += np.arange(offsets[-1], dtype=np.int32)
        columns, values = self.columns[entries], self.values[entries]
        return type(self)(offsets, columns, values, self.shape[1], self.is_frame)

    def compress(self, mask: NDArray[np.bool_], axis: int) -> Self:
        return self[mask]

    def take(self, rows: NDArray[np.integer], axis: int) -> Self:
        return self[rows]

    def entry_rows(self) -> Words:
        """The row of each entry."""
        return np.arange(len(self), dtype=np.int32).repeat(self.counts)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Points:
        size = len(self) * self.shape[1] * self.dtype.itemsize
        require_memory(size, "the dense form of the sparse rows", "keep all the points sparse")
        dense = np.zeros(self.shape, self.dtype if dtype is None else dtype)
        dense[self.entry_rows(), self.columns] = self.values
        return dense

    def as_points(self) -> Points:
        """For the layers that need not know which form they hold."""
        return cast(Points, self)

    def for_scipy(self) -> Any:
        """A copy as a ``csr_array``."""
        from scipy.sparse import csr_array

        values = self.values.astype(np.float32 if self.dtype == np.float16 else self.dtype)
        return csr_array((values, self.columns.copy(), self.offsets.copy()), shape=self.shape)


def _realigned(offsets: Words, columns: Words, values: Points, *others: Any) -> SparseRows:
    """An array that came over the network may start at any address."""
    offsets, columns, values = (np.require(x, None, ["C", "A"]) for x in (offsets, columns, values))
    return SparseRows(offsets, columns, values, *others)


def joined(pieces: Sequence[Points]) -> Points:
    """Checked points one after another, which are sparse if any of them are."""
    if any(isinstance(each, SparseRows) for each in pieces):
        return SparseRows.joined([SparseRows.of(each) for each in pieces]).as_points()
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
