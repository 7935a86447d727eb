"""The one model of what searching and indexing cost. It steers, and never changes an answer.

A tree's work grows exponentially with the dimension that the points really fill, which may be far
below their number of columns. The constants are fitted to the benchmarks of ``auto``.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from knnfast._core.base import Metric
from knnfast._core.scan import can_be_coded

USUAL_K = 10
ALWAYS_A_TREE_DIMS = 5  # for an index, whatever its rows and its queries

SECONDS_TO_MOVE_A_VALUE = 1e-10
SECONDS_TO_CODE_A_VALUE = 2e-10
# Coding the data takes as long as measuring it against this many queries.
QUERIES_WORTH_CODES = 8
ROWS_WORTH_CODES = 128
# The screen cannot discard the k nearest, and measures a point at several times the direct cost.
ROWS_FOR_EACH_NEIGHBOUR = 8

# Each further dimension multiplies the tree's work by this.
TREE_GROWTH = 1.5
# Below these the engines differ by less than a probe would cost.
FEW_ROWS = 400
ROWS_WORTH_A_PROBE = 2000
QUERIES_WORTH_A_PROBE = 256
# Real data costs a tree more than uniform points of its estimated dimension do.
UNEVENNESS = 1.45
# A scan is quick while its screen rejects nearly all. Past this share of hits, a tree is.
DENSE_SHARE = 0.1

# The leaves that a query reaches hold about the rows within this many times its reach.
REACH_OF_LEAVES = 1.8
ROWS_A_LEAF = 16
VALUES_IN_CACHE = 2**19
# Dividing the rows into cells multiplies the time to code them, and may divide that of a scan.
COST_OF_CELLS, GAIN_FROM_CELLS = 4, 3
ROWS_WORTH_A_SURVEY, QUERIES_WORTH_A_SURVEY = 1024, 32
SECONDS_A_CALL = 8e-6  # of an engine, whatever its queries

QUERIES_WORTH_SHOWN = 64  # fewer never repay a new index of the rows that a mask shows
MOST_SHOWN_VALUES = 2**22  # that a search may copy to be rid of a mask that shows many rows
# Asking one more segment about a query costs as much as indexing this many points, or more.
POINTS_A_QUERY = 2
# The share of a search's time that is put down to passing over removed points.
COST_OF_THE_REMOVED = 0.25

# A column that this share of sparse rows have is quicker to add whole than row by row, if it is
# held as bytes, and as floats.
COMMON_SHARE, FLOATS_SHARE = 1 / 32, 1 / 20
LEAST_SPARSE_ENTRIES = 2  # in a usual row. With fewer, rows repeat, and a scan holds them once
LEAST_SPARSE_DIMS = 64  # narrower rows that are mostly zeros fill few dimensions, and suit a tree
# A dense array is not looked at for zeros if it is smaller, or a glance shows it far fuller.
VALUES_WORTH_SPARSE, MOST_FILLED_SHARE = 2**20, 0.1


def worth_coding(rows: int, metric: Metric, queries: float) -> bool:
    return queries >= QUERIES_WORTH_CODES and rows >= ROWS_WORTH_CODES and can_be_coded(metric)


def seconds_to_code(rows: int, dims: int) -> float:
    return SECONDS_TO_CODE_A_VALUE * rows * (dims + 8)


def scan_seconds_a_query(rows: int, dims: int, screened: bool, queries: float) -> float:
    """Reading the data costs as much as a few more queries."""
    seconds = 5e-7 + 2.2e-12 * rows * (dims + 20) if screened else 2e-7 + 3e-11 * rows * (dims + 4)
    return seconds * (1 + 4 / max(queries, 1))


def sparse_seconds_a_query(rows: int, shares: NDArray[np.floating]) -> float:
    """``shares`` tells how many of the rows have each column. Queries are taken to be like them."""
    postings = float(shares @ np.minimum(shares, COMMON_SHARE))
    return 2e-6 + 5e-8 * float(shares.sum()) + rows * (2e-11 + 1e-9 * postings)


def columns_worth_holding(shares: NDArray[np.floating]) -> int:
    """How many of the commonest columns to hold whole. A query that has one looks at every row."""
    looks = 2 * COMMON_SHARE * (1 - np.cumprod(1 - shares))
    return int(np.argmax(np.r_[0, np.cumsum(shares * (shares - COMMON_SHARE)) - looks]))


def seconds_to_merge(entries: float) -> float:
    """To measure a pair of sparse rows that have so many between them."""
    return 1e-8 + 2e-9 * entries


def sparse_is_faster(rows: int, shares: NDArray[np.floating], queries: float) -> bool:
    """Whether to search a dense array as sparse rows, whose values are first picked out."""
    dims, queries = len(shares), min(queries, 1e6)
    if dims < LEAST_SPARSE_DIMS or shares.sum() < LEAST_SPARSE_ENTRIES:
        return False
    to_pick = 3e-10 * dims + 1e-8 * float(shares.sum())
    sparse = (rows + queries) * to_pick + queries * sparse_seconds_a_query(rows, shares)
    dense = seconds_to_code(rows, dims) + queries * scan_seconds_a_query(rows, dims, True, queries)
    return sparse < dense


def tree_seconds_a_query(dims: int, k: int) -> float:
    return 8e-9 * (k + 5) * 1.7 ** (min(dims, 14) - 3)


def seconds_to_build_a_tree(rows: int, dims: int) -> float:
    a_value = 3.5e-9 * math.pow(rows * (dims + 1) / 5e5, 0.2)
    return 1e-5 + a_value * rows * (dims + 1)


def seconds_to_build(algorithm: str, rows: int, metric: Metric) -> float:
    if algorithm == "kd_tree":
        return seconds_to_build_a_tree(rows, metric.dims)
    return _seconds_to_prepare_a_scan(rows, metric.dims, math.inf)


def _seconds_to_prepare_a_scan(rows: int, dims: int, queries: float) -> float:
    """For enough rows and queries it surveys the points, and may divide them."""
    if rows < ROWS_WORTH_A_SURVEY or queries < QUERIES_WORTH_A_SURVEY:
        return 3e-5 + seconds_to_code(rows, dims)
    return 1.5e-4 + 1.2e-8 * rows + COST_OF_CELLS * seconds_to_code(rows, dims)


def worth_a_draft(rows: int, metric: Metric, queries: float) -> bool:
    """Whether to see one long search's queries first, as a full scan is dear to prepare."""
    if queries == math.inf or metric.dims > 32 or not worth_coding(rows, metric, queries):
        return False
    to_scan = queries * scan_seconds_a_query(rows, metric.dims, True, queries)
    return to_scan > 2e-2 + 8 * seconds_to_build_a_tree(rows, metric.dims)


