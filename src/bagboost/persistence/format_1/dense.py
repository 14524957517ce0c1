"""Format 1 upgrades of linear models, nearest neighbors, multilayer perceptrons and feature preprocessing."""

from bagboost.persistence.format_1.upgrade import Upgrade, extract_record, get_parameter
from bagboost.persistence.stored_objects import StoredRecord


def _extract_model(stored: StoredRecord, tag: str, names: str, **source_names: str) -> StoredRecord:
    """Move the shared fields and the given ones into the estimator's new `model` record, and return it."""
    model = extract_record(
        stored,
        tag,
        f"target_scale {names}",
        preprocessor="preparation",
        target_center="target_centre",
        **source_names,
    )
    stored.fields["model"] = model
    return model


def _extract_linear_model(stored: StoredRecord) -> None:
    model = _extract_model(stored, "LinearModel", "coefficients")
    model.fields["is_classifier"] = stored.tag == "LinearClassifier"


def _extract_neighbors_model(stored: StoredRecord) -> None:
    model = _extract_model(
        stored,
        "KNeighborsModel",
        "targets counts",
        feature_indices="columns",
        feature_scales="stretches",
        points="rows",
        mean_target="mean",
    )
    model.fields["n_neighbors"] = get_parameter(stored, "n_neighbors")


def _extract_mlp_model(stored: StoredRecord) -> None:
    model = _extract_model(stored, "MLPModel", "networks")
    model.fields["is_classifier"] = stored.tag == "MLPClassifier"


_LINEAR_UPGRADE = Upgrade(renamed_parameters={"n_ramps": "n_segments"}, restructure=_extract_linear_model)
_NEIGHBORS_PARAMETERS = {"n_neighbours": "n_neighbors"}
_MLP_PARAMETERS = {"width": "hidden_size", "n_ramps": "n_segments", "n_steps": "max_steps"}

UPGRADES = {
    "Preparation": Upgrade(
        "DensePreprocessor",
        renamed_fields={
            "numbers": "numeric_features",
            "flagged": "missing_indicators",
            "ramps": "segment_sources",
            "ramp_spans": "segment_spans",
            "categories": "categorical_features",
            "levels": "one_hot_codes",
            "is_soft": "soft_clip",
        },
    ),
    "Standardiser": Upgrade(
        "Standardizer",
        renamed_fields={
            "levels": "n_categories",
            "centres": "centers",
            "ends": "extremes",
            "gappy": "missing_indicators",
            "indicators": "one_hot_codes",
        },
    ),
    "LinearClassifier": _LINEAR_UPGRADE,
    "LinearRegressor": _LINEAR_UPGRADE,
    "NeighboursClassifier": Upgrade(
        "KNeighborsClassifier", _NEIGHBORS_PARAMETERS, restructure=_extract_neighbors_model
    ),
    "NeighboursRegressor": Upgrade(
        "KNeighborsRegressor", _NEIGHBORS_PARAMETERS, restructure=_extract_neighbors_model
    ),
    "NetworkClassifier": Upgrade("MLPClassifier", _MLP_PARAMETERS, restructure=_extract_mlp_model),
    "NetworkRegressor": Upgrade("MLPRegressor", _MLP_PARAMETERS, restructure=_extract_mlp_model),
}
