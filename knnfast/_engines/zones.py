"""Arranging codes in zones, by k-means on a sample. `_core/scan/zones.h` proves what they skip."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from knnfast._base.threads import run_chunks
from knnfast._core.scan import POSITIONS_A_STEP, Coded, Codes
from knnfast._engines.costs import scan_seconds_a_query, seconds_to_code
from knnfast._engines.samples import codes_at, sampled_rows

# A smaller zone saves less than it costs to enter.
ROWS_A_ZONE = 128
# The walls take 4 bytes for each pair of zones, and so this many for each row.
WALL_BYTES_A_ROW = 12
MOST_ZONES = 2048
LEAST_ZONES = 64
# A zone costs as much to make as three queries to answer without zones.
QUERIES_A_ZONE = 20
SAMPLED_ROWS_A_ZONE = 16
ROUNDS = 3


def zones_worth_making(rows: int, queries: float) -> int:
    by_memory = math.sqrt(rows * WALL_BYTES_A_ROW / 4)
    zones = int(min(rows / ROWS_A_ZONE, by_memory, queries / QUERIES_A_ZONE, MOST_ZONES))
    return zones if zones >= LEAST_ZONES else 0


def add_zones(codes: Codes, rows: int, zones: int, workers: int | None) -> None:
    centres = _centres(codes.tiled, rows, zones, workers)
    labels = _labels(codes.tiled, rows, centres, zones, workers)
    sizes = np.bincount(labels)
    filled = np.flatnonzero(sizes)
    sizes = sizes[filled]
    by_zone = np.argsort(labels.astype(np.uint16), kind="stable").astype(np.int32)
    padding = -sizes % POSITIONS_A_STEP
    stops = np.cumsum(sizes + padding) - padding
    order = np.insert(by_zone, ends := np.cumsum(sizes).repeat(padding), by_zone[ends - 1])
    tiled = _copied(codes.tiled, order, workers)
    codes.set_zones(tiled, order, by_zone, _copied(centres, filled, 1), stops - sizes, stops)
    a_zone = scan_seconds_a_query(rows, tiled.axes, True, math.inf)
    run_chunks(codes.measure_walls, len(filled), workers, a_zone)


def _centres(coded: Coded, rows: int, zones: int, workers: int | None) -> Coded:
    size = min(SAMPLED_ROWS_A_ZONE * zones, rows)
    sample = _copied(coded, sampled_rows(rows, size), workers)
    centres = _copied(sample, sampled_rows(size, zones), 1)
    for _ in range(ROUNDS):
        sample.move_centres(centres, zones, _labels(sample, size, centres, zones, workers))
    return _copied(centres, _tour(codes_at(centres, np.arange(zones))), 1)


def _tour(points: NDArray[np.float32]) -> NDArray[np.intp]:
    """From each point to the nearest that is left, so that zones in a row share their visits."""
    points = points - points.mean(axis=0)
    products, halves = points @ points.T, np.einsum("ij,ij->i", points, points) / 2
    tour = np.zeros(len(points), np.intp)
    for step in range(1, len(points)):
        halves[last := tour[step - 1]] = np.inf
        tour[step] = (halves - products[last]).argmin()
    return tour


def _labels(
    coded: Coded, rows: int, centres: Coded, zones: int, workers: int | None
) -> NDArray[np.int32]:
    labels = np.empty(rows, np.int32)
    a_row = scan_seconds_a_query(zones * rows, coded.axes, True, math.inf) / rows
    run_chunks(partial(coded.label, centres, zones, labels), rows, workers, a_row, POSITIONS_A_STEP)
    return labels


def _copied(coded: Coded, positions: NDArray[np.integer], workers: int | None) -> Coded:
    """The points at some positions, padded with the last."""
    padding = np.full(-len(positions) % POSITIONS_A_STEP, positions[-1])
    order = np.concatenate([positions, padding], dtype=np.int32)
    copy = coded.room_for(len(order))
    a_row = seconds_to_code(1, coded.axes)
    run_chunks(partial(copy.copy_from, coded, order), len(order), workers, a_row, POSITIONS_A_STEP)
    return copy
