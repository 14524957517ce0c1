"""Predict the size of a regressor's error for each row, with a small forest on its held-out residuals."""

import math
from dataclasses import dataclass

import numpy as np

from bagboost.data.dataset import Metadata, make_local_dataset
from bagboost.engine.matrix.feature_matrix import CsrArrays, FeatureMatrix
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.models.forest import ForestModel
from bagboost.models.series_model import SeriesModel
from bagboost.parallel.fit_context import FitContext
from bagboost.training.forest.trainer import ForestParams, ForestTrainer

MAX_RESIDUAL_ROWS = 10_000  # more rows would slow the fit and hardly improve the intervals
_LARGE_ROOT_QUANTILE = 0.99
_MAX_ROOT_RATIO = 30
_MIN_RELATIVE_SCALE = 0.02  # keeps every interval's width positive


@dataclass(frozen=True, eq=False)
class ResidualScaleModel:
    """The trees predict the square root of the absolute residual, which is robust to outliers."""

    trees: TreeEnsemble
    mean_root: np.ndarray  # [output]; the unit of the trees' predictions
    row_indices: np.ndarray  # the calibration rows that the trees were trained on
    scaled_residuals: np.ndarray  # [row, output]; residuals over their out-of-bag predicted scale
    uses_features: bool  # False if the only input is the prediction, as for a sparse table
    series: SeriesModel | None = None  # if not None, errors grow after its training period

    def predict_scales(self, matrix: FeatureMatrix, centers: np.ndarray) -> np.ndarray:
        """Return the factors that convert `scaled_residuals` to residuals, as [row, output]."""
        inputs = _build_inputs(matrix, centers, self.uses_features)
        scales = _to_scales(ForestModel(self.trees).predict_values(inputs), self.mean_root)
        return scales * _compute_horizon_factors(self.series, matrix)


def fit_residual_scale(
    row_indices: np.ndarray,
    matrix: FeatureMatrix,
    centers: np.ndarray,
    y: np.ndarray,
    series: SeriesModel | None = None,
) -> ResidualScaleModel:
    """Fit the model to `y - centers`. `matrix`, `centers` and `y` hold only the rows at `row_indices`."""
    half_residuals = y.reshape(centers.shape) / 2 - centers / 2  # halving avoids overflow
    half_residuals /= _compute_horizon_factors(series, matrix)
    roots = np.sqrt(np.abs(half_residuals))
    # The residual of a corrupt target would widen the intervals of all rows in its leaves.
    large_roots = np.quantile(roots, _LARGE_ROOT_QUANTILE, axis=0, method="lower")
    roots = np.where((roots > _MAX_ROOT_RATIO * large_roots) & (large_roots > 0), large_roots, roots)
    mean_root = np.where(roots.any(axis=0), roots.mean(axis=0), 1.0)
    uses_features = not isinstance(matrix.storage, CsrArrays)
    inputs = _build_inputs(matrix, centers, uses_features)

    tree_params = TreeParams(max_depth=6, min_samples_leaf=15, max_features=math.ceil(inputs.n_features / 2))
    params = ForestParams(tree_params, n_estimators=24, max_bins=32, subsample=0.4, compute_oob=True)
    dataset = make_local_dataset(inputs, Metadata(roots / mean_root))
    model, oob = ForestTrainer(params, FitContext(seed=0)).train(dataset)

    assert oob is not None
    oob_scales = _to_scales(np.where(oob.counts[:, None] > 0, oob.predictions, 0.0), mean_root)
    scaled_residuals = half_residuals / oob_scales * 2
    return ResidualScaleModel(
        model.trees, mean_root, row_indices.astype(np.int32), scaled_residuals, uses_features, series
    )


def _compute_horizon_factors(series: SeriesModel | None, matrix: FeatureMatrix) -> np.ndarray | float:
    return 1.0 if series is None else series.compute_error_factors(matrix)[:, None]


def _to_scales(relative_roots: np.ndarray, mean_root: np.ndarray) -> np.ndarray:
    return (np.square(relative_roots) + _MIN_RELATIVE_SCALE) * np.square(mean_root)


def _build_inputs(matrix: FeatureMatrix, centers: np.ndarray, uses_features: bool) -> FeatureMatrix:
    """Return the trees' features: the predictions, followed by the regressor's features if they are used."""
    if not uses_features:
        return FeatureMatrix.from_array(centers)
    if isinstance(matrix.storage, CsrArrays):
        raise ValueError("X is sparse, but the intervals were calibrated on a dense table. Pass X.toarray().")
    columns = [*centers.T, *map(matrix.get_column, range(matrix.n_features))]
    n_categories = [0] * centers.shape[1] + list(matrix.n_categories)
    return FeatureMatrix.from_columns(matrix.n_rows, columns, n_categories)
