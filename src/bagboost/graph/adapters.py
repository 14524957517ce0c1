"""Converting an igraph or NetworkX graph, or an adjacency matrix, to an `EdgeList`."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
from scipy import sparse

from bagboost.graph.edge_list import EdgeList

if TYPE_CHECKING:
    import igraph
    import networkx

GraphLike: TypeAlias = "igraph.Graph | networkx.Graph | np.ndarray | sparse.sparray | sparse.spmatrix"

_SYMMETRY_TOLERANCE = 1e-6


def read_graph(graph: GraphLike, weight: str | None) -> tuple[EdgeList, list[Hashable]]:
    """Return the edges and the node names. Equal graphs of different libraries give equal arrays."""
    libraries = {base.__module__.partition(".")[0] for base in type(graph).__mro__}
    if "igraph" in libraries:
        edges, nodes = _read_igraph(cast("igraph.Graph", graph), weight)
    elif "networkx" in libraries:
        edges, nodes = _read_networkx(cast("networkx.Graph", graph), weight)
    elif sparse.issparse(graph) or isinstance(graph, np.ndarray):
        edges, nodes = _read_adjacency_matrix(graph, weight)
    else:
        raise TypeError(
            f"graph must be an igraph or NetworkX graph or an adjacency matrix; got {type(graph).__name__}."
        )
    _check_weights(edges, nodes)
    is_positive = edges.weights > 0
    weights = edges.weights[is_positive] / edges.weights.max()
    edges = EdgeList(len(nodes), edges.sources[is_positive], edges.targets[is_positive], weights)
    # Merging no nodes still sorts the edges and sums parallel ones.
    return edges.merge_nodes(np.arange(len(nodes))), nodes


def _read_igraph(graph: "igraph.Graph", weight: str | None) -> tuple[EdgeList, list[Hashable]]:
    _check_undirected(graph)
    nodes = graph.vs["name"] if "name" in graph.vs.attributes() else list(range(graph.vcount()))
    sources, targets = np.array(graph.get_edgelist(), np.intp).reshape(-1, 2).T
    attribute_values = graph.es[weight] if weight in graph.es.attributes() else [None] * len(sources)
    return EdgeList(len(nodes), sources, targets, _convert_weights(attribute_values, weight)), nodes


def _read_networkx(graph: "networkx.Graph", weight: str | None) -> tuple[EdgeList, list[Hashable]]:
    _check_undirected(graph)
    node_indices = {node: index for index, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    endpoints = [(node_indices[source], node_indices[target]) for source, target, _ in edges]
    sources, targets = np.array(endpoints, np.intp).reshape(-1, 2).T
    attribute_values = [None if weight is None else attributes.get(weight) for *_, attributes in edges]
    weights = _convert_weights(attribute_values, weight)
    return EdgeList(len(node_indices), sources, targets, weights), list(node_indices)


def _read_adjacency_matrix(
    matrix: "np.ndarray | sparse.sparray", weight: str | None
) -> tuple[EdgeList, list[Hashable]]:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"An adjacency matrix must be square; got the shape {matrix.shape}.")
    adjacency = sparse.csr_array(matrix.astype(np.float64))
    if weight is None:
        adjacency = (adjacency != 0).astype(np.float64)
    if not np.isfinite(adjacency.data).all():
        raise ValueError("The adjacency matrix contains NaN or infinity; use 0 where there is no edge.")
    if adjacency.nnz and abs(adjacency - adjacency.T).max() > _SYMMETRY_TOLERANCE * abs(adjacency).max():
        raise ValueError("The adjacency matrix is not symmetric. For an undirected graph, pass A + A.T.")
    upper_triangle = sparse.triu(adjacency, format="coo")
    n_nodes = adjacency.shape[0]
    return EdgeList(n_nodes, upper_triangle.row, upper_triangle.col, upper_triangle.data), list(
        range(n_nodes)
    )


def _check_undirected(graph: "igraph.Graph | networkx.Graph") -> None:
    if graph.is_directed():
        raise ValueError("graph is directed. Make it undirected first, summing opposite edges.")


def _convert_weights(attribute_values: Sequence[object], weight: str | None) -> np.ndarray:
    """Return the edge weights, with 1 for an edge that lacks the attribute `weight`."""
    if weight not in (None, "weight") and all(value is None for value in attribute_values):
        raise ValueError(f"No edge has the attribute {weight!r}; name another, or pass weight=None.")
    try:
        return np.array([1.0 if value is None else value for value in attribute_values], np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The edge attribute {weight!r} must be numeric: {error}.") from error


def _check_weights(edges: EdgeList, nodes: list[Hashable]) -> None:
    is_valid = np.isfinite(edges.weights) & (edges.weights >= 0)
    if not is_valid.all():
        index = int(is_valid.argmin())
        source = nodes[edges.sources[index]]
        target = nodes[edges.targets[index]]
        raise ValueError(
            f"The edge from {source!r} to {target!r} has the weight {edges.weights[index]}. "
            "Weights must be finite and non-negative; correct it, or pass weight=None."
        )
    if not edges.weights.any():
        raise ValueError("graph has no edge of positive weight, so its modularity is undefined.")
