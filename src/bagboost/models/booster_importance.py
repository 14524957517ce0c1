"""Feature importances of a booster, including those of its series model."""

import numpy as np

from bagboost.engine.model.feature_importance import compute_feature_importances
from bagboost.models.booster import Booster

_TREND_VARIANCE = 1 / 12  # of evenly spaced horizons from -1 to 0


def compute_booster_importances(booster: Booster, sources: np.ndarray, n_columns: int) -> np.ndarray:
    """Return each table column's fraction of the gain. `sources` gives the table column of each feature.

    The trees and the series model count in proportion to the variance of their scores on the training rows.
    """
    importances = compute_feature_importances(booster.trees, sources, n_columns)
    if (series := booster.series) is None:
        return importances
    variances = importances * series.tree_variance
    for term in series.terms:
        frequencies = term.series_frequencies
        mean_squared_factors = np.array([_TREND_VARIANCE]) if term.basis.is_trend else term.cell_means
        series_means = term.table @ term.cell_means
        mean = frequencies @ series_means
        total_variance = frequencies @ term.table**2 @ mean_squared_factors - mean**2
        series_variance = frequencies @ series_means**2 - mean**2
        time_variance = (frequencies @ term.table) ** 2 @ mean_squared_factors - mean**2
        half_interaction = (total_variance - series_variance - time_variance) / 2
        variances[sources[series.get_time_feature(term)]] += max(0, time_variance + half_interaction)
        if term.id_feature is not None:
            variances[sources[term.id_feature]] += max(0, series_variance + half_interaction)
    return variances / (variances.sum() or 1)
