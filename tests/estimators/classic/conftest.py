import pytest

from bagboost.meta.base_learners.builtin_trees import BoundTreeLearner


@pytest.fixture
def recorded_weights(monkeypatch):
    """The sample weights with which each built-in tree is fitted, in order."""
    weights = []
    fit_tree = BoundTreeLearner.fit

    def record_and_fit(learner, estimator_index, sample, *args, **kwargs):
        weights.append(sample.weights)
        return fit_tree(learner, estimator_index, sample, *args, **kwargs)

    monkeypatch.setattr(BoundTreeLearner, "fit", record_and_fit)
    return weights
