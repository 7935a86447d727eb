"""Draws random tables, queries and masks, and prints the worst ratios of the fastest peer's time to
knnfast's. Run it as ``python -m bench.sweep``, with the peers' threads limited as for ``bench``.
"""

import argparse
import math
import os
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import count
from statistics import geometric_mean
from time import perf_counter

import numpy as np
import pytest

import knnfast
from bench.harness import OURS
from bench.uneven import COLUMNS, INDEXES, MASKS, QUERIES, table, tolerance

PEERS = [name for name in INDEXES if name != OURS]
MOST_VALUES = 1_500_000
# A peer is timed on this many queries first, and on all of them unless that shows it far behind.
TRIAL_QUERIES, FAR_BEHIND = 40, 6


def draw(seed):
    """A description, the data, the queries, k and the mask."""
    rng = np.random.default_rng(seed)
    widths = [1, 1, 2, 2, 3, 5] if rng.random() < 0.7 else [3, 5, 8, 16, 40]
    kinds = rng.choice(list(COLUMNS), rng.integers(1, 4), replace=False)
    columns = {str(kind): int(rng.choice(widths)) for kind in kinds}
    rows = min(int(10 ** rng.uniform(2, 5.7)), MOST_VALUES // sum(columns.values()))
    asked, k = str(rng.choice(["alike"] * 3 + list(QUERIES))), int(rng.choice([1, 1, 5, 10, 50]))
    data, queries = table(columns, rows, int(10 ** rng.uniform(0, 4.3)), asked, seed)
    hiding = str(rng.choice(list(MASKS))) if rng.random() < 0.25 else None
    mask = MASKS[hiding](rng, data) if hiding else None
    if mask is not None and np.count_nonzero(mask) < k:
        hiding = mask = None
    kinds = " + ".join(f"{width} {kind}" for kind, width in columns.items())
    about = f"{rows:,} x ({kinds}), {len(queries):,} {asked}, k={k}"
    return f"{about}, showing {hiding}" if hiding else about, data, queries, k, mask


def timed(call, budget=0.02, rounds=5):
    """The least time of a few rounds, and the result."""
    times = []
    while len(times) < rounds and sum(times) < budget:
        began = perf_counter()
        result = call()
        times.append(perf_counter() - began)
    return min(times), result


def ratios(data, queries, k, mask, peers, threads):
    """For a whole call, and for a search of an index: the ratio, the peer and our seconds."""
    whole, expected = timed(lambda: knnfast.knn(data, queries, k, mask=mask)[0])
    search = INDEXES[OURS](data, mask, threads)
    # In so many rounds an index settles on its engine, as it would in use.
    ours = {"whole": whole, "search": timed(partial(search, queries, k), 0.04, 2000)[0]}
    best = dict.fromkeys(ours, (math.inf, ""))
    for peer in peers:
        with suppress(pytest.skip.Exception):  # it is not installed
            build, search = timed(partial(INDEXES[peer], data, mask, threads), 0.005)
            some = queries[:: len(queries) // TRIAL_QUERIES + 1]
            seconds = timed(partial(search, some, k), 0.002)[0] * len(queries) / len(some)
            if seconds < FAR_BEHIND * max(ours.values()) or seconds < 0.01:
                seconds, found = timed(partial(search, queries, k))
                atol = tolerance(peer, data, queries)
                np.testing.assert_allclose(found.ravel(), expected.ravel(), 1e-9, atol)
            # A mask comes with the search, so the peer must build anew.
            both = {"whole": build + seconds, "search": seconds + build * (mask is not None)}
            best = {name: min(best[name], (both[name], peer)) for name in best}
    return {name: (best[name][0] / ours[name], best[name][1], ours[name]) for name in ours}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long to go on drawing")
    parser.add_argument("--seed", type=int, default=0, help="that of the first table")
    parser.add_argument("--worst", type=int, default=15, help="how many ratios to print")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    options = parser.parse_args()
    threads = int(os.environ.get("KNNFAST_NUM_THREADS", os.cpu_count()))
    lines, end = [], perf_counter() + options.seconds
    for seed in count(options.seed):
        about, *case = draw(seed)
        for name, (ratio, peer, seconds) in ratios(*case, options.peers, threads).items():
            lines.append((ratio, peer, f"{name:6} {seconds * 1e3:8.3f} ms  {seed}: {about}"))
        if perf_counter() > end:
            break
    for ratio, peer, line in sorted(lines)[: options.worst]:
        print(f"{ratio:5.2f}x {peer:8} {line}")
    mean = geometric_mean(ratio for ratio, _, _ in lines)
    faster = dict(Counter(peer for ratio, peer, _ in lines if ratio < 1))
    print(f"{len(lines)} ratios from {len(lines) // 2} tables: mean {mean:.1f}, below 1: {faster}")


if __name__ == "__main__":
    main()
