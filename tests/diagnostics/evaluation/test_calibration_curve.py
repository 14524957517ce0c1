import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from support.diagnostics_data import LABELS, TEST, X

from bagboost import diagnostics


def test_calibration_matches_scikit_learn(model):
    result = diagnostics.calibration(model, X[TEST], LABELS[TEST])
    probabilities = model.predict_proba(X[TEST])[:, 0]
    expected = calibration_curve(LABELS[TEST] == "no", probabilities, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([result.observed, result.predicted], expected)


@pytest.mark.slow
def test_unknown_positive_class_raises_and_lists_classes(model):
    with pytest.raises(ValueError, match="'no', 'yes'"):
        diagnostics.calibration(model, X, LABELS, positive="maybe")
