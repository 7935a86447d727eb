from bench.graphs import CONTENDERS, METHOD, fashion_on_axes, flat_clusters, race_graph
from bench.harness import Family, lineup
from bench.labelled import table
from bench.sentences import embeddings

FAMILY = Family("Graph", mean=3, worst=2, method=METHOD)
# Each has its points, and the trees and rounds of each peer.
WORKLOADS = {
    "Fashion-MNIST on 50 axes": (
        lambda: fashion_on_axes(50),
        {"rinnd": (7, 1), "pynndescent": (8, 1)},
    ),
    "Fashion-MNIST": (lambda: table("fashion")[0], {"rinnd": (4, 2), "pynndescent": (4, 2)}),
    "200k x 50 in 40 clusters": (
        lambda: flat_clusters(200_000),
        {"rinnd": (5, 2), "pynndescent": (6, 2)},
    ),
    "30k sentence embeddings": (embeddings, {"rinnd": (8, 3), "pynndescent": (8, 3)}),
}


@lineup(WORKLOADS, CONTENDERS)
def test_graph(race, capsys, threads, workload, contender):
    race_graph(race, capsys, threads, workload, contender, *WORKLOADS[workload])
