import numpy as np
import pytest
from sklearn import datasets
from sklearn.ensemble import ExtraTreesClassifier
from support.tables import make_mixed_table, make_smooth_table

from bagboost import DecisionTreeClassifier, DecisionTreeRegressor, diagnose


def diagnose_with_extra_column(column_type):
    """Diagnose a tree on a table whose column "extra" is derived from the target, unless it is constant."""
    features, y = make_smooth_table(800, noise=1.5)
    X = make_mixed_table(800, 1)[0].assign(a=features[:, 0], b=features[:, 1])
    if column_type == "monotonic":
        return diagnose(DecisionTreeRegressor(max_depth=4), X.assign(extra=np.exp(y) * 3), y, quick=True)
    is_positive = y > 2
    columns = {
        "copy": np.where(is_positive, "closed", "open"),
        "noisy_copy": is_positive ^ (np.arange(800) % 60 == 0),
        "missingness": np.where(is_positive, X["amount"], np.nan),
        "constant": 0,
    }
    X = X.assign(extra=columns[column_type])
    return diagnose(DecisionTreeClassifier(max_depth=4), X, is_positive, quick=True)


@pytest.mark.parametrize("column_type", ["copy", "noisy_copy", "missingness", "monotonic"])
def test_leaking_column_is_reported(column_type):
    diagnosis = diagnose_with_extra_column(column_type)
    assert [leak.column for leak in diagnosis.leaks] == ["extra"]
    assert "'extra' gives the target away" in str(diagnosis)


@pytest.mark.slow
def test_table_without_leak_has_no_warning():
    diagnosis = diagnose_with_extra_column("constant")
    assert diagnosis.leaks == []
    assert "gives the target away" not in str(diagnosis)


@pytest.mark.parametrize(
    "load_dataset", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer]
)
def test_strong_legitimate_features_are_not_reported(load_dataset):
    assert diagnose(ExtraTreesClassifier(5), *load_dataset(return_X_y=True), quick=True).leaks == []
