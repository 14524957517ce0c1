"""Rotation Forest against its definition."""

import numpy as np
from support.tables import make_smooth_table

import bagboost as bb


def test_rotation_is_orthogonal_even_for_tiny_sample():
    model = bb.RotationForestRegressor(n_estimators=1, subsample=0.01, random_state=0)
    rotation = model.fit(*make_smooth_table(150, 7)).rotation(0)
    np.testing.assert_allclose(rotation.T @ rotation, np.eye(7), atol=1e-12)


def test_group_size_one_equals_unrotated_tree():
    X, y = make_smooth_table(150, 7)
    model = bb.RotationForestRegressor(n_estimators=2, group_size=1, max_depth=2).fit(X, y)
    np.testing.assert_allclose(model.predict(X), bb.DecisionTreeRegressor(max_depth=2).fit(X, y).predict(X))
