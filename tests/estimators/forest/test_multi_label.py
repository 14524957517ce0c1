import numpy as np
import pandas as pd
import pytest
from sklearn import tree
from support.tables import make_smooth_table

import bagboost

X, VALUES = make_smooth_table(200, noise=1)
TERCILES = np.argsort(np.argsort(VALUES)) // 67
FLAGS = X[:, 1] + X[:, 2] > np.median(X[:, 1] + X[:, 2])
Y = np.column_stack([TERCILES, FLAGS])
LABELS = pd.DataFrame({"size": np.array(["s", "m", "l"])[Y[:, 0]], "flag": Y[:, 1]})


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    """A forest on `LABELS` that has been warm-started, saved and loaded."""
    model = bagboost.RandomForestClassifier(10, oob_score=True, warm_start=True, random_state=0).fit(
        X, LABELS
    )
    path = tmp_path_factory.mktemp("multi_label") / "model"
    bagboost.save(model.set_params(n_estimators=60).fit(X, LABELS), path)
    return bagboost.load(path)


@pytest.mark.parametrize("class_weight", [None, "balanced", [{0: 3, 1: 1, 2: 1}, {0: 1, 1: 2}]])
def test_tree_matches_scikit_learn(class_weight):
    params = {"max_depth": 3, "min_samples_leaf": 8, "class_weight": class_weight}
    actual = bagboost.DecisionTreeClassifier(**params).fit(X, Y)
    expected = tree.DecisionTreeClassifier(**params).fit(X, Y)
    for actual_block, expected_block in zip(actual.predict_proba(X), expected.predict_proba(X), strict=True):
        np.testing.assert_allclose(actual_block, expected_block, atol=1e-9)
    np.testing.assert_array_equal(actual.predict(X), expected.predict(X))


def test_predict_returns_labels_of_each_target(forest):
    assert forest.predict(X).tolist() == LABELS.to_numpy().tolist()
    assert forest.score(X, LABELS) == 1


def test_one_row_prediction_has_entry_per_target(forest):
    assert forest.predict_one(X[3]) == LABELS.iloc[3].tolist()
    assert list(forest.predict_proba_one(X[3])[0]) == ["l", "m", "s"]


def test_oob_score_requires_all_targets_correct(forest):
    sizes, flags = (
        classes[probabilities.argmax(axis=1)]
        for classes, probabilities in zip(forest.classes_, forest.oob_decision_function_, strict=True)
    )
    assert forest.oob_score_ == np.mean((sizes == LABELS["size"]) & (flags == LABELS["flag"]))
    assert 0.3 < forest.oob_score_ < 0.9


def test_decide_rejects_several_targets(forest):
    with pytest.raises(ValueError, match="one column"):
        forest.decide(1, threshold=0.2)


def test_balanced_bootstrap_rejects_several_targets():
    with pytest.raises(ValueError, match="one column"):
        bagboost.RandomForestClassifier(bootstrap="balanced").fit(X, Y)


def test_error_names_continuous_target_column():
    with pytest.raises(ValueError, match="Column 1 of y"):
        bagboost.ExtraTreesClassifier(2).fit(X, np.column_stack([Y[:, 0], VALUES]))


def test_refit_on_one_target_returns_one_probability_array():
    model = bagboost.ExtraTreesClassifier(2).fit(X, Y)
    assert model.fit(X, Y[:, 0]).predict_proba(X).shape == (200, 3)
