"""Copies of fitted ensembles with fewer base estimators or boosting iterations."""

import copy
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bagboost.compression.ordered_aggregation import (
    CombinedSubsetBuilder,
    IndependentSubsetBuilder,
    build_pruned_model,
    compute_max_loss,
    find_sufficient_size,
)
from bagboost.data.alignment import check_row_alignment
from bagboost.data.containers.adapters import as_table, count_rows
from bagboost.data.dataset import Dataset, Metadata, make_local_dataset
from bagboost.data.fingerprint.matching import RowMatch, check_unseen_rows
from bagboost.data.groups import encode_groups, encode_time_ranks
from bagboost.data.sample_weights import check_weights
from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.data.targets import encode_known_classes, encode_numeric_targets
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.model_checks import reject_multi_label
from bagboost.estimators.base.param_validation import (
    NONE,
    check_parameters,
    make_integer_range,
    make_real_range,
)
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.base.snapshots import isolate_model
from bagboost.estimators.combiners.base import BaseHeterogeneousEnsemble
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData
from bagboost.metrics import Metric, get_metric
from bagboost.models.booster import Booster
from bagboost.models.fitted_model import FittedModel
from bagboost.typing import ArrayLike, TableLike, TargetLike

Ensemble = TypeVar("Ensemble", bound=BaseEnsemble)

_CONSTRAINTS = {"n_members": make_integer_range(1) | NONE, "tolerance": make_real_range(0) | NONE}
_DEFAULT_TOLERANCE = 0.01
# An estimator with one of these public methods consists of base estimators or of boosting iterations.
_ENSEMBLE_METHODS = ("member_predictions", "staged_predict")


def prune(
    model: Ensemble,
    X: TableLike,
    y: TargetLike,
    sample_weight: ArrayLike | None = None,
    *,
    n_members: int | None = None,
    tolerance: float | None = None,
    metric: str | Callable[..., float] | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
) -> Ensemble:
    """Return a copy of a fitted ensemble with fewer base estimators, chosen on rows that it has not seen.

    Forests, bagging, CBB, DECORATE and BagBoost keep the base estimators that greedy forward selection adds
    first. Combiners do the same, and refit their combination. Other boosters keep their first iterations.

    Parameters
    ----------
    model : estimator
        A fitted bagboost ensemble of one target. It is not modified.
    X : table of shape (n_rows, n_columns)
        Rows that the model was not fitted on. A combiner also accepts its training rows, in their original
        order, because it stores its base estimators' out-of-fold predictions.
    y : array-like of shape (n_rows,)
        Their labels or target values.
    sample_weight : array-like of shape (n_rows,), default=None
        Row weights.
    n_members : int, default=None
        Maximum number of base estimators or boosting iterations to keep.
    tolerance : float, default=None
        Keep as few as hold the loss within this fraction of the full ensemble's. The number of independent
        base estimators is chosen by 2-fold cross-validation. If `n_members` is also None, 0.01 is used.
    metric : str or callable, default=None
        The name of a metric, or a function of `(y, predictions)` that returns a loss. None means a
        combiner's own `metric`, and otherwise the log loss or the RMSE.
    groups : array-like of shape (n_rows,), default=None
        Group labels. The rows of a group stay on one side of the cross-validation split.
    time : array-like of shape (n_rows,), default=None
        Timestamps or ranks. Subsets are validated only on rows later than those that selected them.

    Returns
    -------
    pruned : estimator
        An estimator of the same class, without held-out scores and calibration.

    References
    ----------
    Martínez-Muñoz and Suárez (2006), "Pruning in ordered bagging ensembles", ICML.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bagboost import RandomForestRegressor, prune
    >>> X, y = make_friedman1(1000, noise=1, random_state=0)
    >>> forest = RandomForestRegressor(random_state=0).fit(X[:500], y[:500])
    >>> prune(forest, X[500:], y[500:], n_members=10).n_estimators
    10
    """
    check_parameters("prune", {"n_members": n_members, "tolerance": tolerance}, _CONSTRAINTS)
    if n_members is None and tolerance is None:
        tolerance = _DEFAULT_TOLERANCE
    model = isolate_model(model)
    _check_prunable(model)
    check_row_alignment(X=X, y=y, sample_weight=sample_weight, groups=groups, time=time)
    dataset = _build_dataset(model, as_table(X), y, sample_weight, groups, time)

    match = model.match_training_rows(dataset.X, dataset.y, dataset.weights)
    oof_predictions = _get_oof_predictions(model) if match is RowMatch.SAME_ORDER else None
    # Training rows suffice to pick a fixed number of similar estimators. Among different estimators they
    # would favor the one that overfits most.
    needs_unseen_rows = tolerance is not None or isinstance(model, BaseHeterogeneousEnsemble)
    if needs_unseen_rows and oof_predictions is None:
        check_unseen_rows(match, dataset.y, "prune")
    if dataset.weights is not None:
        dataset = dataset.take_rows(np.flatnonzero(dataset.weights))

    if isinstance(model, BaseHeterogeneousEnsemble):
        if metric is not None or model.metric == "custom":  # model files store a function as "custom"
            model = copy.copy(model)
            model.metric = metric
        pruned_model = _prune_combined_model(model, dataset, oof_predictions, n_members, tolerance)
    else:
        prune_model = _prune_estimators if model.model_.n_iterations is None else _prune_iterations
        pruned_model = prune_model(model, dataset, get_metric(metric, dataset.classes), n_members, tolerance)
    return model.copy_with_model(pruned_model)


