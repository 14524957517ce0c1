"""The choice of an attribution algorithm for each kind of fitted model."""

from dataclasses import replace

import numpy as np

from bagboost.data.containers.adapters import take_columns
from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.data.schema.schema import Schema
from bagboost.diagnostics.explanation.aggregation import aggregate_attributions
from bagboost.diagnostics.explanation.attributions import Attributions, compute_weighted_sum
from bagboost.diagnostics.explanation.column_attribution import TransformedFeatures, compute_column_values
from bagboost.diagnostics.explanation.permutation_shap import sample_attributions
from bagboost.diagnostics.explanation.series_attribution import add_series_values
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.model_access import check_builtin_estimator, to_additive_trees
from bagboost.exceptions import UnsupportedModelError
from bagboost.meta.aggregation.aggregators import VotingAggregator
from bagboost.meta.aggregation.combined_model import CombinedModel
from bagboost.meta.aggregation.voting_rules import to_hard_votes
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.meta.fitted_models.homogeneous import HomogeneousModel
from bagboost.meta.fitted_models.rotation import RotationForestModel
from bagboost.models.additive_trees import AdditiveTreeModel
from bagboost.models.dense import DenseModel
from bagboost.models.forest import ForestModel
from bagboost.typing import TableLike


def compute_attributions(estimator: BaseEnsemble, X: TableLike) -> Attributions:
    """Decompose the estimator's output for the rows of X by the columns of its schema.

    The message of an `UnsupportedModelError` is a clause for the caller's own message.
    """
    model = estimator.model_
    if isinstance(model, CombinedModel):
        return _explain_combined_model(model, estimator, estimator.prepare_features(X))
    if isinstance(model, DenseModel):
        return sample_attributions(model, estimator.schema_, estimator.encode_features(X))
    if isinstance(model, RotationForestModel) and model.ensemble.has_builtin_trees:
        return _explain_rotation_forest(model, estimator, estimator.encode_features(X))
    additive_model = to_additive_trees(estimator, allow_mean=True)
    attributions = _explain_trees(additive_model, estimator, estimator.encode_features(X))
    if additive_model.link == "sorted":
        return _sort_outputs(attributions)
    if isinstance(model, HomogeneousModel) and model.non_additive_rule is not None:
        return attributions.adjust_to_output(estimator.predict_values(X))
    return attributions


def _count_classes(estimator: BaseEnsemble) -> int:
    return len(estimator.classes_) if isinstance(estimator, ClassificationMixin) else 0


def _explain_trees(
    model: AdditiveTreeModel,
    estimator: BaseEnsemble,
    matrix: FeatureMatrix,
    transformed: TransformedFeatures | None = None,
) -> Attributions:
    """Run TreeSHAP on `model`, with the schema, the classes and the threads of `estimator`."""
    trees = model.trees
    # Two probabilities sum to 1, so TreeSHAP needs to run only on the second.
    has_two_probabilities = model.link == "identity" and _count_classes(estimator) == 2
    if has_two_probabilities:
        trees = replace(trees, values=trees.values[:, 1:].copy())
    n_threads = estimator.count_threads(matrix.n_rows * len(trees))
    values, expected_values = compute_column_values(trees, estimator.schema_, matrix, n_threads, transformed)
    if model.series is not None:
        expected_values = expected_values + add_series_values(model.series, estimator.schema_, matrix, values)
    base = np.tile(model.init_score + model.factor * expected_values, (matrix.n_rows, 1))
    if has_two_probabilities:
        values = values * model.factor * [-1, 1]
        base[:, 0] = 1 - base[:, 1]
    else:
        values *= model.factor
    return Attributions(values, base, model.link)


def _sort_outputs(attributions: Attributions) -> Attributions:
    """Reorder each row's quantiles as the "sorted" link does."""
    order = np.argsort(attributions.total, axis=1)
    values = np.take_along_axis(attributions.values, order[:, None], axis=2)
    return Attributions(values, np.take_along_axis(attributions.base, order, axis=1))


