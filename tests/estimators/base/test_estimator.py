"""What `BaseEnsemble` does for a method that implements only `_fit`."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from support.tables import make_smooth_table

from bagboost import RandomForestClassifier, RandomForestRegressor
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.models.fitted_model import FittedModel

X, Y = make_smooth_table(200)


@dataclass(frozen=True)
class ConstantModel(FittedModel):
    value: float

    def predict_values(self, features, n_threads=1):
        return np.full((features.n_rows, 1), self.value)


class MeanRegressor(RegressionMixin, BaseEnsemble):
    def _fit(self, dataset, context):
        self._encode_training_features(dataset)
        self.model_ = ConstantModel(np.average(dataset.y, weights=dataset.weights))


def test_subclass_predicts_through_its_model():
    model = MeanRegressor().fit([[0], [1], [2]], [1.0, 4.0, 9.0], sample_weight=[2, 1, 0])
    assert model.predict([[5], [6]]).tolist() == [2, 2]
    assert model.predict_one([5]) == 2


@pytest.mark.parametrize("method_name", ["predict_values", "prepare_features", "encode_features"])
def test_unfitted_estimator_raises_not_fitted_error(method_name):
    with pytest.raises(NotFittedError):
        getattr(MeanRegressor(), method_name)(X)


def test_refit_deletes_attributes_of_earlier_fit():
    model = RandomForestRegressor(10, oob_score=True, random_state=0).fit(X, Y)
    model.set_params(oob_score=False).fit(X, Y)
    for name in ("held_out_score_", "held_out_outcomes_", "oob_score_", "oob_prediction_"):
        assert not hasattr(model, name)


def test_copy_with_model_predicts_with_new_model():
    original = MeanRegressor().fit(X, Y)
    assert original.copy_with_model(ConstantModel(7.0)).predict_one(X[0]) == 7
    assert original.predict_one(X[0]) == pytest.approx(Y.mean())


def test_copy_with_model_omits_scores():
    forest = RandomForestRegressor(10, oob_score=True, random_state=0).fit(X, Y)
    subset = forest.copy_with_model(forest.model_.select_estimators(np.arange(3)))
    assert hasattr(forest, "oob_score_")
    for name in ("held_out_score_", "held_out_outcomes_", "oob_score_"):
        assert not hasattr(subset, name)


def test_build_dataset_does_not_modify_estimator():
    model = RandomForestClassifier()
    dataset = model.build_dataset(X, Y > 0, sample_weight=np.arange(200) % 2)
    assert dataset.n_rows == 100
    assert not hasattr(model, "classes_")


def test_fit_draws_one_seed_from_generator():
    generator = np.random.default_rng(0)
    RandomForestRegressor(2, random_state=generator).fit(X, Y)
    expected = np.random.default_rng(0)
    expected.bytes(7)
    assert generator.random() == expected.random()
