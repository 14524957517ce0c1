"""Format 1 upgrades of fused models."""

import math

from bagboost.persistence.format_1.upgrade import Upgrade, extract_record, get_parameter
from bagboost.persistence.stored_objects import StoredRecord


def _extract_fused_model(stored: StoredRecord) -> None:
    model = extract_record(stored, "FusedModel", estimators="members", weights="member_weights")
    model.fields["use_median"] = get_parameter(stored, "method") == "median"
    if "classes" in stored.fields:
        model.fields["n_outputs"] = len(stored.fields["classes"])
    else:
        model.fields["n_outputs"] = math.prod(stored.fields["target_shape"])
    stored.fields["model"] = model


UPGRADES = {
    "FusedClassifier": Upgrade(restructure=_extract_fused_model),
    "FusedRegressor": Upgrade(restructure=_extract_fused_model),
}
