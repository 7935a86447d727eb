"""SciPy's view of a tree as binary nodes, for programs that walk it.

The engine's own nodes have eight children, no split values and leaves of 16 points or more, and
wide data may have no tree at all. So the view is a tree of its own, split at medians down to
``leafsize`` when it is first asked for. Searches never use it.
"""

from dataclasses import dataclass, field
from functools import cached_property, total_ordering

import numpy as np
from numpy.typing import NDArray


@dataclass(eq=False)
class Cell:
    """A node of ``cKDTree.tree``. Its points are ``tree.indices[start_idx:end_idx]``.

    ``lesser`` has those below ``split`` in column ``split_dim``, which is -1 in a leaf.
    """

    _data: NDArray[np.float64] = field(repr=False)
    indices: NDArray[np.intp] = field(repr=False)
    level: int = 0
    start_idx: int = 0
    split_dim: int = -1
    split: float = 0.0
    lesser: "Cell | None" = field(default=None, repr=False)
    greater: "Cell | None" = field(default=None, repr=False)

    @property
    def children(self) -> int:
        """The number of points under the node."""
        return len(self.indices)

    @property
    def end_idx(self) -> int:
        return self.start_idx + self.children

    @property
    def data_points(self) -> NDArray[np.float64]:
        return self._data[self.indices]

    @cached_property
    def as_node(self) -> "Node":
        return InnerNode(self) if self.lesser else LeafNode(self)


class Layout:
    def __init__(self, data: NDArray[np.float64], leafsize: int) -> None:
        self._data, self._order = data, np.arange(len(data))
        self.indices = self._order.view()
        self.indices.flags.writeable = False
        self.root = Cell(data, self.indices)
        cells = [self.root]
        for cell in cells:
            if cell.children > leafsize:
                cells += self._divide(cell)
        self.size = len(cells)

    def _divide(self, cell: Cell) -> tuple[Cell, ...]:
        columns = cell.data_points.T.copy()
        lows, highs = columns.min(axis=1), columns.max(axis=1)
        if (lows == highs).all():
            return ()
        axis = cell.split_dim = int(np.argmax(np.where(lows < highs, highs / 2 - lows / 2, -1)))
        values, middle = columns[axis], cell.children // 2
        median = np.partition(values, middle)[middle]
        cell.split = float(median if median > lows[axis] else values[values > median].min())
        below = values < cell.split
        lesser, greater = cell.indices[below], cell.indices[~below]
        self._order[cell.start_idx : cell.end_idx] = np.concatenate([lesser, greater])
        level, start, count = cell.level + 1, cell.start_idx, len(lesser)
        cell.lesser = Cell(self._data, cell.indices[:count], level, start)
        cell.greater = Cell(self._data, cell.indices[count:], level, start + count)
        return cell.lesser, cell.greater


@total_ordering
class Node:
    """A node of ``KDTree.tree``. Nodes have an arbitrary order, so that they can go in a heap."""

    def __init__(self, cell: Cell | None = None) -> None:
        self._node = cell or Cell(np.empty((0, 0)), np.empty(0, np.intp))

    def __lt__(self, other: "Node") -> bool:
        return id(self) < id(other)

    @property
    def children(self) -> int:
        """The number of points under the node."""
        return self._node.children


class LeafNode(Node):
    @property
    def idx(self) -> NDArray[np.intp]:
        return self._node.indices


class InnerNode(Node):
    @property
    def split_dim(self) -> int:
        return self._node.split_dim

    @property
    def split(self) -> float:
        return self._node.split

    @property
    def less(self) -> Node | None:
        return self._node.lesser.as_node if self._node.lesser else None

    @property
    def greater(self) -> Node | None:
        return self._node.greater.as_node if self._node.greater else None
