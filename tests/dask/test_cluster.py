"""Searches on a cluster of two worker processes, on loopback."""

import os
from contextlib import suppress

import numpy as np
import pytest

import knnfast

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
lazy_knn = pytest.importorskip("knnfast.dask").knn

# A grid has many ties. Three shards are smaller than k, and one of them is empty.
DATA = np.random.default_rng(0).integers(0, 12, (6000, 3)).astype(float)
SHARDS = (3000, 2, 0, 1491, 7, 900, 600)
K = 10


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("workers"),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("queries", [None, DATA[:500] + 0.5], ids=["self", "queries"])
@pytest.mark.parametrize("options", [{}, {"algorithm": "brute", "p": 1, "boxsize": 12}])
def test_uneven_shards(client, queries, options):
    blocks = None if queries is None else da.from_array(queries, (170, 3))
    lazy = lazy_knn(da.from_array(DATA, (SHARDS, 3)), blocks, K, **options)
    found = client.compute(list(lazy), sync=True)
    np.testing.assert_array_equal(found, knnfast.knn(DATA, queries, K, **options))


def test_both_workers_search_shards_that_stay_where_they_are(client):
    data = client.persist(da.random.default_rng(0).random((400_000, 3), chunks=(50_000, 3)))
    distributed.wait(data)
    before = client.who_has(distributed.futures_of(data))
    assert len({worker for workers in before.values() for worker in workers}) == 2
    found = client.compute(list(lazy_knn(data, DATA[:20] / 12, K)), sync=True)
    assert client.who_has(distributed.futures_of(data)) == before
    np.testing.assert_array_equal(
        found, knnfast.knn(client.compute(data).result(), DATA[:20] / 12, K)
    )


def test_a_worker_that_dies_during_the_job(client, tmp_path):
    note = tmp_path / "died"

    class DieAfterSomeSearches(distributed.WorkerPlugin):
        searches = 0

        def transition(self, key, start, finish, **details):
            self.searches += finish == "memory" and "knn_search" in str(key)
            if self.searches == 8:
                with suppress(FileExistsError):  # the other worker was first
                    with note.open("x") as file:
                        file.write(str(os.getpid()))
                    os._exit(1)

    before = set(client.run(os.getpid).values())
    client.register_plugin(DieAfterSomeSearches())
    found = client.compute(list(lazy_knn(da.from_array(DATA, (SHARDS, 3)), k=K)), sync=True)
    np.testing.assert_array_equal(found, knnfast.knn(DATA, k=K))
    assert int(note.read_text()) in before - set(client.run(os.getpid).values())
