"""The state of the TreeSHAP kernels: row-independent tables, and one thread's traversal stack.

`quadrature` defines the symbols z, o and f, and `oblique` defines c.
"""

from functools import cache

import numpy as np

from bagboost.engine.inference.row_traversal import TreeEnsembleView
from bagboost.engine.jit.decorators import F64, I32, I64, inline, kernel
from bagboost.engine.jit.pointers import get_pointer
from bagboost.engine.jit.simd import load, splat, store, where
from bagboost.engine.jit.struct import Struct
from bagboost.engine.matrix.matrix_reader import get_lookup_index
from bagboost.engine.model.nodes import LEAF, MISSING_RIGHT, SUBSET, SUBSET_BITS, Nodes
from bagboost.engine.model.tree_ensemble import TreeEnsemble

BLOCK_SIZE = 64  # rows that traverse a tree together
N_LANES = 8
NO_COMPONENT = -1

# The values of `TraversalStack.next_child`.
LEFT_CHILD = 0
NO_CHILD = 2

_CACHE_LINE_BYTES = 64
_FLOAT64_BYTES = 8


class ShapEnsemble(Struct):
    """A tree ensemble with a player for each of its features, and the tables that do not depend on the rows.

    Players below `n_column_players` stand for one table column each. The others are oblique: each stands
    for a projection of several columns, and has one component for each of those columns.
    """

    trees: TreeEnsembleView
    n_trees: int
    feature_players: I32  # [feature]
    n_players: int
    n_column_players: int
    component_indices: I32  # [oblique player, column player]; NO_COMPONENT if the one does not read the other
    previous_depths: I32  # [node]: the depth below the nearest ancestor split with the same player, or 0
    max_depths: I32  # [tree]
    is_oblique: I32  # [tree]: whether it has an oblique player
    n_points: I32  # [tree]: the quadrature points that integrate its polynomials exactly
    rule_offsets: I64  # [number of points]: the start of that rule in `quadrature_rules`
    quadrature_rules: F64  # for each rule its points, then its weights
    has_nonzero_leaf: I32  # [tree, output]
    expected_values: F64  # [output]: the sum of the trees' cover-weighted mean leaf values

    def __init__(
        self, trees: TreeEnsemble, feature_players: np.ndarray, component_indices: np.ndarray
    ) -> None:
        n_oblique_players, n_column_players = component_indices.shape
        super().__init__(
            trees=TreeEnsembleView(trees),
            n_trees=len(trees),
            feature_players=feature_players.astype(np.int32),
            n_players=n_column_players + n_oblique_players,
            n_column_players=n_column_players,
            component_indices=component_indices.astype(np.int32),
            previous_depths=np.zeros(len(trees.nodes), np.int32),
            max_depths=np.zeros(len(trees), np.int32),
            is_oblique=np.zeros(len(trees), np.int32),
            n_points=np.zeros(len(trees), np.int32),
            has_nonzero_leaf=np.zeros((len(trees), trees.n_outputs), np.int32),
            expected_values=np.zeros(trees.n_outputs),
        )
        max_nodes = int(np.diff(trees.roots).max(initial=1))
        parents, depths, player_counts = np.zeros((3, max_nodes), np.int32)
        _analyze_trees(self, parents, depths, player_counts, np.ones(max_nodes))
        self._set_quadrature_rules()

    def _set_quadrature_rules(self) -> None:
        # An oblique tree chooses a rule for each leaf, so it needs every rule up to its largest.
        max_oblique_points = self.n_points[self.is_oblique != 0].max(initial=0)
        point_counts = np.union1d(self.n_points, 1 + np.arange(1 + max_oblique_points))
        self.quadrature_rules = np.concatenate([_compute_rule(count) for count in point_counts.tolist()])
        self.rule_offsets = np.zeros(point_counts[-1] + 1, np.int64)
        rule_sizes = 2 * point_counts
        self.rule_offsets[point_counts] = np.cumsum(rule_sizes) - rule_sizes


