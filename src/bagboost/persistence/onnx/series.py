"""A `SeriesModel` as ONNX nodes."""

from functools import cache

import numpy as np

from bagboost.models.series_model import MAX_TREND_HORIZON, TREND_CENTER, SeriesModel, TimeBasis
from bagboost.persistence.onnx.columns import FeatureBuilder
from bagboost.persistence.onnx.graph import GraphBuilder, Operand, Tensor


def add_series_scores(
    graph: GraphBuilder, series: SeriesModel, features: FeatureBuilder, scores: Tensor
) -> Tensor:
    """Return `scores` [row, output] plus the terms of `series`."""

    @cache
    def get_column(feature: int) -> Tensor:
        return graph.to_column(features.get_feature(feature))

    @cache
    def get_cells_and_factors(basis: TimeBasis) -> tuple[Operand, Operand]:
        cells: Operand = 0
        factors: Operand = 1.0
        if basis.is_trend:
            factors = _add_trend(graph, series, get_column(series.axis.feature))
        for bins in basis.bins:
            values = get_column(bins.feature)
            is_above = graph.cast(
                graph.add_node("Greater", values, np.array(bins.edges, np.float64)), np.int64
            )
            offsets = graph.add_node("Mul", cells, len(bins.edges) + 1)
            cells = graph.add_node("Add", offsets, graph.add_node("ReduceSum", is_above, [1]))
            factors = graph.add_node("Where", graph.add_node("IsNaN", values), 0.0, factors)
        return cells, factors

    for term in series.terms:
        indices, factors = get_cells_and_factors(term.basis)
        if term.id_feature is not None:
            codes = graph.cast(get_column(term.id_feature), np.int64)
            indices = graph.add_node("Add", graph.add_node("Mul", codes, term.basis.n_cells), indices)
        values = graph.add_node("Gather", term.table.reshape(-1), indices)
        scores = graph.add_node("Add", scores, graph.add_node("Mul", values, factors))
    return scores


def _add_trend(graph: GraphBuilder, series: SeriesModel, times: Tensor) -> Tensor:
    """Return the factors of a trend, as `SeriesInputs` computes them."""
    axis = series.axis
    horizons = graph.add_node("Div", graph.add_node("Sub", times, axis.end), axis.end - axis.start)
    clipped = graph.add_node("Clip", horizons, -1.0, MAX_TREND_HORIZON)
    damped = graph.add_node("Min", clipped, graph.add_node("Mul", clipped, series.damping))
    centered = graph.add_node("Sub", damped, TREND_CENTER)
    return graph.add_node("Where", graph.add_node("IsNaN", times), 0.0, centered)
