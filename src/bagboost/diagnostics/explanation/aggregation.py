"""The attributions of a combined model, from those of its base estimators."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn import linear_model

from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.diagnostics.explanation.attributions import Attributions, compute_weighted_sum
from bagboost.meta.aggregation.aggregators import (
    CascadeAggregator,
    GatingAggregator,
    LinearAggregator,
    StackingAggregator,
    VotingAggregator,
)
from bagboost.meta.aggregation.combined_model import CombinedModel
from bagboost.meta.aggregation.meta_features import build_meta_features, to_log_probabilities
from bagboost.metrics import MIN_PROBABILITY

# Final estimators whose prediction, or whose score before the softmax, is `intercept_ + X @ coef_.T`.
_LINEAR_ESTIMATORS = (
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
    linear_model.ElasticNet,
    linear_model.ElasticNetCV,
    linear_model.LassoCV,
    linear_model.LogisticRegression,
)


def aggregate_attributions(
    model: CombinedModel,
    terms: Iterator[Attributions],
    inputs: LazyInputs,
    n_outputs: int,
    has_additive_votes: bool,
) -> Attributions:
    """Combine `terms`, one for each of `model.estimators`, as the model's aggregator combines predictions.

    `terms` is an iterator so that only one is in memory at a time. `has_additive_votes` says that they
    decompose the estimators' hard votes, not their probabilities.
    """
    aggregator = model.aggregator
    weights = np.nan_to_num(aggregator.weights, nan=1)  # a final estimator defines no weights
    weights = weights / weights.sum()
    prediction_terms = (term.apply_link() for term in terms)
    if isinstance(aggregator, VotingAggregator):
        if aggregator.rule != "hard" and len(weights) == 1:
            return next(terms)
        if aggregator.rule in ("soft", "mean") or has_additive_votes:
            return compute_weighted_sum(prediction_terms, weights)
        if aggregator.rule == "product":
            return compute_weighted_sum(map(_to_log_scores, terms), weights * len(weights)).to_raw_scores()
    if isinstance(aggregator, LinearAggregator):
        return _aggregate_linearly(aggregator, prediction_terms)
    if isinstance(aggregator, StackingAggregator) and _is_linear_stack(aggregator):
        return _aggregate_linear_stack(aggregator, prediction_terms, inputs, n_outputs)
    return _aggregate_approximately(model, prediction_terms, weights, inputs)


def _to_log_scores(attributions: Attributions) -> Attributions:
    """Return the attributions of the log probabilities, up to a term that all classes share."""
    if attributions.link in ("logistic", "softmax"):
        return attributions.to_class_scores()
    return attributions.apply_link().apply_elementwise(
        lambda probabilities: np.log(np.maximum(probabilities, MIN_PROBABILITY)), "softmax"
    )


def _aggregate_linearly(aggregator: LinearAggregator, terms: Iterator[Attributions]) -> Attributions:
    if not aggregator.has_classes:
        return compute_weighted_sum(terms, aggregator.slopes, aggregator.intercepts)
    log_terms = (term.apply_elementwise(to_log_probabilities, "softmax") for term in terms)
    return compute_weighted_sum(log_terms, aggregator.slopes, aggregator.intercepts).to_raw_scores()


def _is_linear_stack(aggregator: StackingAggregator) -> bool:
    final = aggregator.final_estimator
    has_all_classes = final.classes is None or len(final.classes) == final.n_classes
    return isinstance(final.estimator, _LINEAR_ESTIMATORS) and has_all_classes and not aggregator.passthrough


def _aggregate_linear_stack(
    aggregator: StackingAggregator, terms: Iterator[Attributions], inputs: LazyInputs, n_outputs: int
) -> Attributions:
    final_estimator = aggregator.final_estimator.estimator
    n_estimators = len(aggregator.weights)
    # The meta-features of a unit prediction select the coefficient of that estimator and output.
    unit_predictions = np.eye(n_estimators * n_outputs).reshape(-1, n_estimators, n_outputs).swapaxes(0, 1)
    unit_features = build_meta_features(
        unit_predictions, inputs, passthrough=False, uses_log_probabilities=False
    )
    slopes = (unit_features @ np.atleast_2d(final_estimator.coef_).T).reshape(n_estimators, n_outputs, -1)
    scores = compute_weighted_sum(terms, slopes, final_estimator.intercept_)
    if n_outputs == 1:
        return scores
    return replace(scores, link="logistic" if n_outputs == 2 else "softmax")


def _aggregate_approximately(
    model: CombinedModel, terms: Iterator[Attributions], weights: np.ndarray, inputs: LazyInputs
) -> Attributions:
    """Weight the values by each estimator's role in the row, and adjust their sum to the model's output.

    The base uses the mean `weights`, so that it is the same for all rows.
    """
    aggregator = model.aggregator
    predictions = model.predict_by_estimator(inputs)
    if isinstance(aggregator, GatingAggregator):
        row_weights = aggregator.compute_gate_weights(inputs)
    elif isinstance(aggregator, CascadeAggregator):
        row_weights = aggregator.find_answering_stages(predictions) == np.arange(len(weights))[:, None]
    else:
        row_weights = weights[:, None]
    weighted_terms = (
        replace(term, values=term.values * term_row_weights[:, None, None], base=term.base * weight)
        for term, term_row_weights, weight in zip(terms, row_weights, weights, strict=True)
    )
    weighted_sum = compute_weighted_sum(weighted_terms, np.ones(len(weights)))
    return weighted_sum.adjust_to_output(aggregator.aggregate(predictions, inputs))
