"""Link functions and voting rules as ONNX nodes."""

import numpy as np

from bagboost.exceptions import UnsupportedModelError
from bagboost.meta.aggregation.aggregators import VotingAggregator
from bagboost.meta.aggregation.voting_rules import TIE_TOLERANCE
from bagboost.metrics import MIN_PROBABILITY
from bagboost.persistence.onnx.graph import GraphBuilder, Tensor

_ESTIMATOR_AXIS = 2  # of predictions that are stacked as [row, output, estimator]


def add_link(graph: GraphBuilder, link: str, raw_scores: Tensor, n_outputs: int) -> Tensor:
    """Apply the link function named `link` to `raw_scores[row, output]`."""
    match link:
        case "identity":
            return raw_scores
        case "exp":
            return graph.add_node("Exp", raw_scores)
        case "sorted":
            return graph.add_multi_output_node(2, "TopK", raw_scores, [n_outputs], largest=0)[0]
        case "logistic":
            return graph.add_node("Softmax", graph.add_node("Mul", raw_scores, [0.0, 1.0]))
        case "softmax":
            return graph.add_node("Softmax", raw_scores)
        case "one_vs_rest":
            inverse_odds = graph.add_node("Exp", graph.add_node("Neg", raw_scores))
            sigmoid = graph.add_node("Div", 1.0, graph.add_node("Add", inverse_odds, 1.0))
            return _normalize_rows(graph, sigmoid)
        case "cubed_shares":
            shifted = graph.add_node("Add", graph.add_node("Mul", raw_scores, float(n_outputs)), 1.0)
            return _normalize_rows(graph, graph.add_node("Pow", shifted, 3.0))
    raise UnsupportedModelError(f"its link function {link!r} has no ONNX equivalent")


def add_voting_rule(
    graph: GraphBuilder, aggregator: VotingAggregator, predictions: list[Tensor], n_outputs: int
) -> Tensor:
    """Combine the base estimators' `predictions`, each [row, class or output], as `aggregator` does."""
    rule = aggregator.rule
    weights = aggregator.weights / aggregator.weights.sum()
    if rule == "hard":
        predictions = [_to_hard_votes(graph, probabilities, n_outputs) for probabilities in predictions]
    expanded = [graph.add_node("Unsqueeze", prediction, [_ESTIMATOR_AXIS]) for prediction in predictions]
    stacked = graph.add_node("Concat", *expanded, axis=_ESTIMATOR_AXIS)
    if rule in ("min", "max"):
        combined = graph.add_node(f"Reduce{rule.title()}", stacked, [_ESTIMATOR_AXIS], keepdims=0)
    elif rule in ("median", "weighted_median"):
        combined = _add_weighted_median(graph, stacked, weights, average_ties=rule == "median")
    elif rule == "product":
        log_probabilities = graph.add_node("Log", graph.add_node("Max", stacked, MIN_PROBABILITY))
        log_product = graph.add_node("MatMul", log_probabilities, weights * len(weights))
        combined = graph.add_node("Softmax", log_product)
    else:
        combined = _add_weighted_mean(graph, predictions, aggregator.weights)
    return _normalize_rows(graph, combined) if aggregator.has_classes else combined


def _to_hard_votes(graph: GraphBuilder, probabilities: Tensor, n_classes: int) -> Tensor:
    class_indices = graph.add_node("ArgMax", probabilities, axis=1, keepdims=0)
    return graph.add_node("Gather", np.eye(n_classes), class_indices)


def _add_weighted_mean(graph: GraphBuilder, predictions: list[Tensor], weights: np.ndarray) -> Tensor:
    """Add one estimator at a time, so that tied votes round as they do in Python."""
    total = graph.add_node("Mul", predictions[0], weights[0])
    for prediction, weight in zip(predictions[1:], weights[1:], strict=True):
        total = graph.add_node("Add", total, graph.add_node("Mul", prediction, weight))
    return graph.add_node("Div", total, weights.sum())


def _add_weighted_median(
    graph: GraphBuilder, stacked: Tensor, weights: np.ndarray, *, average_ties: bool
) -> Tensor:
    """If the cumulative weight equals 1/2 at a value, `average_ties` averages that value with the next."""
    sorted_values, order = graph.add_multi_output_node(2, "TopK", stacked, [len(weights)], largest=0)
    cumulative_weights = graph.add_node("CumSum", graph.add_node("Gather", weights, order), _ESTIMATOR_AXIS)
    lower_level = (1 - TIE_TOLERANCE) / 2
    upper_level = (1 + TIE_TOLERANCE) / 2 if average_ties else lower_level
    halves = []
    for level in (lower_level, upper_level):
        is_reached = graph.cast(graph.add_node("GreaterOrEqual", cumulative_weights, level), np.int32)
        first_index = graph.add_node("ArgMax", is_reached, axis=_ESTIMATOR_AXIS)
        value = graph.add_node("GatherElements", sorted_values, first_index, axis=_ESTIMATOR_AXIS)
        halves.append(graph.add_node("Mul", value, 0.5))
    return graph.add_node("Squeeze", graph.add_node("Add", *halves), [_ESTIMATOR_AXIS])


def _normalize_rows(graph: GraphBuilder, scores: Tensor) -> Tensor:
    """Scale each row to sum to 1. A row of zeros becomes uniform."""
    is_zero_row = graph.add_node("Equal", graph.add_node("ReduceSum", scores, [1]), 0.0)
    scores = graph.add_node("Where", is_zero_row, 1.0, scores)
    return graph.add_node("Div", scores, graph.add_node("ReduceSum", scores, [1]))
