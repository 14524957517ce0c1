import numpy as np
import pytest
from sklearn.linear_model import Ridge

from bagboost.training.dense.linear import fit_ridge


@pytest.mark.parametrize("shape", [(60, 5), (20, 50)], ids=["tall", "wide"])
def test_ridge_matches_scikit_learn_at_the_selected_penalty(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    counts = rng.random(len(X))
    counts /= counts.mean()
    y = X[:, 0] + rng.normal(size=len(X))
    result = fit_ridge(X, y[:, None], counts)
    reference = Ridge(result.penalty).fit(X, y, counts)
    np.testing.assert_allclose(result.coefficients[0], [*reference.coef_, reference.intercept_], atol=1e-6)
