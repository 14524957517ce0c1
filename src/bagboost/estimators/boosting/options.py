"""From the parameters that `GradientBoosting*` and `BagBoost*` share to the arguments of their trainers."""

import math
from dataclasses import fields, replace
from numbers import Integral
from pathlib import Path
from typing import Literal, TypeAlias, cast

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.partitioned import PartitionedData
from bagboost.data.schema.schema import Schema, encode_partition
from bagboost.data.task import Task
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.param_validation import (
    AUTO,
    BOOLEAN,
    NONE,
    OPEN_FRACTION,
    PARAMETER_CONSTRAINTS,
    ParameterConstraint,
    make_real_range,
    make_string_options,
)
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.objectives import Objective, get_objective, list_objective_names
from bagboost.parallel.fit_context import FitContext
from bagboost.training.boosting.checkpoint import CheckpointFile
from bagboost.training.boosting.params import BoostingOptions
from bagboost.training.boosting.presets import AutoParams
from bagboost.training.constraints import (
    find_monotonic_columns,
    resolve_interaction_constraints,
    resolve_monotonic_constraints,
    retain_constrained_duplicates,
)
from bagboost.training.identifier_features import list_identifier_features
from bagboost.training.integer_codes import add_integer_codes
from bagboost.training.series.layout import list_date_features
from bagboost.typing import FilePath

Auto: TypeAlias = Literal["auto"]


def _make_loss_constraint(task: Task) -> ParameterConstraint:
    """Look the names up on every check, so that objectives that are registered later are accepted."""
    names = ParameterConstraint(
        lambda value: isinstance(value, str) and value in list_objective_names(task),
        ", ".join(map(repr, list_objective_names(task))),
    )
    return names | ParameterConstraint(
        callable, "a function of (y, raw scores) that returns (gradient, hessian)"
    )


def _is_quantile_list(value: object) -> bool:
    quantiles = np.asarray(value, object)
    if quantiles.ndim != 1 or len(quantiles) == 0 or not all(map(OPEN_FRACTION.accepts, quantiles)):
        return False
    return bool((np.diff(quantiles) > 0).all())


_SHARED_CONSTRAINTS = {
    "n_bags": PARAMETER_CONSTRAINTS["n_bags"] | AUTO,
    "n_estimators": PARAMETER_CONSTRAINTS["n_estimators"] | NONE,
    "learning_rate": PARAMETER_CONSTRAINTS["learning_rate"] | AUTO,
    "max_depth": PARAMETER_CONSTRAINTS["max_depth"] | AUTO,
    "min_samples_leaf": PARAMETER_CONSTRAINTS["min_samples_leaf"] | AUTO,
    "max_features": PARAMETER_CONSTRAINTS["max_features"] | AUTO,
    "subsample": PARAMETER_CONSTRAINTS["subsample"] | AUTO,
    "l2_regularization": PARAMETER_CONSTRAINTS["l2_regularization"] | AUTO,
    "max_bins": PARAMETER_CONSTRAINTS["max_bins"] | AUTO,
    "random_thresholds": PARAMETER_CONSTRAINTS["random_thresholds"] | AUTO,
    "projections": BOOLEAN | AUTO,
    "multi_strategy": make_string_options("auto", "multi_output_tree", "one_output_per_tree"),
}
CLASSIFIER_CONSTRAINTS = _SHARED_CONSTRAINTS | {"loss": _make_loss_constraint(Task.MULTICLASS)}
REGRESSOR_CONSTRAINTS = _SHARED_CONSTRAINTS | {
    "loss": _make_loss_constraint(Task.REGRESSION),
    "quantile": OPEN_FRACTION | ParameterConstraint(_is_quantile_list, "an increasing list of them") | NONE,
    "tweedie_power": make_real_range(1, 2),
}


def create_boosting_options(estimator: BaseEnsemble, dataset: Dataset) -> BoostingOptions:
    """Return the parameters of `estimator`, which has encoded its training rows.

    With a list of quantiles, this also sets the estimator's `target_shape_` to one value per quantile.
    """
    params = estimator.get_params(deep=False)
    schema = estimator.schema_
    objective = _create_objective(estimator, dataset)
    auto_names = [field.name for field in fields(AutoParams)]
    return BoostingOptions(
        objective=objective,
        n_iter_no_change=params["n_iter_no_change"],
        n_estimators=params["n_estimators"],
        max_leaf_nodes=params["max_leaf_nodes"],
        l1_regularization=params["l1_regularization"],
        min_split_gain=params["min_split_gain"],
        has_constraints=params["monotonic_cst"] is not None or params["interaction_cst"] is not None,
        monotonic=resolve_monotonic_constraints(params["monotonic_cst"], schema, objective.n_outputs),
        interactions=resolve_interaction_constraints(params["interaction_cst"], schema),
        date_features=list_date_features(schema),
        identifier_features=list_identifier_features(schema, dataset),
        overrides={name: params[name] for name in auto_names if not AUTO.accepts(params[name])},
    )


def _create_objective(estimator: BaseEnsemble, dataset: Dataset) -> Objective:
    params = estimator.get_params(deep=False)
    if dataset.task.has_class_codes:
        return get_objective(params["loss"], dataset.task, n_classes=dataset.n_classes)
    regressor = cast(RegressionMixin, estimator)
    objective = get_objective(
        params["loss"],
        dataset.task,
        n_targets=math.prod(regressor.target_shape_),
        quantile=params["quantile"],
        tweedie_power=params["tweedie_power"],
    )
    if np.ndim(params["quantile"]):
        regressor.target_shape_ = (objective.n_outputs,)
    return objective


def adapt_boosting_schema(estimator: BaseEnsemble, dataset: Dataset, matrix: FeatureMatrix) -> FeatureMatrix:
    """Restore constrained columns that were dropped as duplicates, add integer codes; return the features."""
    params = estimator.get_params(deep=False)
    monotonic_cst = params["monotonic_cst"]
    schema = retain_constrained_duplicates(estimator.schema_, monotonic_cst, params["interaction_cst"])
    matrix = _replace_schema(estimator, schema, dataset, matrix)
    schema = add_integer_codes(schema, dataset, matrix, find_monotonic_columns(monotonic_cst, schema))
    return _replace_schema(estimator, schema, dataset, matrix)


def _replace_schema(
    estimator: BaseEnsemble, schema: Schema, dataset: Dataset, matrix: FeatureMatrix
) -> FeatureMatrix:
    """Set `schema` and return its features, which are `matrix` if it is the current schema."""
    if schema is estimator.schema_:
        return matrix
    estimator.set_schema(schema)
    table = PartitionedData.from_argument(dataset.X, dataset.n_rows)
    return dataset.collective.map(encode_partition, schema, table.handle, type(estimator).__name__)


def open_checkpoint_file(
    estimator: BaseEnsemble, path: FilePath | None, context: FitContext
) -> tuple[CheckpointFile | None, FitContext]:
    """Return the checkpoint file at `path`, if any, and the context with the file's seed."""
    if path is None:
        return None, context
    # Describe only what affects the model, in a form that is the same in another process.
    params = estimator.get_params(deep=False)
    del params["n_jobs"], params["verbose"]
    params["loss"] = getattr(params["loss"], "__qualname__", params["loss"])
    if not isinstance(params["random_state"], Integral):
        params["random_state"] = None
    checkpoint_file = CheckpointFile(Path(path), context.seed, params)
    return checkpoint_file, replace(context, seed=checkpoint_file.seed)
