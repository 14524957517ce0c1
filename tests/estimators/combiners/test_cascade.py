import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from bagboost import CascadeClassifier

X_ALL, Y_ALL = make_classification(6000, 6, n_informative=4, class_sep=1.2, random_state=1)
X_TRAIN, X_TEST = np.split(X_ALL, 2)
Y_TRAIN, Y_TEST = np.split(Y_ALL, 2)


class RecordingClassifier(KNeighborsClassifier):
    """Records the rows that it predicts."""

    def fit(self, X, y):
        self.predicted_batches_ = []
        return super().fit(X, y)

    def predict_proba(self, X):
        self.predicted_batches_.append(X)
        return super().predict_proba(X)


def make_stages():
    return [("linear", LogisticRegression()), ("knn", RecordingClassifier(9))]


@pytest.fixture(scope="module")
def cascade():
    return CascadeClassifier(make_stages(), tolerance=0.01, random_state=0).fit(X_TRAIN, Y_TRAIN)


@pytest.fixture(scope="module")
def is_deferred(cascade):
    return cascade.estimators_[0].predict_proba(X_TEST).max(axis=1) < cascade.thresholds_[0]


@pytest.mark.parametrize(("threshold", "stage_index"), [(0, 0), (1.01, 1)])
def test_extreme_threshold_selects_one_stage(threshold, stage_index):
    model = CascadeClassifier(make_stages(), thresholds=threshold).fit(X_TRAIN, Y_TRAIN)
    _, stage = make_stages()[stage_index]
    np.testing.assert_allclose(model.predict_proba(X_TEST), stage.fit(X_TRAIN, Y_TRAIN).predict_proba(X_TEST))
    assert model.reach_.tolist() == [1, stage_index]


def test_later_stage_predicts_only_deferred_rows(cascade, is_deferred):
    batches = cascade.estimators_[1].predicted_batches_
    batches.clear()
    cascade.predict(X_TEST)
    np.testing.assert_array_equal(np.concatenate(batches), X_TEST[is_deferred])
    np.testing.assert_array_equal(cascade.answering_stage(X_TEST), is_deferred)


def test_reach_estimates_deferred_fraction(cascade, is_deferred):
    assert 0.05 < cascade.reach_[1] < 0.8
    assert is_deferred.mean() == pytest.approx(cascade.reach_[1], abs=0.03)


def test_selected_threshold_meets_tolerance(cascade):
    first_accuracy, last_accuracy = (stage.score(X_TEST, Y_TEST) for stage in cascade.estimators_)
    assert cascade.score(X_TEST, Y_TEST) > last_accuracy - 0.012 > first_accuracy


def test_prediction_time_is_weighted_by_reach(cascade):
    stage_seconds = [cascade.leaderboard_[name].predict_seconds for name in ("linear", "knn")]
    assert cascade.leaderboard_.ensemble.predict_seconds == pytest.approx(cascade.reach_ @ stage_seconds)


def test_later_stage_trains_on_deferred_rows():
    model = CascadeClassifier(make_stages(), thresholds=0.9, train_on="deferred", random_state=0)
    model.fit(X_TRAIN, Y_TRAIN)
    assert model.reach_[1] * 3000 < model.estimators_[1].n_samples_fit_ < 2500
    assert model.score(X_TEST, Y_TEST) > model.estimators_[0].score(X_TEST, Y_TEST)


def test_later_stage_trains_on_all_rows_if_few_are_deferred():
    model = CascadeClassifier(make_stages(), thresholds=0.0, train_on="deferred", random_state=0)
    assert model.fit(X_TRAIN[:100], Y_TRAIN[:100]).estimators_[1].n_samples_fit_ == 100
