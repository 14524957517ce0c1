"""`fit` names `groups` when a repeated identifier makes a random split optimistic, and only then."""

import warnings

import numpy as np
import pandas as pd
import pytest
from support.partitions import fit_on_partitions

from bagboost import BagBoostClassifier, BagBoostRegressor, GradientBoostingRegressor, StackingRegressor
from bagboost.exceptions import GroupLeakageWarning

OPTIONS = {"n_jobs": 1, "random_state": 0}


def make_visits(n_patients=200, n_visits=6, patient_effect=2.0):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(n_patients), n_visits)
    dose = rng.normal(size=len(patients))
    y = dose + patient_effect * rng.normal(size=n_patients)[patients] + rng.normal(0, 0.5, len(patients))
    return pd.DataFrame({"patient": [f"p{index}" for index in patients], "dose": dose}), y


def capture_messages(fit):
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        fit()
    return [str(record.message) for record in records if record.category is GroupLeakageWarning]


def make_regressor():
    return BagBoostRegressor(n_bags=2, n_estimators=5, **OPTIONS)


@pytest.mark.parametrize(
    "model",
    [
        make_regressor(),
        BagBoostClassifier(n_bags=2, n_estimators=5, **OPTIONS),
        GradientBoostingRegressor(**OPTIONS),
        StackingRegressor([("boosting", GradientBoostingRegressor(learning_rate=0.5))], cv=2, **OPTIONS),
    ],
    ids=lambda model: type(model).__name__,
)
def test_one_warning_names_column_and_groups(model):
    X, y = make_visits()
    (message,) = capture_messages(lambda: model.fit(X, y > 0 if hasattr(model, "predict_proba") else y))
    assert "'patient'" in message
    assert "groups=" in message


@pytest.mark.parametrize(
    "table_options", [{"patient_effect": 0.0}, {"patient_effect": 0.2}, {"n_patients": 60, "n_visits": 50}]
)
def test_no_warning_for_weak_effect_or_ordinary_category(table_options):
    X, y = make_visits(**table_options)
    assert not capture_messages(lambda: make_regressor().fit(X, y))


def test_no_warning_with_groups():
    X, y = make_visits()
    assert not capture_messages(lambda: make_regressor().fit(X, y, groups=X.patient))


def test_warning_does_not_depend_on_partitioning():
    X, y = make_visits(n_patients=800)
    (expected,) = capture_messages(lambda: make_regressor().fit(X, y))
    assert capture_messages(lambda: fit_on_partitions(make_regressor(), X, y, [1000, 1003])) == [expected]
