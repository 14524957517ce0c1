"""The base partitioner of the ensemble: igraph's Leiden algorithm (Traag, Waltman and van Eck 2019)."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bagboost.graph.edge_list import EdgeList
from bagboost.optional_dependencies import require_extra

with require_extra("graph"):
    import igraph

_GENERATOR_LOCK = threading.Lock()  # igraph has one random generator per process
_N_LEIDEN_ITERATIONS = 4


@contextmanager
def seed_igraph(seed: int) -> Iterator[None]:
    """Replace igraph's random generator by a seeded one, and set its default again on exit."""
    with _GENERATOR_LOCK:
        igraph.set_random_number_generator(random.Random(seed))
        try:
            yield
        finally:
            igraph.set_random_number_generator(random)


class LeidenPartitioner:
    """Finds partitions of one graph that have a high modularity."""

    def __init__(self, edges: EdgeList, resolution: float) -> None:
        # A self-loop is internal to a community in every partition, so it matters only through the degrees.
        is_link = edges.sources != edges.targets
        endpoints = zip(edges.sources[is_link].tolist(), edges.targets[is_link].tolist(), strict=True)
        self._graph = igraph.Graph(edges.n_nodes, list(endpoints))
        weight_scale = len(edges.weights) / edges.weights.sum()  # Leiden's randomness assumes weights near 1
        self._options = {
            "objective_function": "CPM",
            "weights": (edges.weights[is_link] * weight_scale).tolist(),
            "node_weights": (edges.degrees * weight_scale).tolist(),
            "resolution": resolution / (2 * len(edges.weights)),
            "n_iterations": _N_LEIDEN_ITERATIONS,
        }

    def find_partition(self, initial_labels: np.ndarray | None = None) -> np.ndarray:
        """Return the labels of one randomized run, starting from `initial_labels` or from single nodes."""
        initial_membership = None if initial_labels is None else initial_labels.tolist()
        clustering = self._graph.community_leiden(**self._options, initial_membership=initial_membership)
        return np.array(clustering.membership)
