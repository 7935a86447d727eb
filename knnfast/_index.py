"""The public index: it checks arguments once and hands the work to its store of points."""

import math
import os
from collections.abc import Callable
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from knnfast._base.checks import (
    Points,
    as_array,
    as_choice,
    as_floats,
    as_k,
    as_mask,
    as_queries,
    as_rows,
)
from knnfast._base.metrics import Params, check_domain
from knnfast._base.names import column_names, matched
from knnfast._base.sparse import SparseRows
from knnfast._base.sparse_input import as_data, as_sparse
from knnfast._base.stacks import as_stack
from knnfast._base.threads import check_workers
from knnfast._engines.costs import ALWAYS_A_TREE_DIMS
from knnfast._engines.protocol import Order, Radii, Search
from knnfast._engines.settings import Settings
from knnfast._parts.pairs import measured_pairs
from knnfast._parts.short import hits_of_one, nearest_within
from knnfast._parts.snapshots import Snapshot
from knnfast._parts.store import Store
from knnfast._results import Edges, Hits, Neighbors
from knnfast._saving.format import Fields, pack, unpack

ORDERS: dict[str | None, Order] = {"distance": "by_distance", "row": "by_row"}


class Index:
    """Points prepared for exact searches. The index keeps its own copy of them.

    Rows can be added and removed. An index can be saved, pickled and copied, and shared between
    threads.

    Parameters
    ----------
    data : array_like or sparse matrix, shape (n, dims)
        Finite real numbers, a row for each point. There may be no rows. If it is a data frame, the
        index remembers its column names, and matches later frames and pandas Series to them.
    metric : str, optional
        "euclidean" (the default), "sqeuclidean", "manhattan" (or "cityblock"), "chebyshev",
        "minkowski", "cosine", "haversine" (latitude and longitude in radians), or another that
        docs/metrics.md lists.
    p : float, optional
        The Minkowski exponent, above 0. Given alone, it selects "minkowski".
    algorithm : {"auto", "kd_tree", "brute"}
        This, ``split``, ``leaf_size`` and ``workers`` change the speed and never the answer.
    split : {"spread", "variance", "cycle"}
        How the tree picks the axis to split: widest, most varied, or each in turn.
    leaf_size : int, optional
        Points in a leaf of the tree, rounded up to a multiple of 16.
    boxsize : float or array_like, optional
        The period of each axis, or 0 for an open axis. Points are wrapped into the box, and only
        the nearest image of each is found. `neighbor_list` finds them all.
    workers : int, optional
        Threads for the build, and the default for searches. -1 means all CPUs. None means
        ``KNNFAST_NUM_THREADS``, else ``OMP_NUM_THREADS``, else all CPUs.
    metric_params : dict, optional
        The metric's parameters, such as ``{"VI": matrix}`` for "mahalanobis". They are copied.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> distances, indices = index.knn([3, 0], k=2)
    >>> distances.tolist(), indices.tolist()
    ([3.0, 4.0], [0, 1])
    """

    def __init__(
        self,
        data: ArrayLike,
        metric: str | None = None,
        p: float | None = None,
        algorithm: str = "auto",
        split: str = "spread",
        leaf_size: int | None = None,
        boxsize: ArrayLike | None = None,
        workers: int | None = None,
        metric_params: Params | None = None,
    ) -> None:
        matrix, names = as_data(data, "data"), column_names(data)
        options = metric, p, algorithm, split, leaf_size, boxsize, workers
        settings = Settings(matrix.shape[1], *options, names, metric_params)
        self._store = Store(settings, settings.points(matrix, "data"))

    def __getstate__(self) -> tuple[Fields, dict[str, Any]]:
        others = {name: value for name, value in vars(self).items() if name != "_store"}
        return self._fields(), others

    def __setstate__(self, state: tuple[Fields, dict[str, Any]]) -> None:
        try:
            self._store = Store(*unpack(state[0]))
        except ValueError as error:
            raise ValueError(f"cannot unpickle the index: {error}") from None
        vars(self).update(state[1])

    def __len__(self) -> int:
        return self._store.state.size

    def __repr__(self) -> str:
        return (
            f"<knnfast.Index of {len(self):,} points in {self.dims} dimensions, "
            f"metric={self.metric!r}, algorithm={self.algorithm!r}>"
        )

    @property
    def dims(self) -> int:
        """The number of columns."""
        return self._store.settings.dims

    @property
    def metric(self) -> str:
        """The metric's name."""
        return self._store.settings.metric.name

    @property
    def p(self) -> float:
        """The metric's Minkowski exponent."""
        return self._store.settings.metric.p

    @property
    def metric_params(self) -> dict[str, Any]:
        """The metric's parameters. Arrays are read-only."""
        return dict(self._store.settings.metric.definition.params)

    @property
    def algorithm(self) -> str:
        """The engine in use: "kd_tree" or "brute"."""
        return self._store.snapshot().algorithm

    @property
    def data(self) -> Points:
        """The live points in the order of `rows`, wrapped into any periodic box. Read-only.

        They are gathered at each use. Their dtype is one that holds every value exactly. Sparse
        points come as a copy in SciPy's ``csr_array``.
        """
        points = self._store.contents()[0]
        if isinstance(points, SparseRows):
            return points.for_scipy()
        points = points.view()
        points.flags.writeable = False
        return points

    @property
    def rows(self) -> NDArray[np.intp]:
        """The numbers of the live rows, ascending."""
        return self._store.rows()

    @property
    def rows_issued(self) -> int:
        """How many rows the index has ever had: the length of a mask, and the next row's number."""
        return self._store.state.issued

    def add(self, points: ArrayLike) -> NDArray[np.intp]:
        """Add points, and return their row numbers. Numbers are never reused or shifted.

        Parameters
        ----------
        points : array_like, shape (m, dims) or (dims,)
            Of any dtype that ``data`` may have. A 1-D point gives a scalar.

        Examples
        --------
        >>> index = Index([[0], [9]])
        >>> index.add([[4], [6]]).tolist()
        [2, 3]
        >>> index.knn([7]).indices.tolist()
        [3]
        """
        settings = self._store.settings
        names = settings.names
        if (first := self._store.add_one(points)) is not None:
            return np.intp(first)  # type: ignore[return-value]
        checked, single = self._to_add(matched(points, names, "points"))
        check_domain(checked, settings.metric, "points")
        offered = None if names else column_names(points)
        if offered and self._store.offer_names(offered) not in (None, offered):
            return self.add(points)  # another thread has just named the columns
        first = self._store.add(checked)
        rows = np.arange(first, first + len(checked))
        return rows[0] if single else rows

    def remove(self, rows: ArrayLike | set[int]) -> None:
        """Remove rows. The others keep their numbers.

        Parameters
        ----------
        rows : int or array_like of int
            If any of them is not live or is given twice, ValueError is raised and none is removed.

        Examples
        --------
        >>> index = Index([[0], [4], [9]])
        >>> index.remove(1)
        >>> len(index), index.knn([5]).indices.tolist()
        (2, [2])
        """
        self._store.remove(as_rows(rows))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index to exactly this path, as an ``.npz`` file that `load` opens.

        A file that is there already is replaced only once the new one is complete.
        """
        from knnfast._saving.archive import write_arrays  # zipfile would slow `import knnfast`

        write_arrays(path, self._fields())

    def knn(
        self,
        queries: ArrayLike | None = None,
        k: int = 1,
        max_distance: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        workers: int | None = None,
    ) -> Neighbors:
        """Find the k nearest rows to each query. Equal distances go to the lower row.

        Parameters
        ----------
        queries : array_like, shape (m, dims), (dims,) or (..., dims), optional
            Without them, each row is a query and is left out of its own answer. Answer i is then
            row i's, and a removed row finds nothing.
        k : int
            At most the number of points.
        max_distance : float or array_like of shape (m,), optional
            Leave out rows farther than this.
        mask : array_like of bool, optional
            True for each row that may be found. It has `rows_issued` entries.
        workers : int, optional
            Threads, in place of the index's own setting.

        Returns
        -------
        Neighbors
            ``distances`` and ``indices`` of shape (m, k), (k,) or (..., k). A slot that
            ``max_distance`` or ``mask`` leaves empty holds infinity and ``knnfast.MISSING``.

        Examples
        --------
        >>> Index([[0], [1], [5]]).knn(k=1).indices.tolist()
        [[1], [0], [1]]
        """
        if workers is not None:
            check_workers(workers)
        if max_distance is None and mask is None and queries is not None:
            store = self._store
            if (few := (store.ready or store).nearest_to_few(store.metric, queries, k)) is not None:
                return tuple.__new__(Neighbors, few)  # half the time of Neighbors(*few)
        elif mask is None and self._store.metric.dims <= ALWAYS_A_TREE_DIMS and self._store.ready:
            short_way, metric = self._store.snapshot().nearest_to_few, self._store.metric
            if bounded := nearest_within(max_distance, short_way, metric, queries, k):
                return bounded
        if stack := as_stack(queries, max_distance, "max_distance", self._store.settings.names):
            return stack.shaped(self.knn(stack.queries, k, stack.radii, mask, workers))
        radii = math.inf if max_distance is None else max_distance
        snapshot, search, single = self._search(queries, radii, mask, workers, "max_distance")
        found = snapshot.nearest(search, as_k(k, snapshot.size, queries is None))
        return Neighbors(found.distances[0], found.indices[0]) if single else found

    def radius(
        self,
        queries: ArrayLike | None,
        r: ArrayLike,
        *,
        order: str = "distance",
        mask: ArrayLike | None = None,
        workers: int | None = None,
    ) -> Hits:
        """Find the rows at most ``r`` from each query.

        Parameters
        ----------
        queries, mask, workers
            As in `knn`.
        r : float or array_like of shape (m,)
            One radius, or one for each query.
        order : {"distance", "row"}
            How each query's hits are sorted.

        Returns
        -------
        Hits
            Flat ``indices`` and ``distances``. `Hits.of` gives one query's.

        Examples
        --------
        >>> hits = Index([[0], [2], [4]]).radius([[0], [3]], 1)
        >>> hits.offsets.tolist(), hits.indices.tolist()
        ([0, 1, 3], [0, 1, 2])
        """
        if stack := as_stack(queries, r, "r", self._store.settings.names):
            queries, r, _ = stack
        store = self._store
        if mask is workers is None and (engine := store.sole) is not None:
            hits = hits_of_one(engine, store.metric, queries, r, order)
            if hits is not None:
                return hits
        snapshot, search, _ = self._search(queries, r, mask, workers)
        return snapshot.within(search, ORDERS[as_choice(order, "order", tuple(ORDERS))])

    def count(
        self,
        queries: ArrayLike | None,
        r: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        workers: int | None = None,
    ) -> NDArray[np.intp]:
        """Count the rows that `radius` would find. A 1-D query gives a scalar.

        Examples
        --------
        >>> Index([[0], [2], [4]]).count([[0], [3]], 1).tolist()
        [1, 2]
        """
        if stack := as_stack(queries, r, "r", self._store.settings.names):
            flat = self.count(stack.queries, stack.radii, mask=mask, workers=workers)
            return flat.reshape(stack.shape)
        store = self._store
        if mask is workers is None and (engine := store.sole) is not None:
            count: Any = engine.near_one(store.metric, queries, r, False)
            if count is not None:
                return np.intp(count)  # type: ignore[return-value]
        snapshot, search, single = self._search(queries, r, mask, workers)
        counts = snapshot.count(search)
        return counts[0] if single else counts

    @overload
    def pairs(
        self,
        r: float,
        *,
        mask: ArrayLike | None = None,
        workers: int | None = None,
        return_distance: Literal[False] = False,
    ) -> NDArray[np.intp]: ...

    @overload
    def pairs(
        self,
        r: float,
        *,
        mask: ArrayLike | None = None,
        workers: int | None = None,
        return_distance: Literal[True],
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]: ...

    def pairs(
        self,
        r: float,
        *,
        mask: ArrayLike | None = None,
        workers: int | None = None,
        return_distance: bool = False,
    ) -> Any:
        """List the pairs of rows ``i < j`` that are at most ``r`` apart, sorted, as (n, 2).

        With ``return_distance``, give the pairs and their n distances.

        Examples
        --------
        >>> Index([[0], [2], [4]]).pairs(2).tolist()
        [[0, 1], [1, 2]]
        """
        if np.ndim(r):
            raise ValueError(f"r must be one number, but has shape {np.shape(r)}")
        snapshot, search, _ = self._search(None, r, mask, workers)
        return measured_pairs(snapshot, search) if return_distance else snapshot.pairs(search)

    def components(
        self, r: float, *, mask: ArrayLike | None = None, workers: int | None = None
    ) -> NDArray[np.intp]:
        """Label the groups that the `pairs` at most ``r`` apart link, without listing them.

        Groups are numbered from 0 in the order of their lowest rows. There is a label for each row
        ever issued, and a hidden or removed row has -1.

        Examples
        --------
        >>> Index([[0], [9], [1], [2]]).components(1).tolist()
        [0, 1, 0, 0]
        """
        if np.ndim(r):
            raise ValueError(f"r must be one number, but has shape {np.shape(r)}")
        snapshot, search, _ = self._search(None, r, mask, workers)
        return snapshot.components(search)

    def spanning_tree(self, *, mask: ArrayLike | None = None, workers: int | None = None) -> Edges:
        """Find the minimum spanning tree of the rows that are live and not hidden.

        Returns
        -------
        Edges
            ``pairs`` of rows ``i < j`` and their ``distances``, ordered by (distance, i, j). That
            order also settles ties, so there is only one such tree.

        Examples
        --------
        >>> pairs, distances = Index([[0], [5], [1]]).spanning_tree()
        >>> pairs.tolist(), distances.tolist()
        ([[0, 2], [1, 2]], [1.0, 4.0])
        """
        snapshot, search, _ = self._search(None, math.inf, mask, workers)
        return snapshot.spanning_tree(search)

    def box(
        self, low: ArrayLike, high: ArrayLike, *, mask: ArrayLike | None = None
    ) -> NDArray[np.intp]:
        """List the rows inside an axis-aligned box, ascending. Edges count, and may be infinite.

        Examples
        --------
        >>> Index([[0, 0], [1, 2], [1, 3]]).box([0, 1], [1, 2]).tolist()
        [1]
        """
        if self._store.settings.metric.periods is not None:
            raise ValueError("box is not defined on a periodic index, where a box could wrap")
        if names := self._store.settings.names:
            low, high = matched(low, names, "low"), matched(high, names, "high")
        lows = as_floats(low, "low", self.dims, "column")
        highs = as_floats(high, "high", self.dims, "column")
        if (lows > highs).any():
            raise ValueError(f"low is above high in column {np.argmax(lows > highs)}")
        snapshot = self._store.snapshot()
        shown = None if mask is None else as_mask(mask, snapshot.issued)
        return snapshot.box(Search(self._store.settings.metric, None, mask=shown), lows, highs)

    def _search(
        self,
        queries: ArrayLike | None,
        r: ArrayLike,
        mask: ArrayLike | None,
        workers: int | None,
        r_name: str = "r",
        check_radii: Callable[[Any, str, int], Radii] | None = None,
    ) -> tuple[Snapshot, Search, bool]:
        """The rows to search, the checked arguments, and whether the query was one 1-D point."""
        store, settings = self._store, self._store.settings
        workers = settings.workers if workers is None else check_workers(workers)
        if queries is None:
            snapshot, points, single = store.whole(), None, False
        else:
            points, single = settings.queries(queries)
            snapshot = store.ready or store.snapshot(len(points))
        if check_radii is None or settings.metric.definition.is_signed:
            check_radii = settings.radii
        radii = check_radii(r, r_name, snapshot.issued if points is None else len(points))
        shown = None if mask is None else as_mask(mask, snapshot.issued)
        return snapshot, Search(settings.metric, points, radii, shown, workers), single

    def _to_add(self, points: Any) -> tuple[Points, bool]:
        """A checked copy, and whether it was one 1-D point."""
        settings = self._store.settings
        if (rows := as_sparse(points, "points", settings.dims)) is not None:
            checked = rows.as_points() if self._store.takes_sparse else np.asarray(rows)
            return checked, points.ndim == 1
        array = as_array(points, "points")
        if array.ndim == 0:
            raise ValueError(f"points must be a point or an array of points, but is {points!r}")
        return as_queries(array, settings.dims, "points", True, settings.takes_nan)

    def _fields(self) -> Fields:
        return pack(self._store.settings, *self._store.contents())


def load(path: str | os.PathLike[str]) -> Index:
    """Open an index that `Index.save` wrote. It has the same rows, settings and answers.

    Loading runs no code from the file. One that is damaged, is not an index or has a newer format
    raises ValueError.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Index([[0], [4], [9]]).save(pathlib.Path(folder, "line.npz"))
    ...     index = load(pathlib.Path(folder, "line.npz"))
    >>> index.knn([5]).indices.tolist()
    [1]
    """
    from knnfast._saving.archive import read_arrays  # zipfile would slow `import knnfast`

    try:
        with read_arrays(path) as fields:
            contents = unpack(fields)
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)!r}: {error}") from None
    index = Index.__new__(Index)
    index._store = Store(*contents)
    return index
