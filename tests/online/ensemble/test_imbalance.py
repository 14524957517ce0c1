"""Resampling and costs for imbalanced streams."""

import numpy as np
import pytest
from support.streams import (
    make_gaussian_rows,
    record_training_rows,
)

from bagboost.online import (
    OnlineBaggingClassifier,
    OnlineBoostingClassifier,
    evaluate_stream,
)


def test_synthetic_rows_lie_between_minority_neighbors():
    y = np.arange(4000) % 10 == 9
    X = np.where(y, 100 + np.random.default_rng(0).random(4000), 0)[:, None]
    rows = record_training_rows(OnlineBaggingClassifier(None, 2, imbalance="smote", imbalance_ratio=8), X, y)[
        0
    ]
    minority_values = rows[rows[:, 1] == 1, 0]
    assert len(minority_values) / 400 == pytest.approx(8, rel=0.1)
    assert np.isin(minority_values, X).mean() == pytest.approx(0.5, abs=0.05)
    assert X[y].min() <= minority_values.min()
    assert minority_values.max() <= X[y].max()


@pytest.mark.parametrize(
    "model",
    [OnlineBaggingClassifier(imbalance=imbalance) for imbalance in ("under_over", "smote")]
    + [OnlineBoostingClassifier(imbalance=imbalance) for imbalance in ("adac2", "csb2", "rus", "smote")],
    ids=repr,
)
def test_imbalance_variants_improve_balanced_accuracy(model):
    y = np.random.default_rng(1).random(12_000) < 0.03
    X = (
        make_gaussian_rows(12_000) + 0.8 * y[:, None]
    )  # the best balanced accuracy is 0.79; ignoring the imbalance, 0.55
    assert evaluate_stream(model.set_params(random_state=0), X, y, batch_size=2000).balanced_accuracy > 0.66
