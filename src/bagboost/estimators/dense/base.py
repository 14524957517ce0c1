"""The base class of estimators that train on dense, standardized features."""

from bagboost.data.dataset import Dataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.models.dense import DenseModel


class BaseDenseEstimator(BaseEnsemble):
    """An estimator whose `model_` is a `DenseModel`. It accepts the same tables as the tree estimators."""

    model_: DenseModel

    def _encode_dataset(self, dataset: Dataset) -> Dataset[FeatureMatrix]:
        """Infer the schema, and return `dataset` with encoded features."""
        dataset = self._encode_training_features(dataset)
        return dataset.with_features(dataset.X.handle)
