"""The task mixin of regressors: the target's shape, and prediction intervals."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from bagboost.data.alignment import check_row_alignment
from bagboost.data.containers.adapters import as_table, take_rows
from bagboost.data.partitioned import PartitionedData
from bagboost.data.sample_weights import check_weights
from bagboost.data.schema.schema import Schema
from bagboost.data.targets import (
    align_target_columns,
    encode_numeric_targets,
    encode_partitioned_targets,
    get_target_names,
)
from bagboost.data.task import Task
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import sample_rows
from bagboost.estimators.base.estimator import EncodedTarget, MixinBase
from bagboost.estimators.base.snapshots import isolate_predictions
from bagboost.meta.aggregation.combined_model import CombinedModel
from bagboost.meta.calibration.conformal import CalibrationData, compute_interval_centers
from bagboost.meta.calibration.residual_scale import MAX_RESIDUAL_ROWS, fit_residual_scale
from bagboost.metrics import get_deviance
from bagboost.models.booster import AveragedBooster
from bagboost.models.series_model import SeriesModel
from bagboost.training.text_features import zero_text_scores
from bagboost.typing import ArrayLike, Row, TableLike, TargetLike

_RESIDUAL_SAMPLE_SEED = 0


@isolate_predictions
class RegressionMixin(RegressorMixin, MixinBase):
    """Makes a `BaseEnsemble` a regressor. Set the `multi_output` tag to accept several target columns."""

    target_shape_: tuple[int, ...]  # the shape of one row's prediction
    target_names_: list[Hashable] | None = None  # the columns of y, if it was a frame of several

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict target values.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        values : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions.
        """
        return self._reshape_predictions(self._predict_values(X))

    def predict_one(self, row: Row) -> Any:
        """Predict one row, with less overhead than `predict`.

        Parameters
        ----------
        row : mapping or sequence
            Values by column name, or in the order of the training columns.

        Returns
        -------
        value : float or list of float
            The prediction; a list if the model has several outputs.
        """
        return self._predict_row(row).reshape(self.target_shape_).tolist()

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> np.ndarray:
        """Predict conformal intervals, which are wider for rows like those with large held-out errors.

        The model needs `held_out_predictions_` or a call to `calibrate`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.
        coverage : float, default=0.9
            The expected fraction of new targets within their intervals.

        Returns
        -------
        bounds : ndarray of shape (n_rows, 2) or (n_rows, n_targets, 2)
            The lower and the upper bound. With a Poisson, gamma or Tweedie loss, neither is negative.

        References
        ----------
        Lei, G'Sell, Rinaldo, Tibshirani and Wasserman (2018). Distribution-free predictive inference for
        regression.
        """
        calibration = self._get_calibration_data("predict_interval")
        X = as_table(X)
        matrix = self._encode_interval_features(X)
        bounds = calibration.predict_intervals(self._predict_values(X), matrix, coverage)
        if calibration.is_nonnegative:
            bounds = np.maximum(bounds, 0)
        return bounds.reshape(len(bounds), *calibration.y.shape[1:], 2)

    def score(self, X: TableLike, y: TargetLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R² of `predict`, averaged over the targets.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            True values. The columns of a frame are matched by name to those given to `fit`.
        sample_weight : array-like of shape (n_rows,), default=None
            Row weights.

        Returns
        -------
        r2 : float
            The coefficient of determination.
        """
        from sklearn.metrics import r2_score  # slow to import, and prediction does not need it

        check_row_alignment(X=X, y=y, sample_weight=sample_weight)
        predictions = self.predict(X)
        weights = check_weights(sample_weight, len(predictions))
        targets, _ = self._encode_new_target(y, len(predictions), weights, "y")
        return float(r2_score(targets, predictions, sample_weight=weights))

    def _encode_target(self, y: TargetLike, n_rows: int, weights: np.ndarray | None) -> EncodedTarget:
        if self._is_warm_start():
            y = align_target_columns(y, self.target_names_, "y")
        else:
            self.target_names_ = get_target_names(y)
        shape, values = encode_partitioned_targets(PartitionedData.from_argument(y, n_rows))
        if shape and not self.__sklearn_tags__().target_tags.multi_output:
            if shape[0] > 1:
                raise ValueError(
                    f"y has {shape[0]} columns, but {type(self).__name__} predicts one. Pass one "
                    "column, or wrap it in scikit-learn's MultiOutputRegressor."
                )
            shape = ()
            values = column_or_1d(values, warn=True)
        self.target_shape_ = shape
        return EncodedTarget(values, weights, Task.REGRESSION)

    def _encode_new_target(
        self, y: TargetLike, n_rows: int, weights: np.ndarray | None, name: str = "y_val"
    ) -> tuple[np.ndarray, np.ndarray | None]:
        y = align_target_columns(y, self.target_names_, name)
        return encode_numeric_targets(y, n_rows, name), weights

    def _set_calibration_data(
        self, X: TableLike, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray | None
    ) -> None:
        n_targets = y[0].size
        n_outputs = predictions[0].size
        has_several_quantiles = np.ndim(self._get_optional_param("quantile")) > 0
        if n_targets != n_outputs and not (has_several_quantiles and n_targets == 1):
            raise ValueError(f"y has {n_targets} column(s), but the model predicts {n_outputs}.")
        centers = compute_interval_centers(predictions, y)
        is_usable = np.isfinite(centers).all(axis=1)
        if weights is not None:
            is_usable &= weights > 0
        rows = np.flatnonzero(is_usable)
        if not len(rows):
            return
        sample = sample_rows(_RESIDUAL_SAMPLE_SEED, len(rows), MAX_RESIDUAL_ROWS)
        if sample is not None:
            rows = rows[sample]
        matrix = self._encode_interval_features(take_rows(X, rows))
        residual_scale = fit_residual_scale(rows, matrix, centers[rows], y[rows], self._get_series_model())
        is_nonnegative = get_deviance(self._get_optional_param("loss")) is not None
        self.held_out_outcomes_ = CalibrationData(
            predictions, y.copy(), weights, residual_scale, is_nonnegative
        )

    def _encode_interval_features(self, X: TableLike) -> FeatureMatrix:
        """Return the features that predict an error. A training row's text scores would leak its target."""
        matrix = self.encode_features(X)
        return zero_text_scores(self.schema_, matrix) if "schema_" in vars(self) else matrix

    def _get_series_model(self) -> SeriesModel | None:
        """Return the series model that describes how errors grow after the training period, if any."""
        model = getattr(self, "model_", None)
        if isinstance(model, AveragedBooster):
            return model.merged.series
        if not isinstance(model, CombinedModel):
            return None
        for estimator in (fitted.estimator for fitted in model.estimators):
            if isinstance(estimator, RegressionMixin) and (series := estimator._get_series_model()):
                # Text scores and integer codes give a base estimator more features than the ensemble has.
                feature = _find_equal_feature(estimator.schema_, series.axis.feature, model.schema)
                if feature is not None:
                    axis = replace(series.axis, feature=feature)
                    return SeriesModel(axis, (), error_growth=series.error_growth)
        return None

    def _reshape_predictions(self, values: np.ndarray) -> np.ndarray:
        """Convert [row, output] to the shape of the training targets."""
        return values.reshape(len(values), *self.target_shape_)


def _find_equal_feature(schema: Schema, feature: int, other: Schema) -> int | None:
    """Return the index in `other` of the feature with the same name and encoder; None if there is none."""
    name = schema.feature_names[feature]
    if name not in other.feature_names:
        return None
    other_feature = other.feature_names.index(name)
    encoder = schema.get_encoder(int(schema.source_columns[feature]))
    return other_feature if encoder == other.get_encoder(int(other.source_columns[other_feature])) else None
