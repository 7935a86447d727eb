"""The searches that all the estimators share.

Whatever the index cannot answer goes to the parent's method. That includes bad arguments, so the
errors are scikit-learn's own.
"""

from collections.abc import Callable
from contextlib import suppress
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.utils.validation import validate_data

from knnfast._base.lenient import as_rounded_queries, count_spans, refuse_masked, round_integers
from knnfast._index import Index
from knnfast.learn._types import Floats, Integers, Neighbors
from knnfast.neighbors._conventions import find_within, split_by_query, with_unknown_distances
from knnfast.neighbors._parent import IndexedFit, plain_table

Found = TypeVar("Found")
FlatNeighbors = tuple[Integers, Integers, Floats]  # offsets, rows and distances


class Search(IndexedFit):
    """Decides whether the index takes a batch of queries, and checks them cheaply."""

    def _ask_index(self, X: Any, search: Callable[[Index, Any, int | None], Found]) -> Found | None:
        """Return ``search(index, queries, workers)``, or None to leave X to the parent."""
        index = self._index
        if index is None:
            return None
        workers = self._workers()
        if X is None:
            return search(index, None, workers)
        refuse_masked(X, "X")
        # scikit-learn's checks cost more than a small search, so they wait for a sign of trouble.
        with suppress(ValueError):
            is_table = sparse.issparse(X) and X.ndim == 2 and X.shape[0] and X.dtype.kind != "c"
            if is_table and not hasattr(self, "feature_names_in_"):
                return search(index, X, workers)
            if (queries := self._plain_queries(X)) is not None:
                return search(index, round_integers(queries), workers)
        queries = validate_data(
            self,
            self._as_numbers(X),
            reset=False,
            accept_sparse=True,
            ensure_all_finite=self._finiteness(),
        )
        if sparse.issparse(queries):
            return search(index, queries, workers)
        return search(index, as_rounded_queries(queries, "X", self._time_units), workers)

    def _plain_queries(self, X: Any) -> NDArray[Any] | None:
        """X as an array, if it is a table of numbers whose columns are named as in the fit."""
        names = getattr(self, "feature_names_in_", None)
        if names is None:
            is_named_alike = type(X) in (np.ndarray, list)
        else:
            is_named_alike = list(getattr(X, "columns", ())) == names.tolist()
        return plain_table(X) if is_named_alike else None


class KSearch(Search):
    """``kneighbors``, on which the parents build their graphs and scores."""

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the distances and rows, or the rows alone, of each query's nearest neighbours.

        Without ``X``, each training row is a query and is left out of its own answer.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors

        def search(index: Index, queries: Any, workers: int | None) -> Neighbors | None:
            if not isinstance(k, int | Integral) or not 0 < int(k) <= len(index) - (
                queries is None
            ):
                return None
            found = index.knn(queries, int(k), workers=workers)
            if self.metric == "nan_euclidean":
                return with_unknown_distances(found, own_rows_left_out=queries is None)
            return found

        found = self._ask_index(X, search)
        if found is None:
            return super().kneighbors(self._as_numbers(X), n_neighbors, return_distance)
        return tuple(found) if return_distance else found[1]


class RadiusSearch(Search):
    """``radius_neighbors``, and its results in flat form for graphs and votes."""

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the distances and rows, or the rows alone, within a radius of each query.

        Without ``sort_results``, rows are ascending.
        """
        is_valid = return_distance or not sort_results
        found = self._ask_radius(X, radius, return_distance, sort_results) if is_valid else None
        if found is None:
            radius = count_spans(radius, "radius", self._time_units)
            return super().radius_neighbors(
                self._as_numbers(X), radius, return_distance, sort_results
            )
        offsets, rows, distances = found
        by_query = split_by_query(rows, offsets)
        return (split_by_query(distances, offsets), by_query) if return_distance else by_query

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Make the sparse graph that joins each query to the rows within a radius of it."""
        is_weighted = mode == "distance"
        is_valid = is_weighted or mode == "connectivity"
        found = self._ask_radius(X, radius, is_weighted, sort_results) if is_valid else None
        if found is None:
            return super().radius_neighbors_graph(X, radius, mode, sort_results)
        offsets, rows, distances = found
        wants_array = get_config().get("sparse_interface") == "sparray"
        return (sparse.csr_array if wants_array else sparse.csr_matrix)(
            (distances if is_weighted else np.ones(len(rows)), rows, offsets),
            shape=(len(offsets) - 1, self.n_samples_fit_),
        )

    def _ask_radius(
        self, X: Any, radius: Any, measured: bool, is_sorted: bool
    ) -> FlatNeighbors | None:
        r = self.radius if radius is None else count_spans(radius, "radius", self._time_units)

        def search(index: Index, queries: Any, workers: int | None) -> FlatNeighbors:
            return find_within(index, queries, r, measured, is_sorted, workers)

        return self._ask_index(X, search)

    def _flat_neighbors(self, X: Any, measured: bool) -> FlatNeighbors:
        """Each query's neighbours within the estimator's radius, whoever searches."""
        is_overridden = type(self).radius_neighbors is not RadiusSearch.radius_neighbors
        found = None if is_overridden else self._ask_radius(X, None, measured, is_sorted=False)
        if found is not None:
            return found
        distances, rows = self.radius_neighbors(X)
        offsets = np.cumsum([0, *map(len, rows)], dtype=np.intp)
        return offsets, np.concatenate(rows, dtype=np.intp), np.concatenate(distances, dtype=float)
