"""Every exported estimator by name, with parameters that make it fit quickly."""

import numpy as np
from sklearn.base import is_classifier
from support.tables import make_mixed_table

import bagboost
import bagboost.online

ESTIMATOR_CLASSES = {
    name: getattr(package, name)
    for package in (bagboost, bagboost.online)
    for name in package.__all__
    if name.endswith(("Classifier", "Regressor"))
}
ESTIMATOR_NAMES = list(ESTIMATOR_CLASSES)
FAST_PARAMS = {"n_estimators": 12, "n_bags": 3, "learning_rate": 0.5, "random_state": 0, "cv": 2}


def make_estimator(name, **parameters):
    """Return a small estimator. Parameters that it does not have are ignored."""
    estimator = ESTIMATOR_CLASSES[name]()
    suffix = "Classifier" if name.endswith("Classifier") else "Regressor"
    tree = ESTIMATOR_CLASSES[f"DecisionTree{suffix}"](max_depth=3)
    booster = ESTIMATOR_CLASSES[f"GradientBoosting{suffix}"](n_estimators=10, learning_rate=0.5)
    params = {**FAST_PARAMS, "estimators": [("tree", tree), ("booster", booster)], **parameters}
    accepted_names = estimator.get_params(deep=False)
    return estimator.set_params(**{key: value for key, value in params.items() if key in accepted_names})


def make_table_for(name, n_rows=400):
    X, values, labels = make_mixed_table(n_rows)
    return X, labels if is_classifier(ESTIMATOR_CLASSES[name]()) else values


def predict_outputs(model, X):
    return np.asarray(model.predict_proba(X) if is_classifier(model) else model.predict(X))
