"""Path-dependent Shapley values by Gauss-Legendre quadrature (Quadrature-TreeSHAP, arXiv 2605.04497).

For one player on the path to a leaf, let z be the fraction of the cover that follows all of the player's
splits, let o be 1 if the row follows them and 0 otherwise, and let f(t) = z + t (o - z). The leaf contributes
to the player its value times the integral over [0, 1] of (o - z) / f times the product of all players' f.
With d players the integrand is a polynomial that d / 2 points integrate exactly. Every f lies in [0, 1], so
deep trees lose no precision.

One depth-first traversal carries the product down the tree and the sum over the leaves back up. Each edge
adds to its player that sum times the edge's change in (o - z) / f. Only o depends on the row, so a block of
rows shares each edge's divisions and traverses the tree together, one row per SIMD lane.
"""

import numpy as np

from bagboost.diagnostics.tree_shap.oblique import accumulate_oblique_tree
from bagboost.diagnostics.tree_shap.traversal_state import (
    BLOCK_SIZE,
    LEFT_CHILD,
    N_LANES,
    NO_CHILD,
    ShapEnsemble,
    TraversalStack,
    compute_cover_fraction,
    evaluate_split,
    push_child,
)
from bagboost.engine.inference.row_traversal import read_row_features
from bagboost.engine.jit.decorators import F64, inline, kernel
from bagboost.engine.jit.pointers import cast_pointer, get_pointer
from bagboost.engine.jit.simd import load, splat, store
from bagboost.engine.matrix.matrix_reader import MatrixView
from bagboost.engine.model.nodes import LEAF


