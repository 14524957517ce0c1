"""Estimators for trees that another library fitted. `from_model` creates them."""

from typing import NoReturn

import numpy as np
from scipy.sparse import issparse

from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.models.booster import Booster
from bagboost.typing import Row, TableLike


class BaseImportedEstimator(BaseEnsemble):
    """Base class of `ImportedClassifier` and `ImportedRegressor`."""

    model_: Booster
    source_: str
    reads_sparse_: bool

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def fit(self, *arguments: object, **keywords: object) -> NoReturn:
        """Raise `TypeError`, because the training algorithm belongs to the other library."""
        raise TypeError(
            f"{type(self).__name__} cannot be fitted; fit the original and call from_model again."
        )

    def _encode_features(self, X: TableLike) -> FeatureMatrix:
        if issparse(X) and not self.reads_sparse_:
            raise ValueError(
                f"{self.source_} reads the absent entries of a sparse matrix as missing, and bagboost as 0. "
                "Pass a dense table with NaN for those entries."
            )
        return super()._encode_features(X)

    def _predict_row(self, row: Row) -> np.ndarray:
        self._check_fitted()
        return self.model_.apply_link(self.model_.predict_raw_row(self.schema_.encode_one(row)))


class ImportedClassifier(ClassificationMixin, BaseImportedEstimator):
    """Another library's classifier, from `from_model`. It predicts, explains, saves and exports.

    Parameters
    ----------
    n_jobs : int or None, default=None
        Number of threads for prediction. None means all usable CPUs.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Class labels.
    source_ : str
        Name of the original model's class.
    reads_sparse_ : bool
        Whether the original, like bagboost, reads an absent entry of a sparse matrix as 0.
    """


class ImportedRegressor(RegressionMixin, BaseImportedEstimator):
    """Another library's regressor, from `from_model`. It predicts, explains, saves and exports.

    Parameters
    ----------
    n_jobs : int or None, default=None
        Number of threads for prediction. None means all usable CPUs.

    Attributes
    ----------
    source_ : str
        Name of the original model's class.
    reads_sparse_ : bool
        Whether the original, like bagboost, reads an absent entry of a sparse matrix as 0.
    """
