from bench.graphs import CONTENDERS, METHOD, flat_clusters, race_graph
from bench.harness import Family, lineup

FAMILY = Family("Graph of a million rows", mean=3, worst=2, method=METHOD)
WORKLOADS = {
    "1M x 50 in 40 clusters": (
        lambda: flat_clusters(10**6),
        {"rinnd": (8, 2), "pynndescent": (8, 3)},
    ),
}


@lineup(WORKLOADS, CONTENDERS)
def test_graph(race, capsys, threads, workload, contender):
    race_graph(race, capsys, threads, workload, contender, *WORKLOADS[workload])
