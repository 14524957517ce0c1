import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from bagboost.data.dataset import Metadata
from bagboost.meta.aggregation.aggregators import VotingAggregator
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData
from bagboost.meta.combining.portfolio_search import PortfolioTrainer
from bagboost.meta.combining.trainer import CombinerParams
from bagboost.metrics import LOG_LOSS, RMSE
from bagboost.parallel.fit_context import FitContext

SECOND_ONLY = VotingAggregator(np.array([0.0, 1.0]), has_classes=False)


def make_trainer(metric=RMSE, is_default_portfolio=True):
    params = CombinerParams(metric, cv=5, unseen_rows=False, schema=None)
    return PortfolioTrainer(params, FitContext(seed=0), is_default_portfolio)


def make_oof_data(second_rmse, names=("boosting", "network")):
    """Return the predictions of two estimators with proportional errors. The first has an RMSE of 1."""
    y = np.linspace(0, 9, 50)
    errors = np.resize([1.0, -1.0], 50)
    predictions = np.array([y + errors, y + second_rmse * errors])[..., None]
    return OutOfFoldData(list(names), predictions, None, Metadata(y))


@pytest.mark.parametrize(
    ("second_rmse", "expected"), [(1.5, 0.6), (1, 0.6), (0.99, 0.6), (0.955, 0.3), (0.92, 0), (0.1, 0)]
)
def test_shrinkage_decreases_with_gain_over_bagboost(second_rmse, expected):
    trainer = make_trainer()
    oof_data = make_oof_data(second_rmse)
    assert trainer.compute_shrinkage(SECOND_ONLY, oof_data) == pytest.approx(expected, abs=1e-12)
    if second_rmse < 1:
        assert trainer.fit_aggregator(oof_data).weights == pytest.approx([expected, 1 - expected], abs=1e-12)


def test_custom_portfolio_has_no_shrinkage():
    assert make_trainer(is_default_portfolio=False).compute_shrinkage(SECOND_ONLY, make_oof_data(1)) == 0


def test_no_shrinkage_if_bagboost_failed():
    assert make_trainer().compute_shrinkage(SECOND_ONLY, make_oof_data(1, ["network", "forest"])) == 0


def test_probabilities_shrink_in_log_odds():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=4000)
    y = (rng.random(4000) < expit(scores)).astype(int)
    probabilities = expit([0.6 * scores + 0.3, scores])
    predictions = np.stack([1 - probabilities, probabilities], axis=2)
    oof_data = OutOfFoldData(["boosting", "network"], predictions, None, Metadata(y), np.arange(2))
    unshrunk, shrunk = (
        make_trainer(LOG_LOSS, is_default).fit_aggregator(oof_data).aggregate(predictions, None)[:, 1]
        for is_default in (False, True)
    )
    shrinkage = 0.6 * (log_loss(y, unshrunk) / log_loss(y, probabilities[0]) - 0.92) / 0.07
    assert 0.1 < shrinkage < 0.5
    expected = shrinkage * logit(probabilities[0]) + (1 - shrinkage) * logit(unshrunk)
    np.testing.assert_allclose(logit(shrunk), expected, atol=0.002)
