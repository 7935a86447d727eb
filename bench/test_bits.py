from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import pytest

import knnfast
from bench.harness import Family, close, lineup

FAMILY = Family(
    "Bits",
    mean=5,
    worst=2,
    method="Searches of a built index of packed rows, for 10 neighbours unless k is named. Codes "
    "are noisy copies of 1,000 random ones. Fingerprints set about 3% of their bits, some far more "
    "often than others. faiss has only Hamming, and FPSim2 only Jaccard: its kernel gets the raw "
    "bits, sorted as it stores them. NumKong fills a table a few queries at a time, from which "
    "NumPy selects. Distances are compared, as the peers break ties in their own ways.",
)

# The kind of rows, how many, their bits, the queries, how many go in a call, and k.
WORKLOADS = {
    "Hamming 64": ("codes", 200_000, 64, 256, 256, 10),
    "Hamming 256": ("codes", 100_000, 256, 256, 256, 10),
    "Hamming 256 small k=2": ("codes", 2000, 256, 2000, 2000, 2),
    "Hamming 512 k=100": ("codes", 100_000, 512, 256, 256, 100),
    "Hamming 1024": ("codes", 50_000, 1024, 256, 256, 10),
    "Hamming 2048": ("codes", 30_000, 2048, 256, 256, 10),
    "Hamming 64 ties": ("repeats", 200_000, 64, 256, 256, 10),
    "Hamming 64 single": ("codes", 200_000, 64, 100, 1, 10),
    "Hamming 256 single": ("codes", 20_000, 256, 500, 1, 10),
    "Hamming 2048 single": ("codes", 30_000, 2048, 100, 1, 10),
    "Jaccard 512": ("fingerprints", 100_000, 512, 128, 128, 10),
    "Jaccard 2048": ("fingerprints", 50_000, 2048, 128, 128, 10),
    "Jaccard 1024 single": ("fingerprints", 50_000, 1024, 100, 1, 10),
}
TABLE_ENTRIES = 2**20  # that NumKong fills at a time


@lru_cache(maxsize=1)
def packed_rows(kind, count, bits):
    rng = np.random.default_rng(0)

    def noise(rows):
        return rng.integers(0, 256, (rows, bits // 8), np.uint8)

    if kind == "repeats":
        return noise(20)[rng.integers(0, 20, count)]
    if kind == "codes":
        return noise(1000)[rng.integers(0, 1000, count)] ^ (noise(count) & noise(count))
    sizes = 1 + rng.poisson(rng.gamma(8, bits / 220, count))
    truths = np.zeros((count, bits), bool)
    columns = (bits * rng.random(sizes.sum()) ** 2.5).astype(int)
    truths[np.arange(count).repeat(sizes), columns] = True
    return np.packbits(truths, axis=1)


def _knnfast(data, k, is_jaccard, threads):
    index = knnfast.Index(data, "bit_jaccard" if is_jaccard else "bit_hamming")
    return lambda queries: index.knn(queries, k).distances


def _faiss(use_heap):
    def prepare(data, k, is_jaccard, threads):
        if is_jaccard:
            pytest.skip("faiss has no Jaccard distance on bits")
        index = pytest.importorskip("faiss").IndexBinaryFlat(8 * data.shape[1])
        index.use_heap = use_heap
        index.add(data)
        return lambda queries: index.search(queries, k)[0]

    return prepare


def _numkong(data, k, is_jaccard, threads):
    numkong = pytest.importorskip("numkong")
    measure = numkong.jaccards_packed if is_jaccard else numkong.hammings_packed
    packed, step = numkong.hammings_pack(data), TABLE_ENTRIES // len(data)

    def nearest(queries):
        table = np.asarray(measure(queries, packed, threads=threads))
        table.partition(k - 1)
        return np.sort(table[:, :k])

    return lambda queries: np.vstack(
        [nearest(queries[start : start + step]) for start in range(0, len(queries), step)]
    )


def _fpsim2(data, k, is_jaccard, threads):
    if not is_jaccard:
        pytest.skip("FPSim2 has no Hamming distance")
    search = pytest.importorskip("FPSim2.FPSim2lib").GenericSearch

    def records(rows):
        """A number, the words and their count of bits."""
        sizes = np.unpackbits(rows, axis=1).sum(axis=1, dtype=np.uint64)
        return np.column_stack([np.arange(len(rows), dtype=np.uint64), rows.view(np.uint64), sizes])

    stored = records(data)
    stored = stored[stored[:, -1].argsort()]

    def nearest(query):
        return 1 - search(query, stored, 0.0, k, 0, 0, len(stored))["coeff"]

    def all_nearest(queries):
        if threads == 1 or len(queries) == 1:
            return list(map(nearest, records(queries)))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(nearest, records(queries)))

    return all_nearest


CONTENDERS = {
    "knnfast": _knnfast,
    "faiss": _faiss(use_heap=True),
    "faiss counting": _faiss(use_heap=False),
    "NumKong": _numkong,
    "FPSim2": _fpsim2,
}


@lineup(WORKLOADS, CONTENDERS)
def test_bits(race, threads, workload, contender):
    kind, rows, bits, queries, together, k = WORKLOADS[workload]
    both = packed_rows(kind, rows + queries, bits)
    search = CONTENDERS[contender](both[:rows], k, kind == "fingerprints", threads)
    calls = np.split(both[rows:], queries // together)
    race(lambda: [search(each) for each in calls], answer=np.vstack, check=close(atol=1e-6))
