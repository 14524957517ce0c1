"""`Explanation.reasons`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.mixed_frames import make_mixed_frame

import bagboost as bb
from bagboost.exceptions import EstimatedReasonsWarning

X, TARGETS = make_mixed_frame(400)


def test_reasons_describe_positive_class():
    table = pd.DataFrame({"debt": [1.5, 20.25, np.nan] * 30, "job": ["a", "b"] * 45})
    tree = bb.DecisionTreeClassifier().fit(table, np.where(table["debt"] < 10, "good", "bad"))
    assert bb.explain(tree.decide("bad"), table).reasons(2).head(3).rows() == [
        ("debt = 1.5 lowers the chance of bad by 66.7 points", None),
        ("debt = 20.25 raises the chance of bad by 33.3 points", None),
        ("debt (missing) raises the chance of bad by 33.3 points", None),
    ]


@pytest.mark.parametrize("column", ["when", "colour"])
def test_reasons_show_original_cell_values(column):
    forest = bb.RandomForestRegressor(n_estimators=6, random_state=0).fit(X, TARGETS["number"])
    reasons = bb.explain(forest, X).reasons(9).row(1)
    cell = str(X[column][1]).removesuffix(" 00:00:00")
    assert any(reason.startswith(f"{column} = {cell} ") for reason in filter(None, reasons))


def test_reasons_name_sparse_columns_by_index():
    rows = sparse.eye_array(150, format="csr")
    tree = bb.DecisionTreeRegressor().fit(rows, 1.1 ** np.arange(150) / 1e5)
    assert bb.explain(tree, rows).reasons(1)["reason_1"][149].startswith("x149 = 1 raises the prediction by")


def test_approximated_reasons_warn():
    estimator = bb.AdaBoostRegressor(n_estimators=6, random_state=0).fit(X, TARGETS["number"])
    explanation = bb.explain(estimator, X)
    with pytest.warns(EstimatedReasonsWarning, match="approximated, not exact"):
        reasons = explanation.reasons(1)
    assert reasons["reason_1"].null_count() == 0


@pytest.mark.parametrize("n_reasons", [0, 1.5])
def test_invalid_reason_count_is_rejected(n_reasons):
    explanation = bb.explain(bb.DecisionTreeRegressor().fit([[0], [1]], [0, 1]), [[1]])
    with pytest.raises(ValueError, match=f"at least 1; got {n_reasons}"):
        explanation.reasons(n_reasons)