def _check_prunable(estimator: object) -> None:
    is_ensemble = any(hasattr(type(estimator), method) for method in _ENSEMBLE_METHODS)
    if not (isinstance(estimator, BaseEnsemble) and is_ensemble):
        raise ValueError(
            f"{type(estimator).__name__} has no base estimators that prune can drop; use distill instead."
        )
    check_is_fitted(estimator)
    reject_multi_label(estimator, "prune")
    if isinstance(estimator, RegressionMixin) and estimator.target_shape_ not in ((), (1,)):
        raise ValueError(
            "prune needs a model that predicts one value for each row; this one predicts the shape "
            f"{estimator.target_shape_}."
        )


def _build_dataset(
    estimator: BaseEnsemble,
    X: TableLike,
    y: TargetLike,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    time: ArrayLike | None,
) -> Dataset[TableLike]:
    """Encode the arguments by the estimator's classes, without its class weights."""
    n_rows = count_rows(X)
    classes = estimator.classes_ if isinstance(estimator, ClassificationMixin) else None
    if classes is None:
        targets = encode_numeric_targets(y, n_rows).reshape(n_rows)
    else:
        targets = encode_known_classes(y, classes, n_rows, "y")
    metadata = Metadata(
        y=targets,
        weights=check_weights(sample_weight, n_rows),
        groups=None if groups is None else encode_groups(groups, n_rows),
        time=None if time is None else encode_time_ranks(time, n_rows),
    )
    return make_local_dataset(X, metadata, classes)


def _get_oof_predictions(estimator: BaseEnsemble) -> np.ndarray | None:
    """Return a combiner's stored [estimator, training row, class or output], if it has them."""
    return vars(estimator).get("held_out_estimator_predictions_")


def _prune_iterations(
    estimator: BaseEnsemble, dataset: Dataset, metric: Metric, max_size: int | None, tolerance: float | None
) -> FittedModel:
    """Return the model of the first boosting iterations."""
    model = estimator.model_
    assert model.n_iterations is not None
    size = model.n_iterations if max_size is None else min(max_size, model.n_iterations)
    if tolerance is None:
        return model.truncate_iterations(size)
    features = estimator.prepare_features(dataset.X)
    n_threads = estimator.count_threads(dataset.n_rows)

    def compute_loss(predictions: np.ndarray) -> float:
        return metric.compute_loss(dataset.y, predictions, dataset.weights)

    def is_sufficient(n_iterations: int) -> bool:
        predictions = model.truncate_iterations(n_iterations).predict_values(features, n_threads)
        return compute_loss(predictions) <= max_loss

    max_loss = compute_max_loss(compute_loss(model.predict_values(features, n_threads)), tolerance)
    if not isinstance(model, Booster):
        return model.truncate_iterations(find_sufficient_size(is_sufficient, size))
    # A booster predicts all of its stages in one pass, so every size is evaluated.
    for n_iterations, predictions in zip(range(1, size), model.iterate_staged_values(features), strict=False):
        if compute_loss(predictions) <= max_loss:
            return model.truncate_iterations(n_iterations)
    return model.truncate_iterations(size)


def _prune_estimators(
    estimator: BaseEnsemble, dataset: Dataset, metric: Metric, max_size: int | None, tolerance: float | None
) -> FittedModel:
    """Return the model of a subset of independent base estimators."""
    features = estimator.prepare_features(dataset.X)
    predictions = estimator.model_.predict_by_estimator(features, estimator.count_threads(dataset.n_rows))
    if not len(predictions):
        raise ValueError("The model rejected all of its base estimators, so there are none to prune.")
    names = [str(index) for index in range(len(predictions))]
    inputs = LazyInputs(lambda: estimator.encode_features(dataset.X), lambda: dataset.X)
    data = OutOfFoldData(names, predictions, inputs, dataset.metadata, dataset.classes)
    return build_pruned_model(IndependentSubsetBuilder(estimator), data, metric, max_size, tolerance)


def _prune_combined_model(
    estimator: BaseHeterogeneousEnsemble,
    dataset: Dataset,
    oof_predictions: np.ndarray | None,
    max_size: int | None,
    tolerance: float | None,
) -> FittedModel:
    """Return the model of a subset of a combiner's base estimators, with a refitted aggregator."""
    model = estimator.model_
    trainer = estimator.create_trainer()
    inputs = estimator.prepare_features(dataset.X)
    if oof_predictions is None:
        predictions = model.predict_by_estimator(inputs)
    elif oof_predictions.shape[1] == dataset.n_rows:
        predictions = oof_predictions.astype(np.float64)
    else:
        raise ValueError(
            f"The model was fitted on only {oof_predictions.shape[1]:,} of these {dataset.n_rows:,} rows. "
            "Pass rows that it has not seen."
        )
    data = OutOfFoldData(model.names, predictions, inputs, dataset.metadata, dataset.classes)
    builder = CombinedSubsetBuilder(model, trainer.fit_aggregator)
    return build_pruned_model(builder, data.take_rows(data.is_predicted), trainer.metric, max_size, tolerance)
