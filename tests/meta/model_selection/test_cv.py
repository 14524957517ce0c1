import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_predict
from support.tables import make_smooth_table

from bagboost import StackingRegressor, VotingRegressor

ESTIMATORS = [("ridge", Ridge())]
ROW_INDICES = np.arange(240)


@pytest.mark.parametrize(
    ("cv", "fit_params", "message"),
    [
        (KFold(3), {"groups": ROW_INDICES % 7}, "one group on both sides"),
        (TimeSeriesSplit(3), {"time": ROW_INDICES // 7}, "not older"),
        ([(ROW_INDICES[:130], ROW_INDICES[120:])], {}, "tests on rows that it trains on"),
        ([(ROW_INDICES, [240])], {}, "outside the table's 240 rows"),
        ("prefit", {}, "unseen_rows"),
    ],
)
def test_invalid_folds_are_rejected(cv, fit_params, message):
    with pytest.raises(ValueError, match=message):
        StackingRegressor(ESTIMATORS, cv=cv).fit(*make_smooth_table(240), **fit_params)


def test_time_series_splitter_has_no_predictions_for_oldest_rows():
    model = StackingRegressor(ESTIMATORS, cv=TimeSeriesSplit(3)).fit(
        *make_smooth_table(240), time=ROW_INDICES
    )
    assert np.isnan(model.held_out_estimator_predictions_[0, :, 0]).tolist() == [True] * 60 + [False] * 180


def test_group_splitter_receives_groups():
    X, y = make_smooth_table(240)
    groups = ROW_INDICES % 7
    model = VotingRegressor(ESTIMATORS, cv=GroupKFold(3)).fit(X, y, groups=groups)
    expected = cross_val_predict(Ridge(), X, y, cv=GroupKFold(3), groups=groups)
    np.testing.assert_allclose(model.held_out_predictions_, expected)