def best_scan_seconds(rows: int, coded: Metric, metric: Metric, queries: int) -> float:
    """For a query, if the scan were to skip many of its cells."""
    if metric.p == coded.p and worth_coding(rows, metric, math.inf):
        return scan_seconds_a_query(rows // GAIN_FROM_CELLS, metric.dims, True, queries)
    return scan_seconds_a_query(rows, metric.dims, False, queries) * _cost_of_a_term(metric)


def tree_seconds_to_measure(reached: float, rows: int, metric: Metric) -> float:
    """For a query that reaches leaves with so many of the rows."""
    waiting = min(max(rows * metric.dims / VALUES_IN_CACHE, 1), 5)
    a_value = 6e-11 * max(_cost_of_a_term(metric), waiting)
    return 1.5e-8 * (metric.dims + 4) + a_value * reached * (metric.dims + 4)


def gain_from_order(rows: int, queries: int) -> float:
    """Many queries, put in order, find in the cache what a few probes of a tree have to fetch."""
    return 0.6 if 4 * ROWS_A_LEAF * queries > rows else 1


def _cost_of_a_term(metric: Metric) -> float:
    return 1 if metric.p in (1, 2, math.inf) else 2 if metric.p.is_integer() else 10


def rows_in_reach(
    rows: int, spreads: list[float], metric: Metric, reaches: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The rows in the leaves that balls meet, if columns with these spreads are independent.

    The widest columns are cut into a grid of leaves. A ball of radius r is expected to cross a cut
    in each of j given columns as often as its volume in j dimensions times the cuts' densities.
    """
    logs, cut, width = [math.log(3 * each) for each in spreads[:32]], 0, -math.inf
    while cut < len(logs) and logs[cut] > width:
        cut += 1
        width = (sum(logs[:cut]) - math.log(max(rows / ROWS_A_LEAF, 1))) / cut
    crossings = [1.0]  # by j, in units of a leaf's width
    for each in logs[:cut]:
        density = 1 - math.exp(width - each)
        crossings = [a + density * b for a, b in zip([*crossings, 0], [0, *crossings], strict=True)]
    p = max(metric.p, 0.5)
    volumes = [(2 * math.gamma(1 + 1 / p)) ** j / math.gamma(1 + j / p) for j in range(cut + 1)]
    with np.errstate(all="ignore"):
        lengths = np.sqrt(reaches) if metric.definition.is_squared else reaches
        radii = np.fmin(lengths / np.exp(width), 1e6)[:, None]
        leaves = (radii ** np.arange(cut + 1) * volumes * crossings).sum(axis=1)
    return np.asarray(np.fmin(ROWS_A_LEAF * leaves, rows))


def is_open(algorithm: str, rows: int, metric: Metric, queries: float, k: int) -> bool:
    """Whether some queries would make the other engine the better one."""
    if queries < QUERIES_WORTH_A_PROBE or len(metric.definition.engines) == 1:
        return False
    dims = metric.definition.placed_dims or metric.dims
    if algorithm == "kd_tree":
        return dims > ALWAYS_A_TREE_DIMS and dims > _even_dimension(rows, metric, k) - 1
    to_scan = queries * scan_seconds_a_query(
        rows, dims, worth_coding(rows, metric, queries), queries
    )
    return to_scan * _cost_of_a_term(metric) > seconds_to_build_a_tree(rows, dims)


def tree_is_faster(
    rows: int, metric: Metric, queries: float, k: int, filled_dimension: Callable[[], float]
) -> bool:
    """Whether a tree would be quicker for this many queries like the data, its build included."""
    dims = metric.definition.placed_dims or metric.dims
    if dims <= 3 and queries >= 16 + rows / 50:  # small calls would feel the arithmetic below
        return True
    if rows <= FEW_ROWS and dims <= ALWAYS_A_TREE_DIMS:
        return queries >= QUERIES_WORTH_CODES
    screened = worth_coding(rows, metric, queries)
    to_code = _seconds_to_prepare_a_scan(rows, dims, queries) if screened else 0
    to_scan = queries * scan_seconds_a_query(rows, dims, screened, queries)
    # The share of a scan's time that a search of the tree may take, and still repay its build.
    affordable = 1 - (seconds_to_build_a_tree(rows, dims) - to_code) / to_scan if queries else 0
    if affordable <= 0:
        return False
    limit = _even_dimension(rows, metric, k) + math.log(affordable, TREE_GROWTH)
    if dims <= limit:
        return True
    limit += 0.3  # `_as_if_unrotated` overstates the cost of idle columns
    if rows < ROWS_WORTH_A_PROBE or _as_if_unrotated(UNEVENNESS * 2, dims) > limit:
        return False
    return _as_if_unrotated(UNEVENNESS * filled_dimension(), dims) <= limit


def _even_dimension(rows: int, metric: Metric, k: int) -> float:
    """The dimension of uniform points at which both engines answer a query equally fast."""
    dimension = (
        0.45 * math.log2(rows + 4000) + 2.4 - 0.05 * math.log2(rows / 1000 + 1) * math.log2(k)
    )
    # Where the neighbours are much of the data, a screen has little to discard.
    dimension += 5 * min(12 * (k + 10) / (rows + 1), 1) ** 2
    if can_be_coded(metric):
        return dimension - (2 if metric.p == 1 else 0)
    # The scan is then unscreened, and the tree's boxes fit the largest gap best of all.
    return dimension * (1.75 if metric.p == math.inf else 1.5 if metric.p >= 1 else 1)


def _as_if_unrotated(filled: float, dims: int) -> float:
    """Columns beyond those that the points fill cost the tree time, and loosen its boxes."""
    filled = min(max(filled, 1), dims)
    return filled + math.log2(dims / filled)


def worth_indexing_shown(
    mask: NDArray[np.bool_], dims: int, queries: int, is_indexed: bool
) -> bool:
    """Whether the hidden rows would cost more than copying and indexing the others."""
    if is_indexed and queries < QUERIES_WORTH_SHOWN:
        return False
    shown = int(np.count_nonzero(mask))
    if not is_indexed and shown * (dims + 1) < MOST_SHOWN_VALUES:
        return shown < len(mask) * (0.7 if queries >= QUERIES_WORTH_CODES else 0.25)
    return queries >= QUERIES_WORTH_SHOWN and shown < min(len(mask) / 8, 30 * queries)


def worth_merging(rows: int, extra_parts: int, queries: int) -> bool:
    """Whether one search would repay indexing all the segments as one."""
    return POINTS_A_QUERY * queries * extra_parts > rows


def worth_keeping_shards(rows: int, metric: Metric, queries: int) -> bool:
    """Whether asking every query of a shard with these rows would cost more than indexing it."""
    return metric.dims <= 8 and 16 * queries > rows
