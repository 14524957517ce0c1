import numpy as np
import pytest
from fairlearn.metrics import (
    demographic_parity_difference,
    demographic_parity_ratio,
    equalized_odds_difference,
)
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier
from support.diagnostics_data import LABELS, TEST, X, Y

from bagboost import diagnostics
from bagboost.diagnostics.evaluation.proportion_intervals import Rate


def make_fairness(**counts_by_group):
    """Return a result in which all three rates of a group are its `(n_selected, n_rows)`."""
    rates = [
        Rate.from_outcomes(np.arange(n_rows) < n_selected, np.ones(n_rows))
        for n_selected, n_rows in counts_by_group.values()
    ]
    return diagnostics.Fairness("bad", list(counts_by_group), rates, rates, rates)


@pytest.mark.parametrize("weights", [None, np.arange(1000) % 3], ids=["unweighted", "weighted"])
def test_gaps_match_fairlearn(model, weights):
    protected = np.array(["a", "b", "c"])[np.digitize(X[TEST, 0], [-0.5, 0.3])]
    result = diagnostics.fairness(model, X[TEST], LABELS[TEST], protected, sample_weight=weights)
    arguments = {
        "y_true": LABELS[TEST] == "no",
        "y_pred": model.predict(X[TEST]) == "no",
        "sensitive_features": protected,
        "sample_weight": weights,
    }
    assert result.groups == ["a", "b", "c"]
    assert result.demographic_parity.value == pytest.approx(demographic_parity_difference(**arguments))
    assert result.demographic_parity.low > 0
    assert result.parity_ratio == pytest.approx(demographic_parity_ratio(**arguments))
    assert result.equalised_odds.value == pytest.approx(equalized_odds_difference(**arguments))


def test_numeric_groups_are_quartiles_and_missing_values():
    ages = np.r_[np.arange(20, 60).repeat(24), np.full(40, np.nan)]
    y = np.where(np.isnan(ages), Y[TEST] - 9, Y[TEST])
    result = diagnostics.fairness(Ridge().fit(X, Y), X[TEST], y, ages)
    assert result.groups == ["20 to 29", "30 to 39", "40 to 49", "50 to 59", "(missing)"]
    assert result.n_rows.tolist() == [240, 240, 240, 240, 40]
    assert result.bias_low[-1] < 9 < result.bias_high[-1]


def test_findings_report_significant_gap_before_largest_gap():
    finding = make_fairness(widowed=(1, 1), married=(400, 1000), single=(300, 500)).findings[0]
    significant, largest = finding.split("more than chance explains")
    assert (
        "'single' (300 of 500) is called 'bad' more often than 'married' (400 of 1,000), by 20.0"
        in significant
    )
    assert "60.0 points (likely 0.0" in largest
    assert "'widowed' (1 of 1)" in largest


def test_gap_of_single_row_group_is_not_significant():
    findings = make_fairness(widowed=(1, 1), married=(400, 1000)).findings
    assert all("could be chance" in finding for finding in findings)


@pytest.mark.parametrize(
    ("protected", "message"), [("sex", "sex"), (np.arange(1500).astype(str), "at most 100")]
)
def test_invalid_protected_raises(model, protected, message):
    with pytest.raises(ValueError, match=message):
        diagnostics.fairness(model, X, LABELS, protected)


def test_multiclass_model_requires_positive():
    with pytest.raises(ValueError, match="pass positive"):
        diagnostics.fairness(DecisionTreeClassifier(), X, np.arange(1500) % 3, 0)
