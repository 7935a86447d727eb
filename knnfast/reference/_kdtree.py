"""The textbook KD-tree of nodes and pointers (Bentley 1975; Friedman, Bentley and Finkel 1977)."""

import bisect
from dataclasses import dataclass

from knnfast.reference._distance import OneOrMany, Point, PointsLike, Space, add_up
from knnfast.reference._search import Hit, Neighbors, first_k

# A bound is shrunk by this factor before it prunes, which is far more than ``pow`` can round away.
MARGIN = 1 - 1e-9


@dataclass
class Node:
    """One row, whose value on ``axis`` parts the rows below it from those above."""

    row: int
    axis: int
    below: "Node | None"
    above: "Node | None"


def spread(values: list[float]) -> float:
    return max(values) - min(values)


def variance(values: list[float]) -> float:
    mean = add_up(values) / len(values)
    return add_up((value - mean) * (value - mean) for value in values) / len(values)


class KDTree:
    """A KD-tree with one point in each node, split at the median.

    Parameters
    ----------
    data : sequence of points
    metric, p, boxsize
        As for `knnfast.Index`.
    split : {"spread", "variance", "cycle"}
        Split the axis of widest spread, of greatest variance, or each axis in turn.

    Examples
    --------
    >>> tree = KDTree([[2, 3], [5, 4], [9, 6], [4, 7], [8, 1], [7, 2]])
    >>> tree.knn([[2, 4.5]], k=1)
    ([[1.5]], [[0]])
    """

    def __init__(
        self,
        data: PointsLike,
        metric: str | None = None,
        p: float | None = None,
        *,
        split: str = "spread",
        boxsize: OneOrMany | None = None,
    ) -> None:
        self.space = Space(metric, p, boxsize)
        self.split = split
        self.points = [self.space.place(point) for point in data]
        self.root = self._build(list(range(len(self.points))), depth=0)

    def knn(self, queries: PointsLike | None = None, k: int = 1) -> Neighbors:
        """Find the distances and rows of each query's k nearest neighbours, as `knn` does."""
        origins = self.points if queries is None else [self.space.place(q) for q in queries]
        rankings = []
        for number, origin in enumerate(origins):
            best: list[Hit] = []
            self._visit(self.root, origin, k, best, own_row=number if queries is None else None)
            rankings.append(best)
        return first_k(rankings, k)

    def _build(self, rows: list[int], depth: int) -> Node | None:
        if not rows:
            return None
        axis = self._choose_axis(rows, depth)
        rows = sorted(rows, key=lambda row: self.points[row][axis])
        middle = len(rows) // 2
        below = self._build(rows[:middle], depth + 1)
        above = self._build(rows[middle + 1 :], depth + 1)
        return Node(rows[middle], axis, below, above)

    def _choose_axis(self, rows: list[int], depth: int) -> int:
        dims = len(self.points[0])
        if self.split == "cycle":
            return depth % dims
        width = {"spread": spread, "variance": variance}[self.split]
        return max(range(dims), key=lambda axis: width([self.points[row][axis] for row in rows]))

    def _visit(
        self, node: Node | None, query: Point, k: int, best: list[Hit], own_row: int | None
    ) -> None:
        """Go down the query's side first; on the way back, try the other side if it could help."""
        if node is None:
            return
        point = self.points[node.row]
        is_below = query[node.axis] < point[node.axis]
        near, far = (node.below, node.above) if is_below else (node.above, node.below)

        self._visit(near, query, k, best, own_row)
        if node.row != own_row:
            bisect.insort(best, (self.space.between(point, query), node.row))
            del best[k:]
        if len(best) < k or self._bound_across(node, query) * MARGIN <= best[-1][0]:
            self._visit(far, query, k, best, own_row)

    def _bound_across(self, node: Node, query: Point) -> float:
        """The least distance from the query to any point on the other side of a node."""
        axis = node.axis
        plane = self.points[node.row][axis]
        borders = [plane]
        if period := self.space.periods(query)[axis]:  # the other side is also round the back
            borders.append(period if query[axis] < plane else 0.0)
        return min(
            self.space.between([*query[:axis], border, *query[axis + 1 :]], query)
            for border in borders
        )
