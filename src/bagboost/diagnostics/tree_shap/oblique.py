"""Exact Shapley values of a tree with oblique splits, computed one leaf at a time.

docs/explanations.md defines the game, and `quadrature` defines z, o and f. Let Z and O be the products of z
and of o over the oblique players on a path. The game among those players alone divides O - Z among them.
Through its fractions of their projections, column j is allocated c_j of that amount. For a coalition, the
weight of the leaf is then the product over the column players, times Z plus the coalition's allocations. If
each column is in the coalition with probability t, the expected weight is F A, where

    F = the product of f over the column players,
    A = Z + t (O - Z + the sum over the column players of c (o / f - 1)).

A column off the path receives c times the integral of F. A column on the path receives the integral of
F A (o - z) / f + F c o z / f^2. Both integrands are polynomials, so the quadrature is exact.
"""

from bagboost.diagnostics.tree_shap.traversal_state import (
    BLOCK_SIZE,
    LEFT_CHILD,
    NO_CHILD,
    NO_COMPONENT,
    ShapEnsemble,
    TraversalStack,
    compute_cover_fraction,
    evaluate_split,
    push_child,
)
from bagboost.engine.jit.decorators import F64, I32, helper, inline
from bagboost.engine.jit.pointers import get_pointer
from bagboost.engine.jit.simd import load, splat, store, where
from bagboost.engine.model.nodes import LEAF

_N_LANES = 32  # the loops over a path are short, so wide vectors amortize their overhead


@inline
def _compute_products(
    stack: TraversalStack, depths: I32, n_players: int, rule: F64, n_points: int, row: int
) -> None:
    """Set `stack.products[point, lane]` to the point's weight times the f of the players at `depths`.

    Here and below, the lanes hold the `_N_LANES` rows that start at `row`.
    """
    for point in range(n_points):
        t = rule[point]
        product = splat(rule[n_points + point], _N_LANES)
        for index in range(n_players):
            depth = depths[index]
            follows = load(stack.follows_path, depth * BLOCK_SIZE + row, _N_LANES)
            product *= follows * t + stack.cover_fractions[depth] * (1 - t)
        store(stack.products, point * _N_LANES, product)


@inline
def _integrate_players(
    stack: TraversalStack, depths: I32, n_players: int, rule: F64, n_points: int, row: int, weights: F64
) -> None:
    """Set `stack.unit_values` at `depths` to the sum over the points of `weights` times (o - z) / f."""
    if_diverges = splat(0.0, _N_LANES)  # for o = 0, (o - z) / f does not depend on z
    for point in range(n_points):
        if_diverges += load(weights, point * _N_LANES, _N_LANES) * (1 / (rule[point] - 1))
    for index in range(n_players):
        depth = depths[index]
        z = stack.cover_fractions[depth]
        if_follows = splat(0.0, _N_LANES)
        for point in range(n_points):
            if_follows += load(weights, point * _N_LANES, _N_LANES) * ((1 - z) / (z + rule[point] * (1 - z)))
        follows = load(stack.follows_path, depth * BLOCK_SIZE + row, _N_LANES)
        store(stack.unit_values, depth * _N_LANES, where(follows > 0.0, if_follows, if_diverges))


@inline
def _compute_allocations(
    ensemble: ShapEnsemble, stack: TraversalStack, n_columns: int, n_oblique: int, component_fractions: F64
) -> int:
    """Set `stack.allocations` and `stack.shared_depths`, and return the length of the latter."""
    n_shared = 0
    for column_index in range(n_columns):
        depth = stack.column_depths[column_index]
        allocation = splat(0.0, _N_LANES)
        is_shared = False
        for oblique_index in range(n_oblique):
            oblique_depth = stack.oblique_depths[oblique_index]
            projection = stack.edge_players[oblique_depth] - ensemble.n_column_players
            pair_index = projection * ensemble.n_column_players + stack.edge_players[depth]
            component = ensemble.component_indices[pair_index]
            if component != NO_COMPONENT:
                fraction = load(component_fractions, component * BLOCK_SIZE, _N_LANES)
                allocation += fraction * load(stack.unit_values, oblique_depth * _N_LANES, _N_LANES)
                is_shared = True
        if is_shared:
            store(stack.allocations, depth * _N_LANES, allocation)
            stack.shared_depths[n_shared] = depth
            n_shared += 1
    return n_shared


