"""RenEEL compared with the best of Leiden restarts that are given the same CPU time.

python -m benchmarks.features.graph [TABLE.parquet ...]

Each table gives the graph that joins each of its first 2,000 rows to its 5 nearest neighbors.
"""

import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import igraph
import networkx as nx
import numpy as np
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale

from bagboost.graph import find_communities
from benchmarks.datasets import load_table
from benchmarks.markdown import print_table

SEEDS = range(3)


def iterate_graphs(paths: list[Path]) -> Iterator[tuple[str, nx.Graph]]:
    yield "power law with triangles", nx.powerlaw_cluster_graph(1000, 3, 0.3, seed=0)
    yield "small world", nx.watts_strogatz_graph(2000, 6, 0.2, seed=0)
    for path in paths:
        features = load_table(path)[0].select_dtypes("number").dropna()[:2000]
        yield f"{path.stem} neighbours", nx.Graph(kneighbors_graph(scale(features), 5))


def run_leiden_restarts(graph: igraph.Graph, seconds: float, seed: int) -> float:
    random.seed(seed)
    best = -1.0
    start = time.process_time()
    while time.process_time() - start < seconds:
        best = max(best, graph.community_leiden("modularity", n_iterations=-1).modularity)
    return best


def iterate_results(paths: list[Path]) -> Iterator[tuple]:
    for name, source in iterate_graphs(paths):
        graph = igraph.Graph(len(source), list(source.edges))
        runs = []
        for seed in SEEDS:
            start = time.process_time()
            reneel = find_communities(graph, random_state=seed).modularity
            seconds = time.process_time() - start
            runs.append((seconds, reneel, run_leiden_restarts(graph, seconds, seed)))
        seconds, reneel, leiden = np.mean(runs, axis=0)
        wins = f"{sum(score > baseline + 1e-12 for _, score, baseline in runs)} of {len(runs)}"
        yield name, f"{graph.vcount():,}", f"{seconds:.1f}", f"{reneel:.5f}", f"{leiden:.5f}", wins


if __name__ == "__main__":
    header = ["Graph", "Nodes", "Seconds", "RenEEL", "Best Leiden", "Wins"]
    print_table(header, iterate_results(list(map(Path, sys.argv[1:]))))