@cache
def _compute_rule(n_points: int) -> np.ndarray:
    """Return the Gauss-Legendre points on [0, 1], followed by their weights."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.append(points + 1, weights) / 2


class TraversalStack(Struct):
    """One thread's path from the root to the current node, for one block of rows.

    "The edge" at a depth is the one that leads to the node at that depth.
    """

    node_indices: I32  # [depth]: relative to the tree's root
    next_child: I32  # [depth]: 0 for the left child, 1 for the right, NO_CHILD when both are visited
    cover_fractions: F64  # [depth]: z of the edge's player
    goes_right: F64  # [depth, row]: 1 if the node's split sends the row right, else 0
    follows_path: F64  # [depth, row]: o of the edge's player
    products: F64  # [depth, point, row]: the product of all players' f
    sums: F64  # [depth, point, row]: the sum, over the subtree's leaves, of the product times the leaf value
    # The next two hold pairs: for rows that follow the edge, and for rows that first leave the path at it.
    factors: F64  # [point, 2]: the current edge's factor on the product
    deltas: F64  # [depth, point, 2]: the edge's change in (o - z) / f, times the point's weight
    features: F64  # [feature, row]
    n_rows: int
    n_points: int
    # The remaining fields serve oblique trees only.
    edge_players: I32  # [depth]
    is_last_edge: I32  # [depth]: whether no deeper edge has the same player
    column_depths: I32  # the depths of the last edges of column players
    oblique_depths: I32  # the same for oblique players
    shared_depths: I32  # the same for the column players that an oblique player on the path also reads
    unit_values: F64  # [depth, lane]: the Shapley value of the edge's player for a leaf value of 1
    allocations: F64  # [depth, lane]: c of the edge's player

    def __init__(self, ensemble: ShapEnsemble) -> None:
        n_levels = int(ensemble.max_depths.max(initial=0)) + 1
        max_points = len(ensemble.rule_offsets) - 1
        super().__init__(
            node_indices=np.zeros(n_levels, np.int32),
            next_child=np.zeros(n_levels, np.int32),
            cover_fractions=np.ones(n_levels),
            goes_right=_allocate_aligned_ones(n_levels * BLOCK_SIZE),
            follows_path=_allocate_aligned_ones(n_levels * BLOCK_SIZE),
            products=_allocate_aligned_ones(n_levels * max_points * BLOCK_SIZE),
            sums=_allocate_aligned_ones(n_levels * max_points * BLOCK_SIZE),
            factors=np.zeros(2 * max_points),
            deltas=np.zeros(n_levels * 2 * max_points),
            features=_allocate_aligned_ones(ensemble.trees.n_features * BLOCK_SIZE),
            edge_players=np.zeros(n_levels, np.int32),
            is_last_edge=np.zeros(n_levels, np.int32),
            column_depths=np.zeros(n_levels, np.int32),
            oblique_depths=np.zeros(n_levels, np.int32),
            shared_depths=np.zeros(n_levels, np.int32),
            unit_values=_allocate_aligned_ones(n_levels * BLOCK_SIZE),
            allocations=_allocate_aligned_ones(n_levels * BLOCK_SIZE),
        )


def _allocate_aligned_ones(size: int) -> np.ndarray:
    """Return at least `size` ones that start on a cache line, so that no vector load spans two lines."""
    buffer = np.ones(size + _CACHE_LINE_BYTES // _FLOAT64_BYTES)
    padding_bytes = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[padding_bytes // _FLOAT64_BYTES :]


@inline
def compute_cover_fraction(nodes: Nodes, left_index: int, side: int) -> float:
    """Return the fraction of a split's training weight that went to its left (0) or right (1) child."""
    total_cover = np.float64(nodes[left_index].cover) + np.float64(nodes[left_index + 1].cover)
    return nodes[left_index + side].cover / total_cover if total_cover > 0 else 0.5


@kernel
def _analyze_trees(
    ensemble: ShapEnsemble, parents: I32, depths: I32, player_counts: I32, reach_probabilities: F64
) -> None:
    """Fill the per-tree and per-node tables of `ensemble`.

    The four arrays are scratch space for one tree's nodes, and hold the root's values at index 0.
    """
    nodes = ensemble.trees.nodes
    n_outputs = ensemble.trees.n_outputs
    for tree in range(ensemble.n_trees):
        root = ensemble.trees.roots[tree]
        for index in range(ensemble.trees.roots[tree + 1] - root):
            node = nodes[root + index]
            if node.kind == LEAF:
                ensemble.max_depths[tree] = max(ensemble.max_depths[tree], depths[index])
                n_points = max(1, (player_counts[index] + 1) // 2)
                ensemble.n_points[tree] = max(ensemble.n_points[tree], n_points)
                for output in range(n_outputs):
                    leaf_value = ensemble.trees.values[node.child * n_outputs + output]
                    ensemble.expected_values[output] += reach_probabilities[index] * leaf_value
                    if leaf_value != 0:
                        ensemble.has_nonzero_leaf[tree * n_outputs + output] = 1
                continue
            player = ensemble.feature_players[node.feature]
            if player >= ensemble.n_column_players:
                ensemble.is_oblique[tree] = 1
            # Ascend to the node whose parent splits on the same player, or else to the root.
            ancestor = index
            while ancestor and ensemble.feature_players[nodes[root + parents[ancestor]].feature] != player:
                ancestor = parents[ancestor]
            ensemble.previous_depths[root + index] = depths[ancestor]
            n_new_players = 1 if ancestor == 0 else 0
            for side in range(2):
                child = node.child + side
                parents[child] = index
                depths[child] = depths[index] + 1
                player_counts[child] = player_counts[index] + n_new_players
                cover_fraction = compute_cover_fraction(nodes, root + node.child, side)
                reach_probabilities[child] = reach_probabilities[index] * cover_fraction


@inline
def evaluate_split(stack: TraversalStack, node: Nodes, depth: int) -> None:
    """Overwrite `stack.goes_right[depth]` with the decisions of the split `node`."""
    features = get_pointer(stack.features, node.feature * BLOCK_SIZE)
    goes_right = get_pointer(stack.goes_right, depth * BLOCK_SIZE)
    threshold = node.threshold
    if node.kind == SUBSET:
        for row in range(stack.n_rows):
            goes_right[row] = np.int64(threshold) >> get_lookup_index(features[row], SUBSET_BITS) & 1
        return
    missing_goes_right = np.float64(node.kind == MISSING_RIGHT)
    for row in range(0, stack.n_rows, N_LANES):
        value = load(features, row, N_LANES)
        is_above = where(value > threshold, splat(1.0, N_LANES), 0.0)
        store(goes_right, row, where(value == value, is_above, missing_goes_right))  # NaN != NaN


@inline
def push_child(stack: TraversalStack, depth: int, child_index: int, is_leaf: bool) -> None:
    """Mark the next child of the node at `depth` as visited, and put it on the stack at `depth + 1`."""
    stack.next_child[depth] += 1
    stack.node_indices[depth + 1] = child_index
    stack.next_child[depth + 1] = NO_CHILD if is_leaf else LEFT_CHILD
