import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from support.combiners import make_prediction_library
from support.tables import make_smooth_table

from bagboost import VotingRegressor
from bagboost.data.dataset import Metadata
from bagboost.meta.model_selection.leaderboard import CandidatePredictions, build_leaderboard
from bagboost.metrics import MAE, RMSE


def rank_with_ensemble(combine):
    predictions, y, _ = make_prediction_library(0, seed=0, n_rows=500)
    candidates = [
        CandidatePredictions(f"estimator_{index}", values) for index, values in enumerate(predictions)
    ]
    return build_leaderboard(
        candidates, CandidatePredictions("ensemble", combine(predictions)), Metadata(y), RMSE
    )


def test_intervals_need_groups_to_cover_loss_of_grouped_rows():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 10)
    coverage_counts = {"grouped": 0, "ungrouped": 0}
    for _ in range(200):
        candidates = [CandidatePredictions("estimator", rng.uniform(0, 2, 60)[groups, None])]
        for name, declared_groups in (("grouped", groups), ("ungrouped", None)):
            metadata = Metadata(np.zeros(600), groups=declared_groups)
            entry = build_leaderboard(candidates, None, metadata, MAE)["estimator"]
            coverage_counts[name] += entry.low < 1 < entry.high
    assert 180 <= coverage_counts["grouped"] <= 198
    assert coverage_counts["ungrouped"] < 130


def test_verdict_reports_significant_gain():
    leaderboard = rank_with_ensemble(lambda predictions: predictions.mean(axis=0))
    assert leaderboard.is_better
    assert "beats its best member" in str(leaderboard)


def test_verdict_reports_no_gain():
    leaderboard = rank_with_ensemble(lambda predictions: predictions[0])
    assert not leaderboard.is_better
    assert f"no better than its best member, {leaderboard.members[0].name!r}" in str(leaderboard)


def test_leaderboard_describes_every_estimator():
    X, y = make_smooth_table(300)
    model = VotingRegressor([("ridge", Ridge()), ("knn", KNeighborsRegressor())], weights=[3, 1], cv=KFold(3))
    table = pd.DataFrame(model.fit(X, y).leaderboard_.members).set_index("name")
    errors = cross_val_predict(Ridge(), X, y, cv=KFold(3)) - y
    assert table.loss["ridge"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert table.weight.to_dict() == {"ridge": 0.75, "knn": 0.25}
    assert ((table.low < table.loss) & (table.loss < table.high) & (table.fit_seconds > 0)).all()
    assert model.leaderboard_.ensemble.loss == model.held_out_score_.value
