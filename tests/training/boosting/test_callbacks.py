"""Callbacks in the `FitContext` observe and stop the boosting trainers."""

import numpy as np
import pytest
from support.tables import make_smooth_table

from bagboost.callbacks import Deadline, TrainingCallback
from bagboost.data.dataset import Metadata, make_local_dataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import PartitionedMatrix
from bagboost.exceptions import DeadlineExceeded
from bagboost.objectives import HuberObjective, SquaredErrorObjective
from bagboost.parallel.fit_context import FitContext
from bagboost.training.boosting.bagboost import BagBoostTrainer
from bagboost.training.boosting.gradient_boosting import GradientBoostingTrainer
from bagboost.training.boosting.params import BoostingOptions

X, Y = make_smooth_table(400)
MATRIX = FeatureMatrix.from_array(X)
DATASET = make_local_dataset(PartitionedMatrix.from_matrix(MATRIX), Metadata(Y))
SQUARED_ERROR = SquaredErrorObjective(1)


class StopAt(TrainingCallback):
    def __init__(self, last_iteration):
        self.last_iteration = last_iteration
        self.iterations = []

    def after_iteration(self, state):
        if state.is_nested:
            return False
        self.iterations.append(state.iteration)
        return state.iteration == self.last_iteration


class RecordMetrics(TrainingCallback):
    period = 5

    def __init__(self):
        self.metrics_by_iteration = {}

    def after_iteration(self, state):
        if state.iteration % self.period == 0:
            self.metrics_by_iteration[state.iteration] = state.compute_metrics()
        return False


def train_single_booster(n_estimators, *callbacks, objective=SQUARED_ERROR):
    options = BoostingOptions(objective, n_iter_no_change=80, n_estimators=n_estimators)
    return GradientBoostingTrainer(options, FitContext(0, callbacks=callbacks)).train(DATASET).booster


@pytest.mark.parametrize("objective", [SQUARED_ERROR, HuberObjective(1, 0.9)], ids=["fused", "python"])
def test_stopped_booster_equals_shorter_booster(objective):
    callback = StopAt(7)
    stopped = train_single_booster(50, callback, objective=objective)
    expected = train_single_booster(7, objective=objective)
    assert callback.iterations == list(range(1, 8))
    np.testing.assert_array_equal(stopped.predict_values(MATRIX), expected.predict_values(MATRIX))


def test_stop_skips_refit_on_all_rows():
    options = BoostingOptions(SQUARED_ERROR, n_iter_no_change=80)
    stopped = GradientBoostingTrainer(options, FitContext(0, callbacks=(StopAt(7),))).train(DATASET)
    refitted = GradientBoostingTrainer(options, FitContext(0)).train(DATASET)
    assert stopped.booster.n_iterations == 7
    np.testing.assert_array_equal(stopped.validation_curve, refitted.validation_curve[:8])
    assert stopped.booster.init_score != refitted.booster.init_score


def test_metrics_are_current_at_multiples_of_period():
    callback = RecordMetrics()
    booster = train_single_booster(20, callback)
    assert list(callback.metrics_by_iteration) == [5, 10, 15, 20]
    for iteration, metrics in callback.metrics_by_iteration.items():
        residuals = booster.truncate_iterations(iteration).predict_values(MATRIX)[:, 0] - Y
        assert metrics == {"training RMSE": pytest.approx(np.sqrt(np.mean(residuals**2)))}


def test_bagboost_starts_no_booster_after_stop():
    options = BoostingOptions(SQUARED_ERROR, n_iter_no_change=30, n_estimators=20)
    result = BagBoostTrainer(options, FitContext(0, callbacks=(StopAt(2),)), n_bags=4).train(DATASET)
    assert len(result.model.boosters) == 2
    assert result.rejected_indices == []
    assert result.oof_score.n_rows == len(Y) / 2


@pytest.mark.parametrize("trainer_class", [GradientBoostingTrainer, BagBoostTrainer])
def test_expired_deadline_aborts_training(trainer_class):
    trainer = trainer_class(
        BoostingOptions(SQUARED_ERROR, n_iter_no_change=30), FitContext(0, deadline=Deadline(0))
    )
    with pytest.raises(DeadlineExceeded):
        trainer.train(DATASET)
