"""Classifiers of other libraries as base estimators."""

import numpy as np
import pytest
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB
from support.streams import (
    X,
    Y,
    train_in_batches,
)

import bagboost
from bagboost.online import (
    OnlineBaggingClassifier,
    OnlineBoostingClassifier,
)


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", [OnlineBaggingClassifier, OnlineBoostingClassifier])
def test_external_estimator_resumes_after_loading(estimator_class, tmp_path):
    model = estimator_class(SGDClassifier(loss="log_loss", learning_rate="constant", eta0=0.1), 2)
    single_batch_model = train_in_batches(model, [0, 220])
    partial_model = train_in_batches(model, [0, 1, 50, 130])
    bagboost.save(partial_model, tmp_path / "model.bagboost")
    trusted = ["sklearn._loss._loss.CyHalfBinomialLoss"]
    resumed = bagboost.load(tmp_path / "model.bagboost", trusted=trusted).partial_fit(X[130:220], Y[130:220])
    np.testing.assert_array_equal(resumed.predict_proba(X), single_batch_model.predict_proba(X))
    assert single_batch_model.score(X[220:400], Y[220:400]) > np.mean(Y[220:400] == "no") + 0.05


def test_gaussian_nb_is_rejected_for_categorical_stream():
    with pytest.raises(ValueError, match="GaussianNB needs a stream of numbers"):
        train_in_batches(OnlineBaggingClassifier(GaussianNB(), 2), [0, 20])


def test_nan_predictions_fall_back_to_class_frequencies():
    class NanClassifier(SGDClassifier):
        def predict_proba(self, rows):
            return np.full((len(rows), 2), np.nan)

    model = train_in_batches(OnlineBaggingClassifier(NanClassifier(), 2), [0, 20])
    with pytest.warns(RuntimeWarning, match="NaN") as caught:
        np.testing.assert_allclose(model.predict_proba(X[:1])[0, 1], np.mean(Y[:20] == "yes"))
    assert caught[0].filename == __file__
