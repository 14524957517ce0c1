"""`distill`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import root_mean_squared_error
from sklearn.neighbors import KNeighborsRegressor
from support.tables import make_mixed_table, make_smooth_table

import bagboost as bb


def test_student_is_closer_to_teacher_than_booster_fitted_on_targets():
    X, y = make_smooth_table(4000, noise=0.5)
    teacher = KNeighborsRegressor(20).fit(X[:800], y[:800])
    params = {"n_estimators": 60, "learning_rate": 0.2, "random_state": 0}
    student = bb.distill(teacher, X[:800], **params)
    baseline = bb.GradientBoostingRegressor(**params).fit(X[:800], y[:800])
    teacher_predictions = teacher.predict(X[2000:])
    student_error = root_mean_squared_error(teacher_predictions, student.predict(X[2000:]))
    baseline_error = root_mean_squared_error(teacher_predictions, baseline.predict(X[2000:]))
    assert student_error < baseline_error / 2


@pytest.fixture(scope="module", params=[pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def distillation(request):
    """Return a teacher, its student and new rows, for a table of mixed types with an identifier."""
    table, targets, _ = make_mixed_table(900)
    table = request.param(table.assign(id=[f"row {index}" for index in range(900)]))
    labels = np.array(["low", "middle", "high"])[np.digitize(targets, [-1, 1.5])]
    teacher = bb.RandomForestClassifier(30, min_samples_leaf=5, random_state=0).fit(table[:600], labels[:600])
    student = bb.distill(teacher, table[:600], n_synthetic=2000, n_estimators=60, random_state=0)
    return teacher, student, table[600:]


@pytest.mark.slow
def test_student_learns_probabilities_from_raw_table(distillation):
    teacher, student, X_test = distillation
    assert np.abs(student.predict_proba(X_test) - teacher.predict_proba(X_test)).mean() < 0.05


def test_student_drops_identifier_column(distillation):
    _, student, _ = distillation
    assert "id" in student.schema_.set_aside
