import igraph
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bagboost.graph import find_communities, modularity
from bagboost.graph.adapters import read_graph
from bagboost.graph.reneel import find_core_groups, normalize_labels


@pytest.mark.slow
@pytest.mark.parametrize(
    ("graph", "weight", "optimum", "n_communities"),
    [
        (nx.karate_club_graph(), None, 0.419790, 4),
        (nx.karate_club_graph(), "weight", 0.444904, 4),
        (nx.les_miserables_graph(), None, 0.560008, 6),
        (nx.les_miserables_graph(), "weight", 0.566688, 6),
    ],
)
def test_every_seed_reaches_proven_optimum(graph, weight, optimum, n_communities):
    for seed in range(20):
        result = find_communities(graph, weight=weight, random_state=seed)
        assert (round(result.modularity, 6), result.n_communities) == (optimum, n_communities)
    assert result.modularity == pytest.approx(nx.community.modularity(graph, result.communities, weight))


def test_isolated_node_is_a_separate_community():
    graph = nx.Graph(["ab", "bc", "ca", "cd", "de", "ef", "fd"])
    graph.add_node("z")
    result = find_communities(graph)
    assert result.modularity == pytest.approx(5 / 14)
    assert (result.labels.tolist(), result.nodes) == ([0, 0, 0, 1, 1, 1, 2], list("abcdefz"))


random_partitions = given(
    edges=st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.floats(0.1, 9)), min_size=1),
    labels=st.lists(st.integers(0, 4), min_size=8, max_size=8).map(np.array).map(normalize_labels),
    resolution=st.floats(0.5, 2),
)


def make_multigraph(edges):
    graph = nx.empty_graph(8, nx.MultiGraph)
    graph.add_weighted_edges_from(edges)
    return graph


def compute_networkx_modularity(graph, labels, resolution):
    communities = [set(np.flatnonzero(labels == label)) for label in set(labels)]
    return nx.community.modularity(graph, communities, resolution=resolution)


@pytest.mark.slow
@random_partitions
def test_modularity_matches_networkx(edges, labels, resolution):
    graph = make_multigraph(edges)
    expected = compute_networkx_modularity(graph, labels, resolution)
    assert modularity(graph, labels, resolution=resolution) == pytest.approx(expected, abs=1e-12)


@random_partitions
def test_merging_nodes_preserves_modularity(edges, labels, resolution):
    graph = make_multigraph(edges)
    group_labels = np.arange(labels.max() + 1) % 2
    expected = compute_networkx_modularity(graph, group_labels[labels], resolution)
    reduced_edges = read_graph(graph, "weight")[0].merge_nodes(labels)
    assert reduced_edges.compute_modularity(group_labels, resolution) == pytest.approx(expected, abs=1e-12)


def test_graph_with_self_loops_reaches_exact_optimum():
    graph = nx.gnm_random_graph(18, 40, seed=1)
    graph.add_edges_from((node, node) for node in range(0, 18, 3))
    exact = igraph.Graph.from_networkx(graph).community_optimal_modularity().membership
    assert find_communities(graph, random_state=0).modularity == pytest.approx(modularity(graph, exact))


def test_core_groups_are_independent_of_label_values():
    assert find_core_groups([np.array([5, 5, 5, 2, 2]), np.array([1, 0, 1, 0, 0])]).tolist() == [
        0,
        1,
        0,
        2,
        2,
    ]


@pytest.fixture(scope="module")
def weighted_graph():
    graph = nx.powerlaw_cluster_graph(250, 3, 0.3, seed=0)
    nx.set_edge_attributes(graph, {edge: 1 + sum(edge) % 3 for edge in graph.edges}, "weight")
    return graph


def test_history_increases_to_final_modularity(weighted_graph):
    result = find_communities(weighted_graph, n_estimators=10, random_state=0)
    assert (np.diff(result.history) >= 0).all()
    assert result.history[0] < result.history[-1] == result.modularity


@pytest.mark.parametrize("convert", [igraph.Graph.from_networkx, nx.to_scipy_sparse_array, nx.to_numpy_array])
def test_result_is_independent_of_graph_library(weighted_graph, convert):
    expected = find_communities(weighted_graph, n_estimators=10, random_state=0)
    actual = find_communities(convert(weighted_graph), n_estimators=10, random_state=0)
    assert actual.labels.tolist() == expected.labels.tolist()


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (nx.DiGraph([(0, 1)]), {}, "directed"),
        (nx.empty_graph(3), {}, "no edge"),
        (nx.Graph([("a", "b", {"weight": -1})]), {}, "'a' to 'b'"),
        (nx.path_graph(3), {"weight": "length"}, "'length'"),
        (np.triu(np.ones((3, 3))), {}, "symmetric"),
        (np.ones((3, 2)), {}, "square"),
        (nx.path_graph(3), {"n_estimators": 0}, "n_estimators"),
    ],
)
def test_invalid_input_is_rejected(graph, options, message):
    with pytest.raises(ValueError, match=message):
        find_communities(graph, **options)
