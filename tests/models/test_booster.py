from dataclasses import replace

import numpy as np
import pytest
from support.tables import make_smooth_table

from bagboost import BagBoostRegressor
from bagboost.models.booster import AveragedBooster
from bagboost.persistence.format_1.boosting import UPGRADES
from bagboost.persistence.stored_objects import StoredRecord

X, Y = make_smooth_table(200)


@pytest.fixture(scope="module")
def estimator():
    return BagBoostRegressor(n_bags=3, n_estimators=5, random_state=0).fit(X, Y)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"trees": []}, "trees must be a TreeEnsemble; got list"),
        ({"init_score": np.zeros(3)}, r"init_score has shape \(3,\), but the trees have n_outputs=1"),
        ({"scale": None}, "scale has shape"),
        ({"link": "probit"}, "link must be one of .*got 'probit'"),
        ({"trees_per_iteration": 0}, "trees_per_iteration must be at least 1; got 0"),
    ],
)
def test_inconsistent_booster_field_is_rejected(estimator, fields, message):
    with pytest.raises(ValueError, match=message):
        replace(estimator.model_.boosters[0], **fields)


def test_empty_average_requires_fallback():
    with pytest.raises(ValueError, match="fallback"):
        AveragedBooster([])


def test_format_1_average_without_estimators_keeps_its_predictions(estimator):
    model = estimator.model_
    average = {
        "trees": [booster.trees for booster in model.boosters],
        "init_score": model.merged.init_score,
    }
    stored = StoredRecord("BagBoostRegressor", {"booster": StoredRecord("Booster", average)})
    UPGRADES["BagBoostRegressor"].upgrade_record(stored)

    fields = stored.fields["model"].fields
    boosters = [replace(model.boosters[0], **record.fields) for record in fields["boosters"]]
    upgraded = AveragedBooster(**fields | {"boosters": boosters})
    features = estimator.encode_features(X)
    np.testing.assert_array_equal(upgraded.predict_values(features), model.predict_values(features))
