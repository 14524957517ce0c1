"""A fitted estimator as an ONNX model: its probabilities or values, and its predicted labels."""

import json
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bagboost.data.schema.schema import Schema
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.model_access import check_builtin_estimator, to_additive_trees
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.exceptions import UnsupportedModelError, find_stack_level
from bagboost.meta.aggregation.aggregators import VotingAggregator
from bagboost.meta.aggregation.combined_model import CombinedModel
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.meta.calibration.decision_threshold import DecisionThreshold
from bagboost.persistence.onnx.aggregation import add_link, add_voting_rule
from bagboost.persistence.onnx.columns import FeatureBuilder, InputLayout
from bagboost.persistence.onnx.graph import GraphBuilder, Tensor
from bagboost.persistence.onnx.series import add_series_scores
from bagboost.persistence.onnx.trees import add_tree_sum

if TYPE_CHECKING:
    from onnx import ModelProto

# Scores that rank the positive class above, or below, every probability.
_ABOVE_ALL_PROBABILITIES = 2.0
_BELOW_ALL_PROBABILITIES = -1.0


def convert_estimator(estimator: BaseEnsemble) -> "ModelProto":
    """Return the ONNX model of `estimator`. The message of an `UnsupportedModelError` is a clause."""
    graph = GraphBuilder()
    layout = InputLayout.from_schema(_get_schema(estimator))
    values = _add_prediction(graph, estimator, layout)
    for name in sorted(graph.empty_category_inputs):
        warnings.warn(
            f'Column {name!r} had the category "" in fit, so the ONNX model reads "" as that category. For a '
            "missing value in this input, pass text that is not a category.",
            stacklevel=find_stack_level(),
        )
    graph.sort_inputs([str(key) for key in layout.keys])
    metadata = {}
    if isinstance(estimator, ClassificationMixin):
        labels = _convert_labels(estimator.classes_)
        class_indices = _add_decision(graph, values, len(labels), vars(estimator).get("decision_"))
        graph.add_output("prediction", graph.add_node("Gather", labels, class_indices), labels.dtype)
        graph.add_output("probabilities", values, np.float64, len(labels))
        metadata["classes"] = json.dumps(labels.tolist())
    else:
        assert isinstance(estimator, RegressionMixin)
        prediction = values if estimator.target_shape_ else graph.add_node("Squeeze", values, [1])
        graph.add_output("prediction", prediction, np.float64, *estimator.target_shape_)
    return graph.build_model(type(estimator).__name__, metadata)


def _get_schema(estimator: BaseEnsemble) -> Schema:
    """Ensembles of other libraries' estimators have no schema, so reject an unsupported model first."""
    if _get_voting_model(estimator) is None:
        to_additive_trees(estimator)
    return estimator.schema_


def _get_voting_model(estimator: BaseEnsemble) -> tuple[CombinedModel, VotingAggregator] | None:
    """Return the model and its aggregator if that is a fixed voting rule, else None."""
    model = estimator.model_
    if isinstance(model, CombinedModel) and isinstance(model.aggregator, VotingAggregator):
        return model, model.aggregator
    return None


def _add_prediction(graph: GraphBuilder, estimator: BaseEnsemble, layout: InputLayout) -> Tensor:
    """Return the probabilities or values, as [row, class or output]."""
    if (voting_model := _get_voting_model(estimator)) is not None:
        model, aggregator = voting_model
        predictions = [
            _add_base_prediction(graph, fitted, estimator.schema_, layout) for fitted in model.estimators
        ]
        n_outputs = len(estimator.classes_) if isinstance(estimator, ClassificationMixin) else 1
        return add_voting_rule(graph, aggregator, predictions, n_outputs)
    additive_model = to_additive_trees(estimator)
    features = FeatureBuilder(graph, estimator.schema_, layout)
    tree_sum = add_tree_sum(graph, additive_model.trees, features)
    if additive_model.series is not None:
        tree_sum = add_series_scores(graph, additive_model.series, features, tree_sum)
    scaled_sum = graph.add_node("Mul", tree_sum, additive_model.factor)
    raw_scores = graph.add_node("Add", scaled_sum, additive_model.init_score)
    return add_link(graph, additive_model.link, raw_scores, additive_model.trees.n_outputs)


def _add_base_prediction(
    graph: GraphBuilder, fitted: FittedEstimator, ensemble_schema: Schema, layout: InputLayout
) -> Tensor:
    """Return the prediction of one base estimator, over all classes of the ensemble."""
    try:
        estimator = check_builtin_estimator(fitted.estimator)
        column_names = _get_schema(estimator).column_names
        if column_names is not None and ensemble_schema.column_names is not None:
            layout = replace(layout, keys=column_names)
        elif fitted.columns is not None:
            layout = replace(layout, keys=[layout.keys[index] for index in fitted.columns])
        values = _add_prediction(graph, estimator, layout)
    except UnsupportedModelError as error:
        raise UnsupportedModelError(f"in its base estimator {fitted.name!r}, {error}") from None
    if fitted.classes is None:
        return values
    return graph.add_node("MatMul", values, np.eye(fitted.n_classes)[fitted.classes])


def _convert_labels(classes: np.ndarray) -> np.ndarray:
    """Return the class labels as Booleans, integers or floats where possible, and else as strings."""
    labels = np.array(classes.tolist())
    return labels if labels.dtype.kind in "bif" else np.array(list(map(str, classes)), object)


def _add_decision(
    graph: GraphBuilder, probabilities: Tensor, n_classes: int, decision: DecisionThreshold | None
) -> Tensor:
    """Return the index of each row's predicted class, as `DecisionThreshold` chooses it."""
    scores = probabilities
    if decision is not None and decision.threshold is not None:
        is_reached = graph.add_node("GreaterOrEqual", probabilities, decision.threshold)
        overrides = graph.add_node("Where", is_reached, _ABOVE_ALL_PROBABILITIES, _BELOW_ALL_PROBABILITIES)
        scores = graph.add_node("Where", np.arange(n_classes) == decision.positive, overrides, probabilities)
    return graph.add_node("ArgMax", scores, axis=1, keepdims=0)
