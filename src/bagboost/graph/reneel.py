"""Reduced network extremal ensemble learning, RenEEL (Guo, Singh and Bassler 2019)."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from bagboost.estimators.base.param_validation import check_parameters, make_integer_range, make_real_range
from bagboost.graph.adapters import GraphLike, read_graph
from bagboost.graph.edge_list import EdgeList
from bagboost.graph.leiden import LeidenPartitioner, seed_igraph
from bagboost.random_state import draw_external_seed
from bagboost.typing import ArrayLike, RandomState

_CONSTRAINTS = {"n_restarts": make_integer_range(1), "resolution": make_real_range(0, open_below=True)}
_BY_MODULARITY = attrgetter("modularity")


@dataclass(frozen=True, eq=False)
class Communities:
    """A partition of a graph into communities.

    Attributes
    ----------
    labels : ndarray of shape (n_nodes,)
        Community of each node. Communities are numbered from 0, in the order of their first nodes.
    modularity : float
        Modularity of the partition.
    nodes : list
        Node names, in the order of `labels`.
    history : ndarray
        Best modularity in the ensemble, initially and after each step.

    Examples
    --------
    >>> import networkx as nx
    >>> find_communities(nx.barbell_graph(3, 0), random_state=0).communities
    [{0, 1, 2}, {3, 4, 5}]
    """

    labels: np.ndarray = field(repr=False)
    modularity: float
    nodes: list[Hashable] = field(repr=False)
    history: np.ndarray = field(repr=False)

    @property
    def n_communities(self) -> int:
        """The number of communities."""
        return int(self.labels.max()) + 1

    @property
    def communities(self) -> list[set[Hashable]]:
        """The nodes of each community, in the form that NetworkX accepts."""
        communities: list[set[Hashable]] = [set() for _ in range(self.n_communities)]
        for node, label in zip(self.nodes, self.labels.tolist(), strict=True):
            communities[label].add(node)
        return communities


class _Partition(NamedTuple):
    modularity: float
    labels: np.ndarray


def find_communities(
    graph: GraphLike,
    *,
    weight: str | None = "weight",
    n_estimators: int = 40,
    n_restarts: int = 1,
    resolution: float = 1.0,
    random_state: RandomState = None,
) -> Communities:
    """Partition an undirected graph into the communities that maximize its modularity.

    An ensemble of Leiden partitions is refined step by step. Nodes that share a community in every partition
    are merged, the reduced graph is partitioned, and the result replaces the worst partition if it is better.
    Otherwise the worst is dropped, until one partition is left.

    Parameters
    ----------
    graph : igraph.Graph, networkx.Graph, ndarray or sparse matrix
        An undirected graph or a symmetric adjacency matrix. Parallel edges are summed.
    weight : str or None, default="weight"
        Edge attribute that holds the weights; an edge without it has weight 1. None ignores all weights.
    n_estimators : int, default=40
        Number of partitions in the ensemble.
    n_restarts : int, default=1
        Number of Leiden runs on each reduced graph.
    resolution : float, default=1.0
        Higher values give smaller communities.
    random_state : int, Generator or None, default=None
        Seed. The result does not depend on which library holds the graph.

    Returns
    -------
    Communities
        The best partition.

    References
    ----------
    J. Guo, P. Singh and K. E. Bassler, "Reduced network extremal ensemble learning (RenEEL) scheme for
    community detection in complex networks", 2019.

    Examples
    --------
    >>> import networkx as nx
    >>> round(find_communities(nx.karate_club_graph(), weight=None, random_state=0).modularity, 6)
    0.41979
    """
    parameters = {
        "n_estimators": n_estimators,
        "n_restarts": n_restarts,
        "resolution": resolution,
        "random_state": random_state,
    }
    check_parameters("find_communities", parameters, _CONSTRAINTS)
    edges, nodes = read_graph(graph, weight)
    history = []
    with seed_igraph(draw_external_seed(random_state)):
        for best in _iterate_best_partitions(edges, n_estimators, n_restarts, resolution):
            history.append(best.modularity)
    return Communities(best.labels, best.modularity, nodes, np.array(history))


def modularity(
    graph: GraphLike, labels: ArrayLike, *, weight: str | None = "weight", resolution: float = 1.0
) -> float:
    """Compute the modularity of a partition.

    Parameters
    ----------
    graph : igraph.Graph, networkx.Graph, ndarray or sparse matrix
        An undirected graph or a symmetric adjacency matrix.
    labels : array-like of shape (n_nodes,)
        Community of each node, in node order.
    weight : str or None, default="weight"
        Edge attribute that holds the weights. None ignores all weights.
    resolution : float, default=1.0
        Factor of the expected weight inside communities.

    Returns
    -------
    float
        The fraction of the edge weight inside communities, minus its expectation under random rewiring.

    Examples
    --------
    >>> import networkx as nx
    >>> modularity(nx.Graph([(0, 1), (2, 3)]), ["a", "a", "b", "b"])
    0.5
    """
    check_parameters("modularity", {"resolution": resolution}, _CONSTRAINTS)
    edges, nodes = read_graph(graph, weight)
    labels = np.asarray(labels)
    if labels.shape != (len(nodes),):
        raise ValueError(
            f"labels must have the shape ({len(nodes)},), one label per node; got {labels.shape}."
        )
    return edges.compute_modularity(normalize_labels(labels), resolution)


def normalize_labels(labels: np.ndarray) -> np.ndarray:
    """Number the communities by their first nodes, so that equal partitions are equal arrays."""
    _, first_indices, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[codes]


def find_core_groups(partitions: list[np.ndarray]) -> np.ndarray:
    """Label the groups of nodes that share a community in every partition."""
    labels_by_node = np.ascontiguousarray(np.array(partitions, np.int32).T)
    if len(partitions) == 1:
        return normalize_labels(labels_by_node[:, 0])
    # Viewing a node's labels as one byte string is much faster than np.unique(axis=0).
    return normalize_labels(labels_by_node.view(f"V{labels_by_node.strides[0]}").ravel())


def _iterate_best_partitions(
    edges: EdgeList, n_estimators: int, n_restarts: int, resolution: float
) -> Iterator[_Partition]:
    """Yield the best partition initially, after each step, and after a final run on the full graph."""

    def score_partition(graph: EdgeList, labels: np.ndarray) -> _Partition:
        return _Partition(graph.compute_modularity(labels, resolution), normalize_labels(labels))

    full_partitioner = LeidenPartitioner(edges, resolution)
    initial = (score_partition(edges, full_partitioner.find_partition()) for _ in range(n_estimators))
    distinct = {partition.labels.tobytes(): partition for partition in initial}
    ensemble = sorted(distinct.values(), key=_BY_MODULARITY)
    # A new partition never splits a core group, so the graph only shrinks. The ensemble labels its nodes.
    reduced_edges = edges
    partitioner = full_partitioner
    node_groups = np.arange(edges.n_nodes)
    while True:
        yield _Partition(ensemble[-1].modularity, ensemble[-1].labels[node_groups])
        if len(ensemble) == 1:
            break
        core_groups = find_core_groups([partition.labels for partition in ensemble])
        if core_groups.max() + 1 < reduced_edges.n_nodes:
            reduced_edges = reduced_edges.merge_nodes(core_groups)
            node_groups = core_groups[node_groups]
            first_nodes = np.unique(core_groups, return_index=True)[1]
            ensemble = [partition._replace(labels=partition.labels[first_nodes]) for partition in ensemble]
            partitioner = LeidenPartitioner(reduced_edges, resolution)
        restarts = (score_partition(reduced_edges, partitioner.find_partition()) for _ in range(n_restarts))
        candidate = max(restarts, key=_BY_MODULARITY)
        is_better = candidate.modularity > ensemble[0].modularity
        if is_better and not any(np.array_equal(candidate.labels, other.labels) for other in ensemble):
            ensemble = sorted([candidate, *ensemble], key=_BY_MODULARITY)[-n_estimators:]
        else:
            del ensemble[0]
    best = _Partition(ensemble[0].modularity, ensemble[0].labels[node_groups])
    refined = score_partition(edges, full_partitioner.find_partition(best.labels))
    yield max(best, refined, key=_BY_MODULARITY)
