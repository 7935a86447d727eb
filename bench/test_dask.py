import numpy as np
import pytest

from bench.datasets import uniform
from bench.harness import Family, close

da = pytest.importorskip("dask.array")
dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

FAMILY = Family(
    "Dask, beyond memory",
    mean=None,
    worst=1,
    method="Two worker processes on one machine, with one thread and a 400 MB limit each, search "
    "1.15 GB of uniform points in 48 shards for the 10 nearest. A task makes each shard, and that "
    "time is included. The peer runs in the same way on the same cluster: a task for each shard "
    "and a merge in NumPy. The run fails if a worker is restarted.",
)

MEMORY_LIMIT, SHARDS, K = 400_000_000, 48, 10
WORKLOADS = {  # a shard's rows, columns and dtype, the queries, and the peer
    "48M x 3, 10,000 queries": (1_000_000, 3, "float64", 10_000, "pykdtree"),
    "4.5M x 64 float32, 500 queries": (93_750, 64, "float32", 500, "faiss"),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=MEMORY_LIMIT,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("workers"),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def with_knnfast(data, queries):
    import knnfast.dask

    return list(knnfast.dask.knn(data, queries, K))


def with_a_peer(data, queries, peer):
    def search(shard, queries, first_row):
        if peer == "pykdtree":
            from pykdtree.kdtree import KDTree

            distances, indices = KDTree(shard).query(queries, K)
        else:
            import faiss

            faiss.cvar.distance_compute_blas_threshold = 1  # its default is slower for this batch
            squares, indices = faiss.knn(queries, shard, K)
            distances = np.sqrt(squares)
        return distances, indices.astype(np.intp) + first_row

    def merge(*parts):
        distances, indices = map(np.hstack, zip(*parts, strict=True))
        best = np.argsort(distances, kind="stable")[:, :K]
        return np.take_along_axis(distances, best, 1), np.take_along_axis(indices, best, 1)

    pytest.importorskip(peer)
    shards, queries = data.to_delayed().ravel(), dask.delayed(queries)
    parts = [dask.delayed(search)(s, queries, n * data.chunksize[0]) for n, s in enumerate(shards)]
    while len(parts) > 1:
        parts = [dask.delayed(merge)(*parts[n : n + 4]) for n in range(0, len(parts), 4)]
    return [parts[0][0], parts[0][1]]


@pytest.mark.parametrize(
    ("workload", "contender"),
    [(name, contender) for name, each in WORKLOADS.items() for contender in ("knnfast", each[-1])],
)
def test_beyond_memory(race, client, workload, contender):
    rows, dims, dtype, asked, _ = WORKLOADS[workload]
    data = da.random.default_rng(0).random((SHARDS * rows, dims), dtype, chunks=(rows, dims))
    queries, workers = uniform(asked, dims, dtype, seed=1), client.nthreads()
    assert data.nbytes > len(workers) * MEMORY_LIMIT

    def search():
        if contender == "knnfast":
            return client.compute(with_knnfast(data, queries), sync=True)
        return client.compute(with_a_peer(data, queries, contender), sync=True)

    race(search, answer=lambda found: found[0], check=close(1e3 * np.finfo(dtype).eps))
    assert client.nthreads() == workers
