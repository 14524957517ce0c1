"""What `fit` reports for a date column that is not named by --time."""

import numpy as np
import pandas as pd
import pytest

import bagboost


@pytest.mark.slow
def test_summary_gives_both_losses(run_cli):
    y = np.cumsum(0.2 + np.random.default_rng(0).normal(size=600))
    pd.DataFrame({"date": pd.date_range("2018-01-01", periods=600), "y": y}).to_csv("rows.csv", index=False)
    output = run_cli("fit rows.csv --target y -o model.bagboost")
    drift = bagboost.load("model.bagboost").time_drift_
    assert f"{drift} To forecast, pass --time." in output
    assert "drifts" not in run_cli("fit rows.csv --target y --time date -o timed.bagboost")
