"""Verify that fitted trees satisfy monotonic and interaction constraints."""

import numpy as np

from bagboost.data.schema.schema import Schema
from bagboost.engine.model.nodes import LEAF
from bagboost.engine.model.tree_ensemble import TreeEnsemble

_REMEDY = "Restore the constraint of the earlier fit, or set warm_start=False."


def check_tree_constraints(
    trees: TreeEnsemble, monotonic: np.ndarray | None, interactions: np.ndarray | None, schema: Schema
) -> None:
    """Raise ValueError unless the trees that a warm start keeps satisfy the resolved constraints."""
    if monotonic is None and interactions is None:
        return
    # An oblique input reads several features, and is monotonic in none.
    input_features = [
        tree_input.terms["source"] if len(tree_input.terms) else [tree_input.source]
        for tree_input in trees.derived_features
    ]
    levels = _list_splits_by_depth(trees)
    if monotonic is not None:
        is_increasing, is_decreasing = _find_monotonic_inputs(trees, levels)
        for index, features in enumerate(input_features):
            for feature in features:
                direction = monotonic[feature]
                is_monotonic = is_increasing[index] if direction > 0 else is_decreasing[index]
                if direction and not (is_monotonic and len(features) == 1):
                    name = schema.columns[schema.source_columns[feature]].name
                    raise ValueError(
                        f"warm_start keeps trees that violate monotonic_cst for column {name!r}. {_REMEDY}"
                    )
    if interactions is not None and levels:
        input_sets = np.array([interactions[:, features].all(axis=1) for features in input_features])
        _check_interactions(trees, levels, input_sets)


def _list_splits_by_depth(trees: TreeEnsemble) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each depth, the indices in `trees.nodes` of its splits and of their left children."""
    left_children = trees.nodes["child"] + np.repeat(trees.roots[:-1], np.diff(trees.roots))
    levels = []
    nodes = trees.roots[:-1]
    while len(splits := nodes[trees.nodes["kind"][nodes] != LEAF]):
        left = left_children[splits]
        levels.append((splits, left))
        nodes = np.concatenate([left, left + 1])
    return levels


def _find_monotonic_inputs(
    trees: TreeEnsemble, levels: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return, per input, whether all its splits have no higher leaf on the left, and no lower one."""
    is_leaf = trees.nodes["kind"] == LEAF
    minima = np.zeros(len(trees.nodes))
    minima[is_leaf] = trees.values[trees.nodes["child"][is_leaf], 0]
    maxima = minima.copy()
    is_increasing = np.ones(len(trees.derived_features), bool)
    is_decreasing = is_increasing.copy()
    for splits, left in reversed(levels):
        inputs = trees.nodes["feature"][splits]
        is_increasing[inputs[maxima[left] > minima[left + 1]]] = False
        is_decreasing[inputs[minima[left] < maxima[left + 1]]] = False
        minima[splits] = np.minimum(minima[left], minima[left + 1])
        maxima[splits] = np.maximum(maxima[left], maxima[left + 1])
    return is_increasing, is_decreasing


def _check_interactions(
    trees: TreeEnsemble, levels: list[tuple[np.ndarray, np.ndarray]], input_sets: np.ndarray
) -> None:
    """`input_sets` is the mask [input, interaction set]. Some set must hold all inputs of each branch."""
    input_bits = np.packbits(input_sets, axis=1)
    branch_bits = np.full((len(trees.nodes), input_bits.shape[1]), 255, np.uint8)
    for splits, left in levels:
        remaining_bits = branch_bits[splits] & input_bits[trees.nodes["feature"][splits]]
        if not remaining_bits.any(axis=1).all():
            raise ValueError(f"warm_start keeps trees that violate interaction_cst. {_REMEDY}")
        branch_bits[left] = remaining_bits
        branch_bits[left + 1] = remaining_bits