@inline
def _compute_unit_values(
    ensemble: ShapEnsemble,
    stack: TraversalStack,
    n_columns: int,
    n_oblique: int,
    component_fractions: F64,
    row: int,
) -> None:
    """Set `stack.unit_values` for a path with `n_columns` column players and `n_oblique` oblique ones."""
    # The game among the oblique players alone.
    n_points = (n_oblique + 1) // 2
    rule = get_pointer(ensemble.quadrature_rules, ensemble.rule_offsets[n_points])
    _compute_products(stack, stack.oblique_depths, n_oblique, rule, n_points, row)
    _integrate_players(stack, stack.oblique_depths, n_oblique, rule, n_points, row, stack.products)
    if not n_columns:
        return
    row_fractions = get_pointer(component_fractions, row)
    n_shared = _compute_allocations(ensemble, stack, n_columns, n_oblique, row_fractions)

    # The column players' term F A (o - z) / f. `stack.products` holds F, and `stack.sums` holds F A.
    n_points = n_columns // 2 + 1
    rule = get_pointer(ensemble.quadrature_rules, ensemble.rule_offsets[n_points])
    _compute_products(stack, stack.column_depths, n_columns, rule, n_points, row)
    z_product = 1.0
    o_product = splat(1.0, _N_LANES)
    for index in range(n_oblique):
        z_product *= stack.cover_fractions[stack.oblique_depths[index]]
        o_product *= load(stack.follows_path, stack.oblique_depths[index] * BLOCK_SIZE + row, _N_LANES)
    integral = splat(0.0, _N_LANES)  # of F
    for point in range(n_points):
        t = rule[point]
        allocated = o_product - z_product
        for index in range(n_shared):
            depth = stack.shared_depths[index]
            z = stack.cover_fractions[depth]
            follows = load(stack.follows_path, depth * BLOCK_SIZE + row, _N_LANES)
            allocation = load(stack.allocations, depth * _N_LANES, _N_LANES)
            allocated += allocation * (follows * (1 / (z + t * (1 - z))) - 1.0)
        product = load(stack.products, point * _N_LANES, _N_LANES)
        store(stack.sums, point * _N_LANES, product * (allocated * t + z_product))
        integral += product
    _integrate_players(stack, stack.column_depths, n_columns, rule, n_points, row, stack.sums)

    # Through its fractions of these values, every column receives c times the integral of F.
    for index in range(n_oblique):
        offset = stack.oblique_depths[index] * _N_LANES
        store(stack.unit_values, offset, load(stack.unit_values, offset, _N_LANES) * integral)

    # A column on the path receives the term F c o z / f^2 instead.
    for index in range(n_shared):
        depth = stack.shared_depths[index]
        offset = depth * _N_LANES
        z = stack.cover_fractions[depth]
        term = splat(0.0, _N_LANES)
        for point in range(n_points):
            f = z + rule[point] * (1 - z)
            term += load(stack.products, point * _N_LANES, _N_LANES) * (z / (f * f))
        follows = load(stack.follows_path, depth * BLOCK_SIZE + row, _N_LANES)
        correction = (term * follows - integral) * load(stack.allocations, offset, _N_LANES)
        store(stack.unit_values, offset, load(stack.unit_values, offset, _N_LANES) + correction)


@inline
def _accumulate_leaf(
    ensemble: ShapEnsemble,
    stack: TraversalStack,
    leaf_depth: int,
    leaf_values: F64,
    component_fractions: F64,
    out: F64,
) -> None:
    """Add the contribution of the leaf at the top of the stack to `out[output, player, row]`."""
    n_columns = 0
    n_oblique = 0
    for depth in range(1, leaf_depth + 1):
        # Branch-free append: write to both lists, and lengthen at most one.
        stack.column_depths[n_columns] = depth
        stack.oblique_depths[n_oblique] = depth
        is_column = stack.edge_players[depth] < ensemble.n_column_players
        n_columns += stack.is_last_edge[depth] * is_column
        n_oblique += stack.is_last_edge[depth] * (not is_column)
    for row in range(0, stack.n_rows, _N_LANES):
        _compute_unit_values(ensemble, stack, n_columns, n_oblique, component_fractions, row)
        for output in range(ensemble.trees.n_outputs):
            leaf_value = leaf_values[output]
            if leaf_value == 0:
                continue
            for depth in range(1, leaf_depth + 1):
                if stack.is_last_edge[depth]:
                    offset = (output * ensemble.n_players + stack.edge_players[depth]) * BLOCK_SIZE + row
                    unit_value = load(stack.unit_values, depth * _N_LANES, _N_LANES)
                    store(out, offset, load(out, offset, _N_LANES) + unit_value * leaf_value)


@helper
def accumulate_oblique_tree(
    ensemble: ShapEnsemble, stack: TraversalStack, tree: int, component_fractions: F64, out: F64
) -> None:
    """Add one tree's values to `out[output, player, row]`, given `component_fractions[component, row]`."""
    trees = ensemble.trees
    nodes = trees.nodes
    root = trees.roots[tree]
    depth = 0
    stack.next_child[0] = LEFT_CHILD
    while depth or stack.next_child[0] < NO_CHILD:
        side = stack.next_child[depth]
        if side == NO_CHILD:
            depth -= 1
            stack.is_last_edge[ensemble.previous_depths[root + stack.node_indices[depth]]] = 1
            continue
        node_index = root + stack.node_indices[depth]
        node = nodes[node_index]
        previous_depth = ensemble.previous_depths[node_index]
        if side == LEFT_CHILD:
            evaluate_split(stack, node, depth)
        for row in range(0, stack.n_rows, _N_LANES):
            followed_before = load(stack.follows_path, previous_depth * BLOCK_SIZE + row, _N_LANES)
            follows_right = followed_before * load(stack.goes_right, depth * BLOCK_SIZE + row, _N_LANES)
            follows = follows_right if side else followed_before - follows_right
            store(stack.follows_path, (depth + 1) * BLOCK_SIZE + row, follows)
        child = nodes[root + node.child + side]
        push_child(stack, depth, node.child + side, child.kind == LEAF)
        depth += 1
        edge_fraction = compute_cover_fraction(nodes, root + node.child, side)
        stack.cover_fractions[depth] = stack.cover_fractions[previous_depth] * edge_fraction
        stack.edge_players[depth] = ensemble.feature_players[node.feature]
        stack.is_last_edge[depth] = 1
        stack.is_last_edge[previous_depth] = 0
        if child.kind == LEAF:
            leaf_values = get_pointer(trees.values, child.child * trees.n_outputs)
            _accumulate_leaf(ensemble, stack, depth, leaf_values, component_fractions, out)
