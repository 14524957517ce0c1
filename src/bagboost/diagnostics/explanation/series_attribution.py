"""Exact Shapley values of a series model. A term is a game of two players: its series and its time.

An absent player is averaged over the training rows, independently of the other.
"""

import numpy as np

from bagboost.data.schema.schema import Schema
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.models.series_model import SeriesModel


def add_series_values(
    series: SeriesModel, schema: Schema, matrix: FeatureMatrix, values: np.ndarray
) -> float:
    """Add the Shapley values to `values[row, column, output]`, and return the model's expected score."""
    inputs = series.create_inputs(matrix)
    expected_score = 0.0
    for term in series.terms:
        cells, factors = inputs.get_cells_and_factors(term.basis)
        series_means = term.table @ term.cell_means
        mean = term.series_frequencies @ series_means
        given_series = series_means[inputs.get_codes(term.id_feature)]
        given_time = (term.series_frequencies @ term.table)[cells] * factors
        given_both = term.predict_scores(inputs)
        time_values = (given_time - mean + given_both - given_series) / 2
        values[:, schema.source_columns[series.get_time_feature(term)]] += time_values[:, None]
        if term.id_feature is not None:
            values[:, schema.source_columns[term.id_feature]] += (given_both - mean - time_values)[:, None]
        expected_score += mean
    return expected_score