def compute_player_values(
    ensemble: ShapEnsemble, matrix: MatrixView, start: int, stop: int, component_fractions: np.ndarray
) -> np.ndarray:
    """Return the players' values for the rows from `start` to `stop`, as [player, output, row].

    `component_fractions` is [component, row]. The Shapley value of a column is the value of its column
    player plus its fractions of the values of the oblique players.
    """
    n_rows = stop - start
    n_blocks = -(-n_rows // BLOCK_SIZE)
    n_components = len(component_fractions)
    n_outputs = ensemble.trees.n_outputs
    padded_fractions = np.pad(component_fractions, ((0, 0), (0, n_blocks * BLOCK_SIZE - n_rows)))
    block_fractions = padded_fractions.reshape(n_components, n_blocks, BLOCK_SIZE).transpose(1, 0, 2)
    block_values = np.zeros((n_blocks, n_outputs, ensemble.n_players, BLOCK_SIZE))
    _accumulate_blocks(
        ensemble,
        matrix,
        start,
        stop,
        block_fractions.ravel(),
        n_components,
        TraversalStack(ensemble),
        np.zeros(ensemble.trees.scratch_size),
        block_values.reshape(-1),
    )
    values = block_values.transpose(2, 1, 0, 3).reshape(ensemble.n_players, n_outputs, n_blocks * BLOCK_SIZE)
    return values[..., :n_rows]


@inline
def _descend_edge(
    stack: TraversalStack,
    depth: int,
    previous_depth: int,
    side: int,
    edge_fraction: float,
    leaf_value: float,
    rule: F64,
) -> None:
    """Fill the stack for the edge at `depth`. The node's sum starts as its product times `leaf_value`.

    `previous_depth` is that of the previous edge with the same player, or 0.
    """
    n_points = stack.n_points
    previous_z = stack.cover_fractions[previous_depth]
    z = previous_z * edge_fraction
    stack.cover_fractions[depth] = z
    factors = stack.factors
    deltas = get_pointer(stack.deltas, 2 * depth * n_points)
    for point in range(n_points):
        t = rule[point]
        point_weight = rule[n_points + point]
        inverse_previous_f = 1 / (previous_z + t * (1 - previous_z))
        f = z + t * (1 - z)
        factors[2 * point] = f * inverse_previous_f
        factors[2 * point + 1] = z * (1 - t) * inverse_previous_f
        delta_scale = point_weight * inverse_previous_f / (f * (1 - t))
        deltas[2 * point] = delta_scale * (previous_z - z) * (1 - t)
        deltas[2 * point + 1] = -delta_scale * f

    level_size = n_points * BLOCK_SIZE
    follows_path = stack.follows_path
    goes_right = get_pointer(stack.goes_right, (depth - 1) * BLOCK_SIZE)
    parent_products = get_pointer(stack.products, (depth - 1) * level_size)
    products = get_pointer(stack.products, depth * level_size)
    sums = get_pointer(stack.sums, depth * level_size)
    for row in range(0, stack.n_rows, N_LANES):
        # The masks hold 0 or 1, so multiplying by them selects a factor in each lane without a branch.
        followed_before = load(follows_path, previous_depth * BLOCK_SIZE + row, N_LANES)
        follows_right = followed_before * load(goes_right, row, N_LANES)
        follows = follows_right if side else followed_before - follows_right
        diverges = followed_before - follows
        diverged_before_factor = (1.0 - followed_before) * edge_fraction
        store(follows_path, depth * BLOCK_SIZE + row, follows)
        for point in range(n_points):
            offset = point * BLOCK_SIZE + row
            factor = follows * factors[2 * point] + diverges * factors[2 * point + 1] + diverged_before_factor
            product = load(parent_products, offset, N_LANES) * factor
            store(products, offset, product)
            store(sums, offset, product * leaf_value)


@inline
def _ascend_edge(stack: TraversalStack, depth: int, previous_depth: int, player_values: F64) -> None:
    """Add the contribution of the edge at `depth` to `player_values[row]`, and its sum to the parent's."""
    n_points = stack.n_points
    level_size = n_points * BLOCK_SIZE
    follows_path = stack.follows_path
    deltas = get_pointer(stack.deltas, 2 * depth * n_points)
    sums = get_pointer(stack.sums, depth * level_size)
    parent_sums = get_pointer(stack.sums, (depth - 1) * level_size)
    for row in range(0, stack.n_rows, N_LANES):
        if_follows = splat(0.0, N_LANES)
        if_diverges = splat(0.0, N_LANES)
        for point in range(n_points):
            offset = point * BLOCK_SIZE + row
            subtree_sum = load(sums, offset, N_LANES)
            if_follows += subtree_sum * deltas[2 * point]
            if_diverges += subtree_sum * deltas[2 * point + 1]
            store(parent_sums, offset, load(parent_sums, offset, N_LANES) + subtree_sum)
        follows = load(follows_path, depth * BLOCK_SIZE + row, N_LANES)
        diverges = load(follows_path, previous_depth * BLOCK_SIZE + row, N_LANES) - follows
        total = load(player_values, row, N_LANES) + follows * if_follows + diverges * if_diverges
        store(player_values, row, total)


@inline
def _accumulate_tree(ensemble: ShapEnsemble, stack: TraversalStack, tree: int, output: int, out: F64) -> None:
    """Add the values of one output of a tree without oblique players to `out[player, row]`."""
    trees = ensemble.trees
    nodes = trees.nodes
    root = trees.roots[tree]
    stack.n_points = ensemble.n_points[tree]
    rule = get_pointer(ensemble.quadrature_rules, ensemble.rule_offsets[stack.n_points])
    for offset in range(0, stack.n_points * BLOCK_SIZE, N_LANES):
        store(stack.products, offset, splat(1.0, N_LANES))
    depth = 0
    stack.next_child[0] = LEFT_CHILD
    while depth or stack.next_child[0] < NO_CHILD:
        side = stack.next_child[depth]
        if side == NO_CHILD:
            parent_index = root + stack.node_indices[depth - 1]
            player = ensemble.feature_players[nodes[parent_index].feature]
            player_values = get_pointer(out, player * BLOCK_SIZE)
            _ascend_edge(stack, depth, ensemble.previous_depths[parent_index], player_values)
            depth -= 1
            continue
        node_index = root + stack.node_indices[depth]
        node = nodes[node_index]
        if side == LEFT_CHILD:
            evaluate_split(stack, node, depth)
        child = nodes[root + node.child + side]
        leaf_value = trees.values[child.child * trees.n_outputs + output] if child.kind == LEAF else 0.0
        push_child(stack, depth, node.child + side, child.kind == LEAF)
        depth += 1
        edge_fraction = compute_cover_fraction(nodes, root + node.child, side)
        previous_depth = ensemble.previous_depths[node_index]
        _descend_edge(stack, depth, previous_depth, side, edge_fraction, leaf_value, rule)


@kernel
def _accumulate_blocks(
    ensemble: ShapEnsemble,
    matrix: MatrixView,
    start: int,
    stop: int,
    component_fractions: F64,
    n_components: int,
    stack: TraversalStack,
    scratch: F64,
    out: F64,
) -> None:
    """Add to `out[block, output, player, row]`, given `component_fractions[block, component, row]`."""
    trees = ensemble.trees
    row_features = get_pointer(scratch, 0)
    projection_scratch = cast_pointer(get_pointer(scratch, trees.n_features + 1), np.float32)
    for block_start in range(start, stop, BLOCK_SIZE):
        stack.n_rows = min(BLOCK_SIZE, stop - block_start)
        for row in range(stack.n_rows):
            read_row_features(trees, matrix, block_start + row, projection_scratch, row_features)
            for feature in range(trees.n_features):
                stack.features[feature * BLOCK_SIZE + row] = row_features[feature]
        block_values = get_pointer(out, (block_start - start) * trees.n_outputs * ensemble.n_players)
        block_fractions = get_pointer(component_fractions, (block_start - start) * n_components)
        for tree in range(ensemble.n_trees):
            if ensemble.is_oblique[tree]:
                accumulate_oblique_tree(ensemble, stack, tree, block_fractions, block_values)
                continue
            for output in range(trees.n_outputs):
                if ensemble.max_depths[tree] and ensemble.has_nonzero_leaf[tree * trees.n_outputs + output]:
                    output_values = get_pointer(block_values, output * ensemble.n_players * BLOCK_SIZE)
                    _accumulate_tree(ensemble, stack, tree, output, output_values)
