"""An undirected weighted graph as arrays, with its modularity and its contraction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class EdgeList:
    """Every edge is listed once. A self-loop counts once in the total weight and twice in the degree."""

    n_nodes: int
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @cached_property
    def degrees(self) -> np.ndarray:
        source_degrees = np.bincount(self.sources, self.weights, self.n_nodes)
        return source_degrees + np.bincount(self.targets, self.weights, self.n_nodes)

    def compute_modularity(self, labels: np.ndarray, resolution: float) -> float:
        """Return the modularity of the partition `labels`, a non-negative integer per node."""
        total_weight = self.weights.sum()
        internal_weight = self.weights[labels[self.sources] == labels[self.targets]].sum()
        degree_fractions = np.bincount(labels, self.degrees) / (2 * total_weight)
        return float(internal_weight / total_weight - resolution * np.square(degree_fractions).sum())

    def merge_nodes(self, groups: np.ndarray) -> "EdgeList":
        """Return one node per group. Internal edges become a self-loop, which preserves modularity."""
        n_groups = int(groups.max()) + 1
        sources = groups[self.sources]
        targets = groups[self.targets]
        coordinates = (np.minimum(sources, targets), np.maximum(sources, targets))
        edges = sparse.csr_array((self.weights, coordinates), shape=(n_groups, n_groups)).tocoo()
        return EdgeList(n_groups, edges.row, edges.col, edges.data)
