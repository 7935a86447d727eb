"""The two classes: SciPy's signatures, shapes and types over knnfast's searches."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import as_choice, as_count
from knnfast._core.base import Metric
from knnfast._engines.histogram import count_pairs
from knnfast._engines.protocol import Order, Search
from knnfast._engines.settings import Settings
from knnfast._parts import hits, nearest
from knnfast._parts.part import Part
from knnfast._results import Hits
from knnfast._saving.format import Fields, pack, unpack
from knnfast.spatial import _arguments, _results
from knnfast.spatial._nodes import Cell, InnerNode, LeafNode, Node
from knnfast.spatial._space import Space

# A search from the other tree is worth a change of order once that tree is this much smaller.
MUCH_SMALLER = 2


class cKDTree:
    """An index of points with the interface of ``scipy.spatial.cKDTree``.

    Parameters
    ----------
    data : array_like, shape (n, m)
        Finite real numbers, or times. The tree keeps its own copy, whatever ``copy_data`` says.
    leafsize : int
        The most points in a leaf of the `tree` view. Searches choose their own.
    compact_nodes, copy_data, balanced_tree : bool
        Accepted, and without effect.
    boxsize : float or array_like, optional
        The period of each axis, or 0 for an open axis. The data must lie in ``[0, boxsize]``.

    Examples
    --------
    >>> cKDTree([[0, 0], [3, 4], [9, 9]]).query([3, 0])
    (3.0, 0)
    """

    # The name is mangled, so that no attribute of a subclass can collide with it.
    __slots__ = ("__space", "__weakref__")
    _scalar_index: ClassVar[Callable[[Any], Any]] = int

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        points, time_units = _arguments.as_data(data)
        sizes = None if boxsize is None else _arguments.as_boxsize(boxsize, points.shape[1])
        self.__space = Space(points, as_count(int(leafsize), "leafsize"), sizes, time_units)

    def __getstate__(self) -> tuple[Fields, dict[str, Any]]:
        space = self.__space
        settings = Settings(space.dims, leaf_size=space.leafsize, boxsize=space.boxsize)
        fields = pack(settings, space.engine.points())
        own = {"has_boxsize": space.boxsize is not None, "time_units": space.time_units}
        return fields | own, getattr(self, "__dict__", {})

    def __setstate__(self, state: tuple[Fields, dict[str, Any]]) -> None:
        fields, attributes = state
        try:
            _, points, _, _ = unpack(fields)
        except ValueError as error:
            raise ValueError(f"cannot unpickle the tree: {error}") from None
        boxsize = fields["boxsize"] if fields["has_boxsize"] else None
        cKDTree.__init__(self, points, fields["leaf_size"], boxsize=boxsize)
        self.__space.time_units = fields.get("time_units", {})
        if attributes:
            vars(self).update(attributes)

    @property
    def data(self) -> NDArray[np.float64]:
        """The points, as a read-only float64 array that is made on first use."""
        return self.__space.data

    @property
    def n(self) -> int:
        """The number of points."""
        return self.__space.count

    @property
    def m(self) -> int:
        """The number of columns."""
        return self.__space.dims

    @property
    def leafsize(self) -> int:
        """The most points in a leaf of `tree`, unless they are all equal."""
        return self.__space.leafsize

    @property
    def boxsize(self) -> NDArray[np.float64] | None:
        """The period of each axis, if any was given."""
        return self.__space.boxsize

    @property
    def mins(self) -> NDArray[np.float64]:
        """The least value of each column."""
        return self.__space.corners[0]

    @property
    def maxes(self) -> NDArray[np.float64]:
        """The greatest value of each column."""
        return self.__space.corners[1]

    @property
    def tree(self) -> Any:
        """The root of a binary tree over the points, made on first use."""
        return self.__space.layout.root

    @property
    def indices(self) -> NDArray[np.intp]:
        """The rows in the order of the leaves of `tree`."""
        return self.__space.layout.indices

    @property
    def size(self) -> int:
        """The number of nodes in `tree`."""
        return self.__space.layout.size

    def query(
        self,
        x: ArrayLike,
        k: ArrayLike = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int | None = 1,
    ) -> tuple[Any, Any]:
        """Find the nearest points. Equal distances go to the lower row.

        Parameters
        ----------
        x : array_like, shape (..., m)
        k : int or sequence of int
            How many neighbours, or which of them, counting from 1.
        eps : float
            Accepted here and below. The answer stays exact.
        p : float
            The Minkowski exponent, from 1 to infinity.
        distance_upper_bound : float
            Find only points strictly nearer than this.
        workers : int
            Threads. -1 means all CPUs.

        Returns
        -------
        distances, indices
            Of shape ``x.shape[:-1] + (k,)``, without the last axis if ``k`` is the number 1. An
            empty slot holds infinity and ``n``.

        Examples
        --------
        >>> distances, indices = cKDTree([[0], [1], [5]]).query([0], k=3, distance_upper_bound=5)
        >>> distances.tolist(), indices.tolist()
        ([0.0, 1.0, inf], [0, 1, 3])
        """
        space = self.__space
        if p < 1:
            raise ValueError(f"only p-norms with 1<=p<=infinity are permitted, but p is {p}")
        metric = space.euclidean if p == 2 else space.metric(p)
        if workers != 1:
            workers = _arguments.as_workers(workers)
        try:
            found = space.nearest_to_few(metric, x, k)
        except OverflowError:  # perhaps only beyond the upper bound, which the short way ignores
            found = None
        if found is None:
            k = _arguments.as_ranks(k)
            found = _nearest(space, metric, x, k, distance_upper_bound, workers)
        elif type(distance_upper_bound) is not float or distance_upper_bound != math.inf:
            name = "distance_upper_bound"
            beyond = found[0] >= _arguments.as_radius(distance_upper_bound, name, space.time_units)
            found[0][beyond], found[1][beyond] = math.inf, space.count
        if type(k) is not int or k != 1:
            return found
        distances, indices = found
        if distances.ndim == 1:
            return distances.item(), self._scalar_index(indices.item())
        return distances[..., 0], indices[..., 0]

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Find the points at most ``r`` from each of ``x``.

        Parameters
        ----------
        x, p, eps, workers
            As in `query`.
        r : array_like
            Broadcast to ``x.shape[:-1]``.
        return_sorted : bool, optional
            Accepted. The rows are always ascending.
        return_length : bool
            Give the number of rows in place of each list.

        Returns
        -------
        list or ndarray
            A list of rows for one point, or else an object array of lists.

        Examples
        --------
        >>> cKDTree([[0], [2], [4]]).query_ball_point([[0], [3]], 1).tolist()
        [[0], [1, 2]]
        """
        space = self.__space
        engine, metric = space.engine, space.metric(p)
        if workers != 1:
            workers = _arguments.as_workers(workers)
        if (near := engine.near_one(metric, x, r, not return_length)) is not None:
            return np.intp(near) if isinstance(near, int) else near
        queries, shape = _arguments.as_x(x, space.dims, space.time_units)
        radii = _arguments.as_radius_each(r, shape, space.time_units)
        search = Search(metric, queries, radii, workers=workers)
        if return_length:
            return hits.count([Part(engine)], search, len(queries)).reshape(shape)[()]
        lists = _results.as_lists(_within(space, search, "rows_alone"), space.count)
        return np.fromiter(lists, object, len(lists)).reshape(shape)[()]

    def query_ball_tree(
        self, other: "cKDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """For each of this tree's points, list the rows of ``other`` at most ``r`` away, ascending.

        Examples
        --------
        >>> cKDTree([[0], [3]]).query_ball_tree(cKDTree([[0], [2], [4]]), 1)
        [[0], [1, 2]]
        """
        own, searched = self.__space, self.__space_of(other)
        metric, radius = own.metric(p), _arguments.as_radius(r, "r", own.time_units)
        search = Search(metric, own.engine, radius, workers=1)
        return _results.as_lists(_within(searched, search, "rows_alone"), searched.count)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """Find the pairs of rows ``i < j`` that are at most ``r`` apart.

        Returns
        -------
        set or ndarray
            A set of tuples, or with ``output_type="ndarray"`` a sorted array of shape (pairs, 2).

        Examples
        --------
        >>> cKDTree([[0], [2], [5]]).query_pairs(2)
        {(0, 1)}
        """
        space = self.__space
        as_choice(output_type, "output_type", ("set", "ndarray"))
        metric, radius = space.metric(p), _arguments.as_radius(r, "r", space.time_units)
        search = Search(metric, None, radius, workers=1)
        pairs = hits.pairs(space.engine, search)
        return _results.as_set(pairs, space.count) if output_type == "set" else pairs

    def count_neighbors(
        self,
        other: "cKDTree",
        r: ArrayLike,
        p: float = 2.0,
        weights: Any = None,
        cumulative: bool = True,
    ) -> Any:
        """Count the pairs of a point here and a point of ``other`` that are at most ``r`` apart.

        Parameters
        ----------
        r : float or 1-D array_like
        weights : tuple or array_like, optional
            The weights of this tree's points and of the other's, either of which may be None. A
            pair counts as the product of its two. One array will do if ``other`` is this tree.
        cumulative : bool
            If false, ``r`` must not decrease, and a pair counts only for the first that holds it.

        Returns
        -------
        int, float or ndarray
            A total for each radius: floats if there are weights.

        Examples
        --------
        >>> tree = cKDTree([[0], [2], [5]])
        >>> tree.count_neighbors(tree, [0, 2, 3]).tolist()
        [3, 5, 7]
        """
        own, searched = self.__space, self.__space_of(other)
        radii = _arguments.as_bin_edges(r, cumulative, own.time_units)
        weights = _arguments.as_weights(weights, (own.count, searched.count), other is self)
        totals = count_pairs(own.engine, searched.engine, own.metric(p), radii, weights, cumulative)
        return totals if np.ndim(r) else totals[0] if weights else int(totals[0])

    def sparse_distance_matrix(
        self,
        other: "cKDTree",
        max_distance: float,
        p: float = 2.0,
        output_type: str = "dok_matrix",
    ) -> Any:
        """Give the distances from this tree's points to the other's, up to ``max_distance``.

        Parameters
        ----------
        output_type : {"dok_matrix", "dok_array", "coo_matrix", "coo_array", "dict", "ndarray"}
            The first four need SciPy. The "ndarray" has the fields "i", "j" and "v". Distances of 0
            are kept in all of them.

        Examples
        --------
        >>> tree = cKDTree([[0], [9]])
        >>> tree.sparse_distance_matrix(cKDTree([[5], [2]]), 3, output_type="dict")
        {(0, 1): 2.0}
        """
        own, searched = self.__space, self.__space_of(other)
        as_choice(output_type, "output_type", _results.MATRIX_TYPES)
        metric = own.metric(p)
        radius = _arguments.as_radius(max_distance, "max_distance", own.time_units)
        shape = own.count, searched.count
        if transposed := own.count > MUCH_SMALLER * searched.count:
            own, searched = searched, own
        found = _within(searched, Search(metric, own.engine, radius, workers=1), "by_row")
        return _results.as_matrix(found, transposed, shape, output_type)

    def __space_of(self, other: "cKDTree") -> Space:
        """As in SciPy, this tree's box is the one that applies."""
        if not isinstance(other, cKDTree):
            other = cKDTree(_arguments.points_of_scipy_tree(other))
        return other.__space.in_box_of(self.__space)


def _within(space: Space, search: Search, order: Order) -> Hits:
    engine = space.engine
    return hits.within([Part(engine)], search, search.size(engine), order)


def _nearest(
    space: Space,
    metric: Metric,
    x: ArrayLike,
    ranks: int | NDArray[np.intp],
    upper_bound: float,
    workers: int | None,
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    queries, shape = _arguments.as_x(x, space.dims, space.time_units)
    bound = _arguments.as_radius(upper_bound, "distance_upper_bound", space.time_units)
    radius = bound if bound == math.inf else math.nextafter(bound, 0)
    parts, search = [Part(space.engine)], Search(metric, queries, radius, workers=workers)
    if isinstance(ranks, int):
        k, found = ranks, nearest.room_for_neighbors(len(queries), ranks)
        distances, indices = nearest.fill_nearest(found, parts, search)
    else:
        # Every rank past the last point is as empty as the first such.
        k, columns = int(ranks.max()), np.minimum(ranks - 1, space.count)
        distances, indices = nearest.nearest_at_ranks(parts, search, len(queries), columns)
    if bound <= 0:
        distances[:], indices[:] = math.inf, space.count
    elif bound < math.inf or k > space.count:
        np.minimum(indices, space.count, out=indices)
    shape += indices.shape[1:]
    return distances.reshape(shape), indices.reshape(shape)


class KDTree(cKDTree):
    """An index of points with the interface of ``scipy.spatial.KDTree``.

    As in SciPy, it differs from `cKDTree` in its default ``leafsize``, in the classes of its nodes,
    and in giving a lone index as a NumPy integer.

    Examples
    --------
    >>> distances, indices = KDTree([[0, 0], [3, 4], [9, 9]]).query([[3, 0], [9, 8]])
    >>> distances.tolist(), indices.tolist()
    ([3.0, 1.0], [0, 2])
    """

    node, leafnode, innernode = Node, LeafNode, InnerNode
    _scalar_index = np.intp

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)

    @property
    def tree(self) -> Node:
        """The root of a binary tree over the points, made on first use."""
        root: Cell = super().tree
        return root.as_node
