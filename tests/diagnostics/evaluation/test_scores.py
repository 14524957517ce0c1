import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.metrics import precision_score, recall_score
from support.diagnostics_data import LABELS, TEST, TRAIN, X, Y

from bagboost import diagnostics


@pytest.mark.parametrize(
    ("metric", "compute_score"), [("recall", recall_score), ("precision", precision_score)]
)
def test_scores_use_positive_class_and_threshold(model, metric, compute_score):
    expected = compute_score(LABELS[TEST], model.predict(X[TEST]), pos_label="no")
    assert diagnostics.scores(model, X[TEST], LABELS[TEST])[metric].value == pytest.approx(expected)


def test_accuracy_interval_matches_binomial_interval(model):
    accuracy = diagnostics.scores(model, X[TEST], LABELS[TEST])["accuracy"]
    n_correct = int((model.predict(X[TEST]) == LABELS[TEST]).sum())
    expected = tuple(stats.binomtest(n_correct, 1000).proportion_ci())
    assert (accuracy.low, accuracy.high) == pytest.approx(expected, abs=0.008)


def test_training_rows_use_stored_oof_predictions(model):
    log_loss = diagnostics.scores(model, X[TRAIN], LABELS[TRAIN])["log loss"]
    assert log_loss.value == pytest.approx(model.held_out_score_.value)


@pytest.mark.slow
def test_interval_shrinks_with_rows_but_not_with_repeats_within_groups():
    ridge = Ridge().fit(X[TRAIN], Y[TRAIN])
    repeated_rows = np.arange(500, 1500).repeat(16)

    def compute_width(rows, **options):
        score = diagnostics.scores(ridge, X[rows], Y[rows], **options)["RMSE"]
        return score.high - score.low

    width = compute_width(TEST)
    assert compute_width(repeated_rows) == pytest.approx(width / 4, rel=0.3)
    assert compute_width(repeated_rows, groups=repeated_rows) == pytest.approx(width, rel=0.3)


def test_unknown_label_raises(model):
    with pytest.raises(ValueError, match="maybe"):
        diagnostics.scores(model, X, ["maybe"] * len(X))
