"""The partition operations that a party runs on request. It rejects any other.

The result of a *stored* operation stays with the party, because it may describe single rows. The result of a
*summed* operation is a count or a sum over rows, and is sent masked. The operations listed here call only
NumPy, which checks bounds; those that reach a kernel are listed in `argument_checks`.
"""

from collections.abc import Callable
from functools import partial

from bagboost.data import sample_weights, target_outliers, target_scaling, targets, weight_scaling
from bagboost.engine.binning import bin_mapper
from bagboost.engine.histogram import binned_dataset
from bagboost.engine.parallel import collective, exact_reductions
from bagboost.exceptions import FederationError
from bagboost.features import oblique_projections, target_encoding
from bagboost.federated.protocol import quantile_sketch
from bagboost.federated.protocol.argument_checks import (
    CHECKED_STORED_OPERATIONS,
    CHECKED_SUMMED_OPERATIONS,
    CheckedOperations,
)
from bagboost.metrics import deviance
from bagboost.metrics import distributed as distributed_metrics
from bagboost.training import splitters, training_set
from bagboost.training.boosting import intercept_correction
from bagboost.training.forest import bootstrap, histogram_tree_learner, tree_targets


def _index_by_name(*operations: Callable[..., object]) -> dict[str, Callable[..., object]]:
    return {operation.__name__: operation for operation in operations}


STORED_OPERATIONS = _index_by_name(
    sample_weights.compute_class_max_weights,
    sample_weights.get_max_exponent,
    sample_weights.join_mantissas,
    sample_weights.multiply_as_mantissas,
    sample_weights.read_weights,
    sample_weights.scale_by_class_max,
    target_outliers.fill_outliers,
    target_outliers.mask_inliers,
    target_outliers.select_outliers,
    target_outliers.shrink_by_weight,
    weight_scaling.clip_to_maximum,
    target_scaling.compute_scaled_distances,
    weight_scaling.get_sampled_strata,
    target_scaling.get_target_extremes,
    weight_scaling.make_unit_weights,
    weight_scaling.scale_weights,
    weight_scaling.select_stratum,
    target_scaling.standardize_targets,
    target_scaling.take_target_rows,
    target_scaling.to_output_major,
    targets.count_target_columns,
    targets.encode_local_targets,
    targets.encode_shared_classes,
    bin_mapper.get_sampled_values,
    bin_mapper.get_values_except,
    bin_mapper.select_sample_rows,
    binned_dataset.split_shard_ranges,
    collective.compute_maximum,
    collective.get_item,
    collective.make_list,
    collective.multiply_arrays,
    collective.sort_weighted_keys,
    collective.to_sort_keys,
    exact_reductions.compute_max_magnitude,
    exact_reductions.round_to_grid,
    oblique_projections.draw_oblique_sample,
    oblique_projections.get_oblique_sample_values,
    target_encoding.assign_encoding_folds,
    target_encoding.compute_encoding_terms,
    target_encoding.compute_fold_category_index,
    target_encoding.look_up_encoded_bins,
    quantile_sketch.sort_value_bits,
    deviance.compute_evaluated_deviances,
    distributed_metrics.apply_normalized_weights,
    distributed_metrics.compute_evaluated_losses,
    distributed_metrics.compute_half_errors,
    distributed_metrics.compute_mean_squares,
    distributed_metrics.get_evaluated_targets,
    distributed_metrics.quantize_weights,
    distributed_metrics.select_evaluated_rows,
    bootstrap.compute_bootstrap_rates,
    bootstrap.compute_relative_weights,
    tree_targets.label_distinct_targets,
    tree_targets.to_class_codes,
    tree_targets.to_row_major,
    splitters.assign_folds_by_key,
    splitters.compute_shuffle_keys,
    splitters.make_fold_masks,
    training_set.compute_feature_targets,
)

SUMMED_OPERATIONS = _index_by_name(
    targets.compute_target_totals,
    bin_mapper.count_categories,
    collective.count_codes,
    collective.count_keys_at_least,
    collective.count_keys_below,
    collective.count_nonzero,
    collective.count_partition,
    collective.get_length,
    exact_reductions.sum_quantized_by_code,
    exact_reductions.sum_quantized_values,
    oblique_projections.sum_cross_products,
    target_encoding.count_sampled_categories,
    target_encoding.sum_encoding_terms,
    quantile_sketch.count_sketch_cells,
    quantile_sketch.get_sketch_format,
    distributed_metrics.sum_counts,
    histogram_tree_learner.accumulate_magnitudes,
    intercept_correction.accumulate_totals,
    splitters.count_fold_rows,
)


def get_allowed_operation(name: str, is_stored: bool, checks: CheckedOperations) -> Callable[..., object]:
    """Return the function that a party runs for `name`, or raise `FederationError`."""
    operations = STORED_OPERATIONS if is_stored else SUMMED_OPERATIONS
    if name in operations:
        return operations[name]
    checked_operations = CHECKED_STORED_OPERATIONS if is_stored else CHECKED_SUMMED_OPERATIONS
    if name in checked_operations:
        return partial(checked_operations[name], checks)
    kind = "stored" if is_stored else "summed"
    raise FederationError(f"the operation {name!r} is not in the allowlist for {kind} results")
