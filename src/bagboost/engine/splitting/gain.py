"""The split criterion: a leaf's gain is the sum over outputs of sum_gradients^2 / (sum_hessians + l2).

Candidate splits of a node are compared by a score that increases with the split gain. Only the best score is
converted to a gain.
"""

from typing import Any, TypeAlias

from bagboost.engine.jit.decorators import inline

FloatOrVector: TypeAlias = Any


@inline
def compute_split_score(
    left_gradient: FloatOrVector,
    sum_gradients: float,
    left_hessian: FloatOrVector,
    right_hessian: FloatOrVector,
) -> FloatOrVector:
    """Return one output's term of a split's score. Both Hessian sums include l2.

    The score is the sum of these terms, divided by `left_hessian * right_hessian`. It compares the children
    with each other instead of subtracting the parent's gain, which avoids cancellation: a small gain is
    resolved next to a huge parent, and a pure node scores exactly 0. It is exactly symmetric in the sides.
    """
    difference = left_gradient * right_hessian - (sum_gradients - left_gradient) * left_hessian
    return difference * difference


@inline
def compute_split_gain(score: float, squared_gradient_norm: float, sum_hessians: float, l2: float) -> float:
    """Convert a split's score to the children's gains minus the parent's. `sum_hessians` excludes l2."""
    return (score - squared_gradient_norm * l2 / (sum_hessians + l2)) / (sum_hessians + 2 * l2)


@inline
def compute_leaf_output(
    sum_gradients: float, sum_hessians: float, l1: float, min_output: float, max_output: float
) -> float:
    """Return the Newton step, soft-thresholded by `l1` and clipped. `sum_hessians` includes l2."""
    output = (max(-sum_gradients - l1, 0.0) - max(sum_gradients - l1, 0.0)) / sum_hessians
    return min(max(output, min_output), max_output)


@inline
def compute_leaf_gain(sum_gradients: float, sum_hessians: float, l1: float, output: float) -> float:
    """Return a leaf's gain for a given `output`. `sum_hessians` includes l2."""
    return -(2 * (sum_gradients * output + l1 * abs(output)) + sum_hessians * output * output)
