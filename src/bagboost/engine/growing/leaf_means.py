"""The leaf values of a tree that was fitted to targets directly, as in a forest."""

from bagboost.engine.growing.grower_state import GrowerState
from bagboost.engine.histogram.layout import make_hessian_mask
from bagboost.engine.histogram.row_partition import RowPartition
from bagboost.engine.jit.decorators import F64, I32, kernel
from bagboost.engine.jit.pointers import get_pointer
from bagboost.engine.model.nodes import LEAF, Nodes
from bagboost.engine.numeric.random import mix_seed


@kernel
def compute_leaf_probabilities(
    state: GrowerState, nodes: Nodes, leaf_nodes: I32, n_classes: int, out: F64
) -> int:
    """Write class probabilities to `out[value row, class]`, and return the number of value rows.

    Each leaf's `child` is overwritten with its value row. Pure leaves of the same class share one.
    """
    n_channels = state.layout.n_channels
    hessian_mask = make_hessian_mask(state.split_params.count_shift)
    pure_value_rows = state.left_sums  # [class]; the tree is finished, so this memory is free
    for class_index in range(n_classes):
        pure_value_rows[class_index] = -1
    n_value_rows = 0
    for node_index in range(len(nodes)):
        node = nodes[node_index]
        if node.kind != LEAF:
            continue
        sums = get_pointer(state.node_sums, leaf_nodes[node.child] * n_channels)
        probabilities = get_pointer(out, n_value_rows * n_classes)
        leaf_weight = sums[0] & hessian_mask
        pure_class = -1
        for class_index in range(n_classes):
            if n_channels > 2:
                class_weight = sums[1 + class_index]
            else:  # only class 1 has a channel
                class_weight = sums[1] if class_index else leaf_weight - sums[1]
            probabilities[class_index] = class_weight / leaf_weight
            if class_weight == leaf_weight:
                pure_class = class_index
        if pure_class >= 0:
            if pure_value_rows[pure_class] >= 0:
                node.child = pure_value_rows[pure_class]
                continue
            pure_value_rows[pure_class] = n_value_rows
        node.child = n_value_rows
        n_value_rows += 1
    return n_value_rows


@kernel
def compute_leaf_means(
    partition: RowPartition,
    leaf_nodes: I32,
    weights: F64,
    targets: F64,
    seed: int,
    out: F64,
    sampled_rows: I32,
) -> None:
    """Write each leaf's weighted mean of `targets[row, output]` to the zeroed `out[leaf, output]`.

    The tree must be grown with `partitions_all_splits`. A running mean is exact if all targets are equal.
    `sampled_rows[leaf]` receives one of the leaf's rows, by weighted reservoir sampling.
    """
    n_outputs = len(targets) // len(weights)
    for leaf in range(len(leaf_nodes)):
        means = get_pointer(out, leaf * n_outputs)
        node_range = get_pointer(partition.node_ranges, 2 * leaf_nodes[leaf])
        total_weight = 0.0
        for index in range(node_range[0], node_range[1]):
            row = partition.rows[index]
            total_weight += weights[row]
            fraction = weights[row] / total_weight
            if mix_seed(seed, row) * 2.0**-63 <= fraction:
                sampled_rows[leaf] = row
            for output in range(n_outputs):
                # Halving first prevents the difference from overflowing.
                means[output] += (targets[row * n_outputs + output] / 2 - means[output] / 2) * fraction * 2
