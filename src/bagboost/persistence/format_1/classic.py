"""Format 1 upgrades of bagging, the AdaBoost family and the other ensembles of one base estimator.

Format 1 stored the weighted ensemble as `committee`, and the rest of the model on the estimator.
"""

import math
from collections.abc import Callable

from bagboost.persistence.format_1.upgrade import Upgrade, extract_record, get_parameter
from bagboost.persistence.stored_objects import StoredRecord


def _extract_model(stored: StoredRecord, tag: str, names: str = "", /, **source_names: str) -> StoredRecord:
    model = extract_record(stored, tag, names, ensemble="committee", **source_names)
    stored.fields["model"] = model
    return model


def _extract_margin_model(
    stored: StoredRecord, tag: str, names: str = "", /, **source_names: str
) -> StoredRecord:
    stored.fields.setdefault("margin_scale", 1.0)  # the oldest files have no temperature scaling
    return _extract_model(stored, tag, f"margin_scale {names}", **source_names)


def _restructure_average(stored: StoredRecord) -> None:
    _extract_model(stored, "AveragedModel", column_indices="member_columns")


def _restructure_adaboost(stored: StoredRecord) -> None:
    stored.fields.setdefault("n_committees", 1)
    _extract_margin_model(stored, "AdaBoostModel", "n_committees", errors="estimator_errors")


def _restructure_adaboost_r2(stored: StoredRecord) -> None:
    _extract_model(stored, "AdaBoostR2Model", errors="estimator_errors")


def _restructure_multiboost(stored: StoredRecord) -> None:
    if "n_committees" not in stored.fields:
        n_estimators = get_parameter(stored, "n_estimators")
        requested = get_parameter(stored, "n_committees")
        if requested == "auto":
            stored.fields["n_committees"] = math.isqrt(n_estimators)
        else:
            stored.fields["n_committees"] = min(requested, n_estimators)
    _restructure_adaboost(stored)


def _restructure_brownboost(stored: StoredRecord) -> None:
    _extract_margin_model(stored, "BrownBoostModel", "slopes", errors="estimator_errors")


def _restructure_stagewise(stored: StoredRecord) -> None:
    model = _extract_margin_model(stored, "StagewiseModel", init_score="start", step_sizes="steps")
    if "classes" not in stored.fields:
        model.fields["link"] = "identity"
    elif len(stored.fields["classes"]) == 2:
        model.fields["link"] = "logistic"
    else:
        model.fields["link"] = "softmax"


def _restructure_cbb(stored: StoredRecord) -> None:
    stored.fields["reducer"] = extract_record(
        stored, "FeatureReducer", "selected_columns", transformer="reducer", schema="reduced_schema"
    )
    _extract_model(
        stored,
        "CBBModel",
        "chain_weights reducer",
        chain_offsets="chain_starts",
        has_chain_votes="chains_vote",
    )


def _restructure_rotation_forest(stored: StoredRecord) -> None:
    _extract_model(stored, "RotationForestModel", "sources loadings", standardizer="standardiser")


def _make_upgrade(restructure: Callable[[StoredRecord], None], **renamed_fields: str) -> Upgrade:
    return Upgrade(renamed_fields={"input": "input_signature", **renamed_fields}, restructure=restructure)


UPGRADES = {
    "Committee": Upgrade(
        "WeightedEnsemble",
        renamed_fields={
            "members": "estimators",
            "classes": "is_classifier",
            "width": "n_outputs",
            "outputs": "output_indices",
        },
    ),
    "Member": Upgrade(
        "FittedEstimator", renamed_fields={"classes": "class_indices", "columns": "column_indices"}
    ),
    "BaggingClassifier": _make_upgrade(_restructure_average),
    "BaggingRegressor": _make_upgrade(_restructure_average),
    "AdaBoostClassifier": _make_upgrade(_restructure_adaboost),
    "AdaBoostRegressor": _make_upgrade(_restructure_adaboost_r2),
    "MultiBoostClassifier": _make_upgrade(_restructure_multiboost),
    "BrownBoostClassifier": _make_upgrade(_restructure_brownboost, time_left="remaining_time"),
    "StagewiseBoostingClassifier": _make_upgrade(_restructure_stagewise),
    "StagewiseBoostingRegressor": _make_upgrade(_restructure_stagewise),
    "CBBClassifier": _make_upgrade(_restructure_cbb),
    "CBBRegressor": _make_upgrade(_restructure_cbb),
    "RotationForestClassifier": _make_upgrade(_restructure_rotation_forest),
    "RotationForestRegressor": _make_upgrade(_restructure_rotation_forest),
    "DecorateClassifier": _make_upgrade(_restructure_average),
}
