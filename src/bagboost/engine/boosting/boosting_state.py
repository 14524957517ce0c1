"""The steps of a boosting iteration that act on sums over all shards: scales, leaf values, early stopping."""

from bagboost.engine.boosting.gradients import EXPONENT_COUNTS_SIZE, EXPONENT_UPPER_BOUNDS, N_EXPONENTS
from bagboost.engine.jit.decorators import F32, F64, I64, kernel
from bagboost.engine.jit.pointers import get_pointer
from bagboost.engine.jit.struct import Struct
from bagboost.engine.numeric.exact_accumulator import sum_accumulator
from bagboost.engine.numeric.quantization import compute_exact_scale, compute_quantization_scales
from bagboost.engine.numeric.random import mix_seed

# This fraction of a row sample is uniform, which bounds the importance weights. The rest is proportional to
# the gradient magnitudes.
_UNIFORM_FRACTION = 0.25
_MEAN_TO_BOUND_RATIO = 0.7  # a bound rounds each magnitude up to a power of two
_MAX_PROBABILITY_SLOPE = 1e30  # finite in float32
_MAX_SUM_BOUND = 1e36  # close to the float32 limit
_RELATIVE_TOLERANCE = 1e-7  # of the validation loss


class BoostingState(Struct):
    """An iteration grows one tree per output group. A group is all outputs, or a single one."""

    seed: int
    n_rows: int  # training rows
    training_weight: float
    n_output_groups: int
    group_size: int  # outputs per group
    n_mixtures: int  # random projections of a group's gradients on which splits are chosen; 0 for none
    subsample: float
    l1: float
    l2: float
    newton_step_factor: float
    max_newton_step: float

    # The current iteration.
    sum_bounds: F64  # [group, 2]: upper bounds on the sum of |gradients| and on the sum of Hessians
    has_overflowed: int

    # The current tree. `sample_and_quantize_rows` explains the sampling.
    tree_seed: int
    min_probability: float
    probability_slope: float
    output_mixtures: F32  # [mixture, output]
    gradient_scale: float  # the quantization of the sampled rows, for histograms
    hessian_scale: float
    count_shift: int
    leaf_gradient_scale: float  # the quantization of all rows, for leaf values
    leaf_hessian_scale: float

    # Early stopping.
    validation_weight: float
    max_trimmed_rows: int  # outliers omitted from the change in validation loss
    min_improvement: float
    n_iter_no_change: int  # 0 disables early stopping
    iteration: int  # the number of finished iterations
    validation_loss: float  # minus its initial value
    best_loss: float
    best_iteration: int
    has_stopped: int


@kernel
def bound_gradient_sums(state: BoostingState, exponent_counts: I64) -> None:
    """Set `sum_bounds` from each group's result of `apply_sample_weights`, summed over the shards."""
    for group in range(state.n_output_groups):
        gradient_counts = get_pointer(exponent_counts, EXPONENT_COUNTS_SIZE * group)
        hessian_flags = get_pointer(gradient_counts, N_EXPONENTS)
        # The count for exponent 0 includes padding rows and so depends on the sharding; `n_rows` does not.
        gradient_bound = state.n_rows * EXPONENT_UPPER_BOUNDS[0]
        hessian_bound = EXPONENT_UPPER_BOUNDS[0] * state.training_weight
        for exponent in range(1, N_EXPONENTS):
            gradient_bound += gradient_counts[exponent] * EXPONENT_UPPER_BOUNDS[exponent]
            if hessian_flags[exponent]:
                hessian_bound = EXPONENT_UPPER_BOUNDS[exponent] * state.training_weight
        state.sum_bounds[2 * group] = gradient_bound
        state.sum_bounds[2 * group + 1] = hessian_bound
        if max(gradient_bound, hessian_bound) > _MAX_SUM_BOUND:
            state.has_overflowed = 1


@kernel
def prepare_tree(state: BoostingState, output_group: int) -> None:
    """Set the seed, sampling probabilities, scales and mixtures of the next tree of `output_group`."""
    gradient_bound = state.sum_bounds[2 * output_group]
    hessian_bound = state.sum_bounds[2 * output_group + 1]
    state.tree_seed = mix_seed(mix_seed(state.seed, state.iteration), output_group)
    state.min_probability = 1.0
    state.probability_slope = 0.0
    if state.subsample < 1:
        mean_magnitude = _MEAN_TO_BOUND_RATIO * gradient_bound / state.n_rows
        slope = (1 - _UNIFORM_FRACTION) * state.subsample / mean_magnitude
        state.min_probability = _UNIFORM_FRACTION * state.subsample
        state.probability_slope = min(slope, _MAX_PROBABILITY_SLOPE)
    # An importance weight is at most 1 / min_probability.
    state.gradient_scale, state.hessian_scale, state.count_shift = compute_quantization_scales(
        gradient_bound / state.min_probability, hessian_bound / state.min_probability + state.l2, state.n_rows
    )
    state.leaf_gradient_scale = compute_exact_scale(gradient_bound)
    state.leaf_hessian_scale = compute_exact_scale(hessian_bound)
    for index in range(state.n_mixtures * state.group_size):
        random_sign = 2 * (mix_seed(~state.tree_seed, index) >> 62) - 1
        state.output_mixtures[index] = random_sign / state.n_mixtures**0.5


@kernel
def compute_newton_steps(
    state: BoostingState, sums: I64, n_values: int, l1: float, l2: float, out: F64
) -> None:
    """Write the regularized, clipped Newton step of each (sum_gradients, sum_hessians) in `sums` to `out`."""
    for index in range(n_values):
        negative_gradient = -sums[2 * index] / state.leaf_gradient_scale
        hessian = sums[2 * index + 1] / state.leaf_hessian_scale + l2
        thresholded_gradient = negative_gradient - min(max(negative_gradient, -l1), l1)
        step = thresholded_gradient / hessian * state.newton_step_factor if hessian > 0 else 0.0
        out[index] = min(max(step, -state.max_newton_step), state.max_newton_step)


@kernel
def update_early_stopping(state: BoostingState, loss_changes: I64) -> None:
    """Finish an iteration. `loss_changes` is the exact accumulator of the validation rows' changes."""
    state.iteration += 1
    if state.validation_weight:
        state.validation_loss += (
            sum_accumulator(loss_changes, state.max_trimmed_rows) / state.validation_weight
        )
    if state.validation_loss < state.best_loss * (1 + _RELATIVE_TOLERANCE) - state.min_improvement:
        state.best_loss = state.validation_loss
        state.best_iteration = state.iteration
    state.has_stopped = 0 < state.n_iter_no_change <= state.iteration - state.best_iteration
