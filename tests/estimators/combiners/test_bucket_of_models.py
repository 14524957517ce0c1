import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from bagboost import BucketOfModelsClassifier


def test_selection_matches_grid_search():
    X, y = load_wine(return_X_y=True)
    neighbor_counts = [3, 7, 15, 60]
    cv = StratifiedKFold(2)  # folds of equal size, so that the pooled loss is the mean of the folds'
    search = GridSearchCV(
        KNeighborsClassifier(), {"n_neighbors": neighbor_counts}, cv=cv, scoring="neg_brier_score"
    )
    estimators = [(str(count), KNeighborsClassifier(count)) for count in neighbor_counts]
    model = BucketOfModelsClassifier(estimators, cv=cv, metric="brier").fit(X, y)
    assert model.best_name_ == str(search.fit(X, y).best_params_["n_neighbors"])
    np.testing.assert_array_equal(model.predict(X), search.predict(X))


@pytest.mark.slow
def test_held_out_score_has_no_selection_bias_on_random_labels():
    rng = np.random.default_rng(0)
    estimators = [
        (f"m{seed}", DecisionTreeClassifier(max_features=1, random_state=seed)) for seed in range(20)
    ]
    best_losses = []
    ensemble_losses = []
    for seed in range(8):
        model = BucketOfModelsClassifier(estimators, cv=2, metric="accuracy", n_jobs=1, random_state=seed)
        model.fit(rng.normal(size=(100, 40)), np.arange(100) % 2)
        best_losses.append(model.leaderboard_.members[0].loss)
        ensemble_losses.append(model.held_out_score_.value)
    assert np.mean(best_losses) < 0.43
    assert np.mean(ensemble_losses) == pytest.approx(0.5, abs=0.045)
