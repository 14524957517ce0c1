"""Online feature selection."""

import numpy as np
import pytest
from support.streams import (
    make_gaussian_rows,
)

from bagboost.engine.jit.decorators import kernel
from bagboost.online import (
    OnlineFeatureSelectionClassifier,
)
from bagboost.online.sparse_linear import SparseLinearView, observe_row
from bagboost.online.stream.batch import BatchView, EncodedBatch


@pytest.mark.parametrize("exploration", [None, 0.2])
@pytest.mark.parametrize("method", ["bagging", "boosting"])
def test_true_support_is_recovered_within_constraints(method, exploration):
    X = make_gaussian_rows(20_000, 20) * np.logspace(-2, 3, 20)
    y = (X / X.std(axis=0))[:, [2, 9, 15]] @ [1, -1, 1] > 0
    model = OnlineFeatureSelectionClassifier(
        10, max_features=3, method=method, radius=3, exploration=exploration, random_state=0
    )
    for row in range(200):
        weights = model.partial_fit(X[[row]], y[[row]], classes=[False, True]).linear_ensemble_.weights[
            :, :-1
        ]
        assert np.count_nonzero(weights, axis=1).max() <= 3
        assert np.count_nonzero(model.coef_) <= 3
        assert np.linalg.norm(weights, axis=1).max() <= 3 + 1e-12
    assert model.partial_fit(X[200:], y[200:]).selected_features_ == ["x2", "x9", "x15"]
    assert np.sign(model.coef_[0, [2, 9, 15]]).tolist() == [1, -1, 1]


@kernel
def observe_first_row(ensemble: SparseLinearView, batch: BatchView, seed: int) -> None:
    observe_row(ensemble, 0, batch, 0, seed)


def test_estimate_of_partially_observed_row_is_unbiased():
    row = np.arange(1.0, 7)
    batch = EncodedBatch(
        row[None], np.empty((1, 0), np.int32), np.empty(0, np.int32), np.zeros(1, np.int32), 2
    )
    estimate = np.empty(6)
    ensemble = SparseLinearView(
        weights=np.array([0, 1.0, 0, 0, -2, 0, 0]),
        row_estimate=estimate,
        permutation=np.empty(6, np.int32),
        n_features=6,
        max_features=2,
        exploration=0.4,
    )
    total = np.zeros(6)
    for seed in range(40_000):
        observe_first_row(ensemble, batch.view, seed)
        assert np.count_nonzero(estimate) == 2
        total += estimate
    np.testing.assert_allclose(total / 40_000, row, rtol=0.04)
