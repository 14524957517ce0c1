import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from support.tables import make_smooth_table

from bagboost import StackingRegressor, VotingRegressor


@pytest.mark.parametrize(
    ("estimators", "message"),
    [
        ([("valid", Ridge()), ("too_large", KNeighborsRegressor(500))], "Member 'too_large'"),
        ([("invalid", Ridge(alpha=-1))], "Member 'invalid'.*'alpha' parameter"),
        ([("a", Ridge()), ("a", Ridge())], "Rename the member 'a'"),
        ([("cv", Ridge())], "Rename the member 'cv'"),
        ([("a", Ridge)], "estimator object"),
        ([("a", GaussianNB())], "is a classifier"),
        ([Ridge()], r"list of \(name, estimator\)"),
        ([], r"list of \(name, estimator\)"),
    ],
)
def test_error_identifies_invalid_estimator(estimators, message):
    with pytest.raises(ValueError, match=message):
        StackingRegressor(estimators).fit(*make_smooth_table(50))


def test_grid_search_sets_nested_params():
    X, y = make_smooth_table(100)
    model = VotingRegressor([("ridge", Ridge()), ("knn", KNeighborsRegressor())], weights=[1, 5], cv=None)
    search = GridSearchCV(model, {"ridge__alpha": [1e6, 1], "knn": ["drop", KNeighborsRegressor(40)]}, cv=2)
    assert search.fit(X, y).best_params_ == {"ridge__alpha": 1, "knn": "drop"}
    np.testing.assert_allclose(search.predict(X), Ridge().fit(X, y).predict(X))