def _explain_rotation_forest(
    model: RotationForestModel, estimator: BaseEnsemble, matrix: FeatureMatrix
) -> Attributions:
    """Each tree reads its own rotation of the features, so the trees are explained one at a time."""

    def explain_tree(index: int, rotated_matrix: FeatureMatrix) -> Attributions:
        tree = AdditiveTreeModel.from_trees(
            model.ensemble.trees.select_trees([index]), init_score=0, factor=1
        )
        transformed = TransformedFeatures(rotated_matrix, model.get_derived_features(index))
        return _explain_trees(tree, estimator, matrix, transformed)

    terms = (explain_tree(*item) for item in enumerate(model.iterate_rotated_features(matrix)))
    weights = model.ensemble.weights
    return compute_weighted_sum(terms, weights / weights.sum())


def _explain_combined_model(
    model: CombinedModel, estimator: BaseEnsemble, inputs: LazyInputs
) -> Attributions:
    is_hard_vote = isinstance(model.aggregator, VotingAggregator) and model.aggregator.rule == "hard"
    has_additive_votes = is_hard_vote and all(
        _get_single_tree(fitted.estimator) is not None for fitted in model.estimators
    )
    base_attributions = (
        _explain_base_estimator(fitted, estimator.schema_, inputs.table, is_hard_vote)
        for fitted in model.estimators
    )
    n_outputs = _count_classes(estimator) or 1
    return aggregate_attributions(model, base_attributions, inputs, n_outputs, has_additive_votes)


def _get_single_tree(estimator: object) -> TreeEnsemble | None:
    """Return the estimator's one tree if each leaf predicts its most probable class, else None."""
    if not isinstance(estimator, BaseEnsemble) or "decision_" in vars(estimator):
        return None
    model = vars(estimator).get("model_")
    return model.trees if isinstance(model, ForestModel) and len(model.trees) == 1 else None


def _explain_base_estimator(
    fitted: FittedEstimator, ensemble_schema: Schema, table: TableLike, is_hard_vote: bool
) -> Attributions:
    """Return attributions over the ensemble's columns and classes.

    In a hard vote, a single tree is explained by its votes, which are again a tree.
    """
    if fitted.columns is not None:
        table = take_columns(table, fitted.columns)
    try:
        estimator = check_builtin_estimator(fitted.estimator)
        if is_hard_vote and (tree := _get_single_tree(estimator)) is not None:
            votes = replace(tree, values=to_hard_votes(tree.values))
            vote_model = AdditiveTreeModel.from_trees(votes, init_score=0, factor=1)
            attributions = _explain_trees(vote_model, estimator, estimator.encode_features(table))
        else:
            attributions = compute_attributions(estimator, table)
    except UnsupportedModelError as error:
        raise UnsupportedModelError(f"in its base estimator {fitted.name!r}, {error}") from None
    attributions = _align_classes(attributions, fitted)
    return _align_columns(attributions, fitted.columns, estimator.schema_, ensemble_schema)


def _align_classes(attributions: Attributions, fitted: FittedEstimator) -> Attributions:
    """A base estimator may lack some of the ensemble's classes, or have them in another order."""
    if fitted.classes is None or np.array_equal(fitted.classes, np.arange(fitted.n_classes)):
        return attributions
    probabilities = attributions.apply_link()
    class_map = np.eye(fitted.n_classes)[fitted.classes]
    return replace(
        probabilities, values=probabilities.values @ class_map, base=probabilities.base @ class_map
    )


def _align_columns(
    attributions: Attributions, column_indices: np.ndarray | None, schema: Schema, ensemble_schema: Schema
) -> Attributions:
    """Map the columns of `schema` to the ensemble's: by name if both have names, else by `column_indices`."""
    values = attributions.values
    if ensemble_schema.column_names is not None and schema.column_names is not None:
        # A prefitted estimator may have the columns in another order, and others besides.
        shared_indices = [
            index for index, name in enumerate(schema.column_names) if name in ensemble_schema.column_names
        ]
        shared_names = [schema.column_names[index] for index in shared_indices]
        column_indices = np.array(
            [ensemble_schema.get_column_index(name, "X") for name in shared_names], np.intp
        )
        values = values[:, shared_indices]
    elif column_indices is None:
        column_indices = np.arange(ensemble_schema.n_columns)
    n_rows, n_outputs = attributions.base.shape
    aligned_values = np.zeros((n_rows, ensemble_schema.n_columns, n_outputs))
    aligned_values[:, column_indices] = values
    return replace(attributions, values=aligned_values)
